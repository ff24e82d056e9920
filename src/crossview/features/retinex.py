"""Retinex: each channel is divided by a blurred copy of itself, which removes much of the lighting."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from crossview.data.images import Pixels
from crossview.runtime.compiled import kernel
from crossview.runtime.tiles import LANES, ROWS, add_product, aligned_zeros

Plane = NDArray[np.float32]
#: The two factors of the vertical blur (see `_blur_factors`), and the matrix of the horizontal blur.
Blur = tuple[Plane, Plane, Plane]

SIGMAS = (5.0, 20.0)
NEGLIGIBLE_GAIN = 1e-5  # a frequency damped more than this changes no 8-bit value
#: Below this standard deviation the ratio image is only rounding noise, which must not be stretched to 0..255.
FLAT_SPREAD = 1e-3


@cache
def _blur_factors(length: int, sigma: float) -> tuple[Plane, Plane]:
    """Analysis (k, length) and synthesis (length, k) matrices whose product is the blur along one axis.

    With reflected edges a Gaussian blur is diagonal in the cosine basis, and a wide one passes few
    frequencies, so two thin products replace a 161-tap filter.
    """
    frequencies = np.pi * np.arange(length) / length
    gains = np.exp(-0.5 * (sigma * frequencies) ** 2)
    kept = gains > NEGLIGIBLE_GAIN
    basis = np.cos(np.outer(frequencies[kept], np.arange(length) + 0.5))
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    return basis.astype(np.float32), np.ascontiguousarray(basis.T * gains[kept], np.float32)


def _padded(matrix: Plane, rows: int, columns: int) -> Plane:
    """Pad with zeros to multiples of `rows` and `columns`, since `add_product` works on whole tiles."""
    return np.ascontiguousarray(np.pad(matrix, ((0, -matrix.shape[0] % rows), (0, -matrix.shape[1] % columns))))


@cache
def _blurs(height: int, width: int) -> tuple[Blur, ...]:
    blurs = []
    for sigma in SIGMAS:
        analysis, synthesis = _blur_factors(width, sigma)
        across = (synthesis @ analysis).T
        analysis, synthesis = _blur_factors(height, sigma)
        blurs.append((_padded(analysis, ROWS, 1), _padded(synthesis, ROWS, ROWS), _padded(across, LANES, LANES)))
    return tuple(blurs)


def retinex(images: Pixels) -> Pixels:
    """Correct the lighting of uint8 `images` (n, height, width, 3). A flat grey image comes out mid-grey."""
    return _retinex_of_each(np.require(images, np.uint8, ["C", "W"]), *_blurs(*images.shape[1:3]))


@kernel
def _retinex_of_each(images: Pixels, narrow: Blur, wide: Blur) -> Pixels:
    out = np.empty_like(images)
    for row in range(len(images)):
        _retinex(images[row], narrow, wide, out[row].reshape(images.shape[1], -1))
    return out


@kernel
def _product(left: Plane, right: Plane) -> Plane:
    out = aligned_zeros(len(left), right.shape[1])
    add_product(out, left, right)
    return out


@kernel
def _blur(planes: Plane, factors: Blur) -> Plane:
    """`planes` is (height, 3 * padded width): each row holds its three channels one after another."""
    analysis, synthesis, across = factors
    spectrum = _product(analysis, planes)
    spectrum = _product(spectrum.reshape(-1, len(across)), across).reshape(spectrum.shape)
    return _product(synthesis, spectrum)


@kernel
def _retinex(image: Pixels, narrow: Blur, wide: Blur, out: Pixels) -> None:
    height, width, _ = image.shape
    stride = len(narrow[2])
    planes, source = aligned_zeros(height, 3 * stride), image.reshape(height, 3 * width)
    for y in range(height):
        red, green, blue = planes[y], planes[y, stride:], planes[y, 2 * stride :]
        for x in range(width):
            red[x], green[x], blue[x] = source[y, 3 * x] + 1, source[y, 3 * x + 1] + 1, source[y, 3 * x + 2] + 1
    near, far, ratio = _blur(planes, narrow).ravel(), _blur(planes, wide).ravel(), planes.ravel()
    total = squares = 0.0
    for i in range(len(ratio)):
        # Pixels are 1 or more, so the floor only keeps the padding at zero.
        ratio[i] /= np.sqrt(np.sqrt(max(near[i] * far[i], np.float32(0.5))))
        total += np.float64(ratio[i])
        squares += np.float64(ratio[i]) ** 2
    mean = total / image.size
    spread = np.sqrt(max(squares / image.size - mean * mean, 0.0))
    gain, levels = np.float32(255 / (4 * spread) if spread > FLAT_SPREAD else 0), np.empty(len(ratio), np.uint8)
    for i in range(len(ratio)):
        level = (ratio[i] - np.float32(mean)) * gain + np.float32(128)  # 127.5, and 0.5 to round
        levels[i] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    corrected = levels.reshape(height, 3, stride)
    for y in range(height):
        for x in range(width):
            out[y, 3 * x], out[y, 3 * x + 1], out[y, 3 * x + 2] = (
                corrected[y, 0, x],
                corrected[y, 1, x],
                corrected[y, 2, x],
            )
