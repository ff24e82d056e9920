"""Simple facts of a picture, by which a verdict tells a night, dark or blurred picture from an ordinary one."""

import numpy as np
from numpy.typing import NDArray

from crossview.data.images import Pixels, resize

#: The columns of an array of facts.
FACTS = ("colour", "brightness", "contrast", "sharpness")
#: (n_images, len(FACTS)), with NaN where a picture was not at hand.
Facts = NDArray[np.float32]

#: Smaller than a gallery's thumbnail, so that the thumbnail and its original have nearly the same facts.
_SIZE = (96, 48)
_COLOUR_CELL = 4  # colour is averaged over cells of this side, which removes sensor and JPEG noise
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_ONE_LEVEL = 1 / 255


def picture_facts(pixels: Pixels) -> NDArray[np.float32]:
    """The `FACTS` (4,) of one uint8 RGB picture (height, width, 3). All but sharpness are fractions of full scale.

    Colour is the deviation of the chroma that brightness does not explain, so a tinted infrared picture has none.
    Sharpness is the strength of fine detail relative to that of edges.
    """
    small = resize(pixels, _SIZE).astype(np.float32) / 255
    luma = small @ _LUMA
    cells = small.reshape(_SIZE[0] // _COLOUR_CELL, _COLOUR_CELL, -1, _COLOUR_CELL * 3).mean(1)
    cells = cells.reshape(-1, _COLOUR_CELL, 3).mean(1)
    cells -= cells.mean(0)
    light = cells @ _LUMA
    chroma = cells - np.outer(light, light @ cells / (light @ light + _ONE_LEVEL**2))
    detail = np.abs(luma[2:] + luma[:-2] - 2 * luma[1:-1]).mean()
    edges = np.abs(luma[4:] - luma[:-4]).mean()
    return np.array([chroma.std(), luma.mean(), luma.std(), detail / (edges + _ONE_LEVEL)], np.float32)


def unknown_facts(count: int) -> Facts:
    """Facts for `count` pictures that are not at hand."""
    return np.full((count, len(FACTS)), np.nan, np.float32)
