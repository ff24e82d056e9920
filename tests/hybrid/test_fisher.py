import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import noise
from scipy.special import softmax
from scipy.stats import norm
from skimage import color
from sklearn.mixture import GaussianMixture

from crossview.hybrid import descriptors, kernels
from crossview.hybrid.fisher import FisherEncoder, stripe_gradients
from crossview.hybrid.mixture import Mixture
from crossview.hybrid.network import to_rgb
from crossview.hybrid.settings import HybridSettings


def fisher_vectors(descriptors, mixture, threshold=0.0):
    """The standard Fisher vector (Eq. 1-2), as one stripe without weights: (N, M, D) to unit vectors (N, 2KD)."""
    vectors = stripe_gradients(descriptors[:, None], None, mixture, 1.0, threshold, 1e-14).flatten(1)
    return torch.nn.functional.normalize(vectors, dim=1)


def random_mixture(components=3, dimensions=2):
    torch.manual_seed(0)
    mixture = Mixture(components, dimensions).double()
    for value in mixture.parameters():
        value.data.normal_(0, 0.5)
    return mixture


def plain_fisher(points, mixture, threshold=0.0, temperature=1.0, shares=None):
    weights, means, deviations = (
        t.detach().numpy() for t in (mixture.weights, mixture.means, mixture.variances.sqrt())
    )
    total = np.zeros((2, *means.shape))
    for x, share in zip(points, np.ones(len(points)) if shares is None else shares, strict=True):
        for k, gamma in enumerate(softmax((np.log(weights) + norm.logpdf(x, means, deviations).sum(1)) / temperature)):
            if gamma > threshold:
                total[0, k] += share * gamma * (x - means[k]) / deviations[k] / np.sqrt(weights[k])
                total[1, k] += share * gamma * ((x - means[k]) ** 2 / deviations[k] ** 2 - 1) / np.sqrt(2 * weights[k])
    return (np.sign(total) * np.sqrt(np.abs(total) / np.abs(total).sum())).ravel()


@pytest.mark.parametrize("threshold", [0.0, 0.2])
def test_the_encoding_equals_a_plain_loop(threshold):
    mixture = random_mixture(4, 3)
    points = torch.randn(2, 11, 3, dtype=torch.float64)
    expected = [plain_fisher(image.numpy(), mixture, threshold) for image in points]
    np.testing.assert_allclose(fisher_vectors(points, mixture, threshold).detach(), expected, atol=1e-7)


def test_stripes_equal_a_plain_loop_over_their_own_rows():
    settings = HybridSettings(components=3, root_floor=1e-20)
    encoder = FisherEncoder(descriptors.DESCRIPTORS["gaussians-lab"], 2, (26, 20), settings).double()
    encoder.mixture = random_mixture()
    encoder.projection.data.normal_(0, 0.1)
    rgb = to_rgb(torch.tensor(noise(0, 26, 20))[None]).double()
    grid = (encoder.descriptor.compute(rgb)[0] @ encoder.projection).detach().numpy()
    shares = encoder.pooling["places"].exp().detach().numpy()
    assert grid.shape == (11, 8, 2)
    expected = [
        plain_fisher(grid[rows].reshape(-1, 2), encoder.mixture, 0, 4, shares[rows].ravel())
        for rows in (slice(8), slice(4, 11))
    ]
    np.testing.assert_allclose(encoder(encoder.describe(rgb))[0].detach(), np.concatenate(expected) / 2**0.5, atol=1e-6)


def test_gradients_match_finite_differences():
    mixture = random_mixture()
    points = torch.randn(2, 7, 2, dtype=torch.float64, requires_grad=True)
    # gradcheck perturbs the mixture's parameters in place.
    assert torch.autograd.gradcheck(lambda x, *_: fisher_vectors(x, mixture), (points, *mixture.parameters()))


def test_an_empty_component_and_flat_input_keep_gradients_finite():
    mixture = random_mixture()
    mixture.means.data[0], mixture.log_weights.data[1], mixture.log_variances.data[2] = 1e3, -200, -200
    fisher_vectors(torch.zeros(1, 5, 2, dtype=torch.float64), mixture).sum().backward()
    assert all(value.grad.isfinite().all() for value in mixture.parameters())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_follows_scikit_learn():
    mixture = random_mixture()
    points = torch.randn(3000, 2, dtype=torch.float64) + 3 * torch.randint(2, (3000, 2))
    start = {"weights_init": mixture.weights, "means_init": mixture.means, "precisions_init": 1 / mixture.variances}
    peer = GaussianMixture(
        3, covariance_type="diag", max_iter=8, tol=0, **{k: v.detach().numpy().copy() for k, v in start.items()}
    )
    peer.fit(points.numpy())
    mixture.run_em(points, 8)
    for ours, theirs in (
        (mixture.weights, peer.weights_),
        (mixture.means, peer.means_),
        (mixture.variances, peer.covariances_),
    ):
        np.testing.assert_allclose(ours.detach(), theirs, atol=1e-3)


def test_colour_spaces():
    image = noise(0)
    rgb = to_rgb(torch.tensor(image)[None])
    np.testing.assert_allclose(descriptors.hsv(rgb)[0].permute(1, 2, 0), color.rgb2hsv(image), atol=1e-5)
    np.testing.assert_allclose(
        descriptors.lab(rgb)[0].permute(1, 2, 0) * 100, color.rgb2lab(image) + np.array([0, 50, 50]), atol=0.1
    )


def test_a_patch_gaussian_holds_its_patchs_statistics():
    image = noise(0)
    ours = descriptors.patch_gaussians(to_rgb(torch.tensor(image)[None]), lambda rgb: rgb)[0, 3, 2].numpy()
    patch = image[6:11, 4:9].reshape(25, 3) / 255
    np.testing.assert_allclose(ours[4:7], 10 * (patch.mean(0) - 0.5), atol=1e-4)
    np.testing.assert_allclose(ours[12:15], np.log(patch.std(0)), atol=0.01)
    assert ours[16 + 14] == pytest.approx(np.corrcoef(patch.T)[1, 0], abs=0.01)


@pytest.mark.parametrize("name", descriptors.DESCRIPTORS)
def test_shapes_flat_crops_and_mirroring(name):
    descriptor = descriptors.DESCRIPTORS[name]
    rgb = to_rgb(torch.tensor(np.stack([noise(0, 128, 49), np.zeros((128, 49, 3), np.uint8)])))
    values = descriptor.compute(rgb)
    assert values.shape == (2, *descriptor.grid((128, 49)), descriptor.length)
    assert values.isfinite().all()
    if descriptor.mirrored:
        torch.testing.assert_close(
            descriptor.compute(rgb.flip(3))[0].flip(1), values[0][..., descriptor.mirrored], atol=2e-3, rtol=0
        )
    else:
        assert descriptor.grid((128, 48)) == (7, 2)


def test_sift_votes_for_the_gradients_direction_and_histograms_for_the_colour():
    ramp = torch.linspace(0.2, 0.8, 32).expand(1, 3, 32, 32)
    assert descriptors.colour_sift(ramp)[0, 0, 0, :128].reshape(16, 8).argmax(1).tolist() == [4] * 16
    assert descriptors.colour_sift(ramp.mT)[0, 0, 0, :128].reshape(16, 8).argmax(1).tolist() == [6] * 16
    lightness = descriptors.lab_histograms(torch.full((1, 3, 32, 32), 0.5)).reshape(3, 3, 32)[:, 0]
    assert lightness.argmax(1).tolist() == [17] * 3


@pytest.mark.parametrize(("size", "dimensions", "components"), [(1, 1, 1), (88, 16, 16), (705, 19, 7), (90, 40, 130)])
@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("threshold", [0.0, 0.2])
def test_the_fused_kernels_equal_the_differentiable_path(size, dimensions, components, threshold, bands):
    mixture = random_mixture(components, dimensions).float()
    points, weights = 2 * torch.randn(37, bands, size, dimensions), torch.rand(1, bands, size)

    def encode():
        counts, sums = mixture.statistics(points, weights, 2.0, threshold)
        return counts, sums, stripe_gradients(points, weights, mixture, 2.0, threshold, 1e-3)

    expected = encode()
    assert expected[2].requires_grad
    with torch.no_grad():
        assert kernels.applies_to(points)
        torch.testing.assert_close(encode(), expected, atol=1e-3, rtol=1e-4)


def test_the_run_that_compiles_rounds_as_later_runs_do(tmp_path, monkeypatch):
    program = (
        "import torch; from crossview.hybrid.kernels import statistics; torch.manual_seed(0);"
        "print(statistics(torch.randn(4, 88, 16), None, torch.randn(16, 32) / 5, torch.randn(16), 0)[0].tolist())"
    )
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second
