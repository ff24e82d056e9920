"""How much each place of a backbone's grid counts towards each stripe."""

import numpy as np
from numpy.typing import NDArray

#: The standard deviation of the Gaussian that favours the middle columns, as a fraction of the image's width.
_CENTRE_SIGMA = 0.25
#: The slope and shift of the foreground sigmoid. The shift makes about two thirds of a crop count as foreground.
FOREGROUND_GAIN, FOREGROUND_OFFSET = 2.0, 0.4
#: The standard deviation of the Gaussian that marks a crop's centre for the outline, as a fraction of its side.
_OUTLINE_SIGMA = 0.18
OUTLINE_GAIN = 5.0


def centre_weights(columns: int, sigma: float = _CENTRE_SIGMA) -> NDArray[np.float64]:
    """(columns,) a Gaussian that is 1 in the middle."""
    return np.exp(-0.5 * (((np.arange(columns) + 0.5) / columns - 0.5) / sigma) ** 2)


def centre_and_border(rows: int, columns: int) -> NDArray[np.float64]:
    """(2, rows * columns) the weights of the places that show what the animal looks like, and the background."""
    centre = np.outer(centre_weights(rows, _OUTLINE_SIGMA), centre_weights(columns, _OUTLINE_SIGMA))
    border = np.pad(np.zeros((rows - 2, columns - 2)), 1, constant_values=1)
    return np.array([centre.ravel(), border.ravel()])


def stripe_shares(rows: int, stripes: int) -> NDArray[np.float64]:
    """(stripes, rows). Stripes are triangular and overlap by half, so that a small vertical shift changes little."""
    heights = (np.arange(rows) + 0.5) * stripes / rows - 0.5
    return np.maximum(1 - np.abs(heights - np.arange(stripes)[:, None]), 0)
