import math

import numpy as np
import pytest
import torch
from scipy import linalg

from crossview import LDALoss
from crossview.hybrid.loss import lda_eigenvalues, matching_loss, query_eigenvalues, whitened_cosines

LABELS = torch.tensor([3, 3, 3, 9, 9, 20, 20, 20, 20, 5, 5, 7])


def rows(count, length):
    return torch.randn(count, length, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("length", [2, 6, 40])
def test_eigenvalues_and_loss_equal_a_plain_version(length):
    x = rows(12, length).numpy()
    within = np.mean([np.cov(x[label == LABELS.numpy()].T) for label in (3, 9, 20, 5)], 0)
    expected = linalg.eigvalsh(np.cov(x.T) - within, within + 1e-3 * np.eye(length))[-4:]
    np.testing.assert_allclose(lda_eigenvalues(torch.tensor(x), LABELS, 1e-3), expected, rtol=1e-6)
    assert LDALoss()(torch.tensor(x), LABELS) == pytest.approx(-expected[expected < expected[0] + 1].mean())
    assert LDALoss(margin=math.inf)(torch.tensor(x), LABELS) == pytest.approx(-expected.mean())


@pytest.mark.parametrize("length", [3, 20])
@pytest.mark.parametrize("margin", [1.0, math.inf])
def test_gradients_match_finite_differences(length, margin):
    assert torch.autograd.gradcheck(lambda x: LDALoss(0.1, margin)(x, LABELS), rows(12, length).requires_grad_())


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (rows(6, 50), torch.arange(6)),
        (rows(6, 50), torch.zeros(6).long()),
        (rows(1, 4), torch.zeros(1).long()),
        (torch.eye(4).repeat(2, 1), torch.arange(8) % 4),
        (torch.ones(8, 100), torch.arange(8) % 4),
        (1e9 * rows(8, 100), torch.arange(8) % 4),
    ],
    ids=["one image each", "one class", "one row", "repeated eigenvalues", "flat", "huge"],
)
def test_degenerate_batches_stay_finite(features, labels):
    features = features.float().clone().requires_grad_()
    loss = LDALoss()(features, labels)
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.isfinite()
    assert features.grad.isfinite().all()


def test_it_trains_anyones_network():
    torch.manual_seed(0)
    labels = torch.arange(90) % 3
    inputs, network = torch.randn(90, 10) + 3 * torch.eye(10)[labels], torch.nn.Linear(10, 2)
    optimizer, before = torch.optim.Adam(network.parameters(), 0.05), lda_eigenvalues(network(inputs), labels, 1e-3)[0]
    for _ in range(60):
        optimizer.zero_grad()
        LDALoss()(network(inputs), labels).backward()
        optimizer.step()
    assert lda_eigenvalues(network(inputs), labels, 1e-3)[0] > max(2.0, before)


def test_an_episode_whitens_as_the_explicit_inverse_does():
    x = rows(14, 9).numpy()
    deviations, queries = (x[0:8:2] - x[1:8:2]) / 2**0.5, x[8:] - x[:8].mean(0)
    scale = (queries**2).sum(1).mean() + (deviations**2).sum(1).mean()
    gram = queries @ linalg.inv(deviations.T @ deviations + 0.1 * scale * np.eye(9)) @ queries.T
    np.testing.assert_allclose(
        whitened_cosines(torch.tensor(x), 4, 0.1), gram / np.sqrt(np.outer(*[np.diag(gram)] * 2)), atol=1e-9
    )


def test_an_episodes_gradients_match_finite_differences():
    def loss(x):
        cosines = whitened_cosines(x, 4, 0.1)
        return matching_loss(cosines, torch.tensor(5.0)) - query_eigenvalues(cosines, 0.01).log1p().mean()

    assert torch.autograd.gradcheck(loss, rows(14, 9).requires_grad_())


def test_half_precision_gives_the_single_precision_loss():
    features = (8 * rows(12, 64)).half()
    assert float(LDALoss()(features, LABELS.tolist())) == float(LDALoss()(features.float(), LABELS)) < -65_504


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_an_overflow_gives_gradients_that_a_scaler_will_skip(value):
    features = rows(12, 6)
    features[3, 2] = value
    LDALoss()(features.requires_grad_(), LABELS).backward()
    assert features.grad.isnan().all()
