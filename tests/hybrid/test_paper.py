"""What `hybrid-paper` chooses where the text is silent."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import QUICK_PAPER, noise
from scipy import ndimage

import crossview
from crossview.hybrid import descriptors
from crossview.hybrid.fisher import FisherEncoder
from crossview.hybrid.network import FisherNetwork, SupervisedLayers, to_rgb
from crossview.hybrid.objective import Objective
from crossview.hybrid.settings import PAPER


def noise_images(count):
    return to_rgb(torch.tensor(np.stack([noise(seed, 128, 48) for seed in range(count)])))


def test_the_preset_has_the_papers_sizes():
    with torch.device("meta"):
        network = FisherNetwork(PAPER, (128, 48))
    assert [tuple(encoder.mixture.means.shape) for encoder in network.encoders] == [(256, 80), (256, 48)]
    assert (len(network.layers.mean), network.length) == (65_536, 1024)
    after_the_first = sum(value.numel() for value in network.layers.hidden[1:].parameters())
    assert after_the_first == pytest.approx(5_255_168, rel=0.002)  # Table I


def test_root_histograms_equal_numpys():
    rgb = noise_images(1)
    patch = descriptors.lab(rgb)[0, :, 48:80, 16:48].clamp(0, 1).numpy()
    shares = [np.histogram(channel, 32, (0, 1))[0] / channel.size for channel in patch]
    np.testing.assert_allclose(descriptors.root_histograms(rgb)[0, 3, 1, -96:] ** 2, np.ravel(shares), atol=1e-6)


def test_root_sift_equals_a_plain_loop():
    rgb = noise_images(1)
    lightness = descriptors.lab(rgb)[0, 0].double().numpy()
    blurred, coverage = (ndimage.gaussian_filter(a, 2, mode="constant", truncate=6) for a in (lightness, lightness**0))
    down, across = (part[1:-1, 1:-1] for part in np.gradient(np.pad(blurred / coverage, 1)))
    expected, centres = np.zeros((4, 4, 8)), np.arange(4) * 8 + 3.5
    for y, x in np.ndindex(32, 32):
        gradient = complex(across[16 + y, x], down[16 + y, x])
        apart = np.angle(gradient / np.exp(1j * (np.arange(8) - 4) * np.pi / 4)) / (np.pi / 4)
        shares = [np.maximum(1 - abs(offsets), 0) for offsets in ((y - centres) / 8, (x - centres) / 8, apart)]
        window = np.exp(-((y - 15.5) ** 2 + (x - 15.5) ** 2) / (2 * 16**2))
        expected += window * abs(gradient) * np.einsum("i,j,k->ijk", *shares)
    ours = descriptors.root_sift(rgb)[0, 1, 0, :128]
    np.testing.assert_allclose(ours**2, expected.ravel() / expected.sum(), atol=1e-5)


@torch.no_grad()
def test_the_mixture_starts_soft_within_a_row_of_patches_and_hard_between_rows():
    torch.manual_seed(0)
    encoder = FisherEncoder(descriptors.DESCRIPTORS["root-histograms"], 45, (128, 48), replace(PAPER, components=40))
    values = encoder.describe(noise_images(30))
    encoder.start(values, 1000)
    points = encoder._project(values, slice(None), False)
    variances = points.flatten(0, 2)[:, :45].var(0, correction=0)
    assert float(variances.sum()) == pytest.approx(1, abs=1e-3)
    assert variances.max() > 2 * variances.min()
    assert float(encoder.mixture.variances.min()) == pytest.approx(PAPER.variance_floor)
    posteriors = encoder.mixture.statistics(points[:, 0, :, None])[0][..., 0]
    assert posteriors.amax(2).mean() < 0.9
    assert (posteriors[:, 0] * posteriors[:, 2]).sum(1).max() < 1e-3


@pytest.mark.parametrize("widths", [(64, 16, 16), (33, 17, 9), (12,)])
@torch.no_grad()
def test_a_linear_start_keeps_distances_and_the_default_start_does_not(widths):
    torch.manual_seed(0)
    vectors, correlations = torch.randn(40, 30), []
    for linear in (True, False):
        layers = SupervisedLayers(30, replace(PAPER, fisher_components=8, layers=widths, linear_start=linear)).eval()
        layers.start(vectors)
        correlations.append(np.corrcoef(torch.pdist(layers.reduce(vectors)), torch.pdist(layers(vectors)))[0, 1])
    assert correlations[0] > 0.999 > 0.95 > correlations[1]


def test_scaling_the_hidden_layer_is_dividing_the_ridge():
    torch.manual_seed(0)
    hidden, labels = torch.randn(16, 20), torch.arange(16) // 2
    expected = crossview.LDALoss(PAPER.lda_ridge / PAPER.hidden_scale**2)(hidden, labels)
    torch.testing.assert_close(Objective(PAPER, 20, 8)(hidden, labels), expected)


def test_the_open_choices_matter_on_unseen_identities(people):
    chosen = replace(QUICK_PAPER, components=32, fisher_components=64, layers=(256, 128))
    naive = replace(chosen, whiten=True, variance_floor=0, position_scale=(1, 1), linear_start=False, hidden_scale=1)
    better, worse = (result.mean_ap for result in crossview.benchmark(people, [chosen, naive], trials=1))
    assert better > worse + 0.1
