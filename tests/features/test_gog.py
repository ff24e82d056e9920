import numpy as np
import pytest
from helpers import noise
from scipy.ndimage import gaussian_filter
from skimage import color

import crossview
from crossview.features.gog import pixel_features


def plain_embedding(mean, covariance):
    size = len(mean)
    matrix = np.outer([*mean, 1], [*mean, 1])
    matrix[:size, :size] += covariance + 1e-3 * max(np.trace(covariance), 0.01) * np.eye(size)
    values, axes = np.linalg.eigh(matrix / np.linalg.det(matrix) ** (1 / (size + 1)))
    return (axes * np.log(values) @ axes.T * np.where(np.eye(size + 1), 1, 2**0.5))[np.tril_indices(size + 1)]


def plain_gog(channels):
    _, height, width = channels.shape
    padded = np.pad(channels.astype(float), ((0, 0), (2, 2), (2, 2)), "edge")
    windows = [
        [padded[:, y : y + 5, x : x + 5].reshape(-1, 25) for x in range(0, width, 2)] for y in range(0, height, 2)
    ]
    patches = np.array([[plain_embedding(window.mean(1), np.cov(window)) for window in row] for row in windows])
    rows, columns, length = patches.shape
    across = np.exp(-0.5 * ((np.arange(columns) - (columns - 1) / 2) / (columns / 4)) ** 2)
    for stripe in range(7):
        part = patches[stripe * rows // 8 : (stripe + 2) * rows // 8]
        weights, part = np.tile(across, len(part)), part.reshape(-1, length)
        yield from plain_embedding(np.average(part, 0, weights), np.cov(part.T, aweights=weights, ddof=0))


@pytest.mark.parametrize("blur", [0, 2, 1000])
def test_equals_a_plain_version_by_eigendecomposition(blur):
    image = gaussian_filter(noise(0, 49, 27), (blur, blur, 0))
    expected = np.array([value for channels in pixel_features(image) for value in plain_gog(channels)])
    ours = crossview.GOG((49, 27)).transform(image)[0]
    assert len(ours) == 27622
    assert np.linalg.norm(ours - expected) < 3e-3 * np.linalg.norm(expected)


def test_pixel_features():
    image = noise(1)
    _, lab, hsv, _ = pixel_features(image)
    np.testing.assert_allclose(lab[5:].transpose(1, 2, 0), color.rgb2lab(image) / 50 - np.array([1, 0, 0]), atol=2e-3)
    np.testing.assert_allclose(hsv[5:].transpose(1, 2, 0), 2 * color.rgb2hsv(image) - 1, atol=1e-5)
    ramp = np.broadcast_to(np.arange(0, 240, 10, dtype=np.uint8)[:, None], (32, 24, 3))
    np.testing.assert_allclose(pixel_features(ramp)[0][1:5, 9, 9], [10 / 255, 0, 0, 0], atol=1e-5)
    np.testing.assert_allclose(pixel_features(ramp[:, ::-1])[0][1:5, 9, 9], [0, 0, 10 / 255, 0], atol=1e-5)
