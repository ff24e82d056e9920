"""Retinex: each channel divided by its blurred self, which removes much of the lighting."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from crossview.data.images import Pixels
from crossview.runtime.compiled import kernel

Plane = NDArray[np.float32]

SIGMAS = (5.0, 20.0)
NEGLIGIBLE_GAIN = 1e-5  # a frequency damped more than this changes no 8-bit value
FLAT_SPREAD = 1e-3  # under this the ratio is rounding noise, which must not be stretched to 0..255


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


@cache
def _blurs(height: int, width: int) -> tuple[tuple[Plane, Plane, Plane], ...]:
    blurs = []
    for sigma in SIGMAS:
        analysis, synthesis = _blur_factors(width, sigma)
        blurs.append((*_blur_factors(height, sigma), np.ascontiguousarray((synthesis @ analysis).T)))
    return tuple(blurs)


def retinex(image: Pixels) -> Pixels:
    """(height, width, 3) to the same. A flat grey image comes out mid-grey."""
    return _retinex(np.require(image, np.uint8, ["C", "W"]), *_blurs(*image.shape[:2]))


@kernel
def _product(left: Plane, right: Plane) -> Plane:
    out = np.zeros((left.shape[0], right.shape[1]), np.float32)
    for i in range(left.shape[0]):
        for k in range(left.shape[1]):
            factor = left[i, k]
            for j in range(right.shape[1]):
                out[i, j] += factor * right[k, j]
    return out


@kernel
def _blur(planes: Plane, factors: tuple[Plane, Plane, Plane]) -> Plane:
    """`planes` is (height, 3 * width): each row holds its three channels one after another."""
    analysis, synthesis, across = factors
    spectrum = _product(analysis, planes)
    spectrum = _product(spectrum.reshape(-1, len(across)), across).reshape(spectrum.shape)
    return _product(synthesis, spectrum)


@kernel
def _retinex(image: Pixels, narrow: tuple[Plane, Plane, Plane], wide: tuple[Plane, Plane, Plane]) -> Pixels:
    height, width, _ = image.shape
    planes = np.empty((height, 3 * width), np.float32)
    for y in range(height):
        for channel in range(3):
            for x in range(width):
                planes[y, channel * width + x] = np.float32(image[y, x, channel]) + np.float32(1)
    near, far, ratio = _blur(planes, narrow).ravel(), _blur(planes, wide).ravel(), planes.ravel()
    total = squares = 0.0
    for i in range(len(ratio)):
        ratio[i] /= np.sqrt(np.sqrt(near[i] * far[i]))
        total += np.float64(ratio[i])
        squares += np.float64(ratio[i]) ** 2
    mean = total / len(ratio)
    spread = np.sqrt(max(squares / len(ratio) - mean * mean, 0.0))
    gain = np.float32(255 / (4 * spread) if spread > FLAT_SPREAD else 0)
    for i in range(len(ratio)):
        level = (ratio[i] - np.float32(mean)) * gain + np.float32(128)  # 127.5, and 0.5 to round
        ratio[i] = min(max(level, np.float32(0)), np.float32(255))
    out = np.empty_like(image)
    for y in range(height):
        for channel in range(3):
            for x in range(width):
                out[y, x, channel] = np.uint8(planes[y, channel * width + x])
    return out
