import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

from crossview.metric.whitening import StripeWhitening


def plain_level(level, contrast):
    """Rows i and i + 10 show one identity."""
    changes = (level[:10] - level[10:]).reshape(-1, level.shape[2])
    scatter = changes.T @ changes
    stripes = level @ fractional_matrix_power(scatter / scatter.diagonal().mean() + 3 * np.eye(len(scatter)), -0.5)
    stripes /= np.linalg.norm(stripes, axis=2, keepdims=True)
    stripes -= contrast * stripes.mean(1, keepdims=True)
    return (stripes / np.linalg.norm(stripes, axis=2, keepdims=True)).reshape(20, -1)


@pytest.mark.parametrize("contrast", [0.0, 0.5])
def test_equals_a_plain_version_up_to_a_rotation(contrast):
    rng = np.random.default_rng(0)
    levels = [rng.normal(size=(20, 3, width)) * np.arange(1, width + 1) ** 2 for width in (4, 7)]
    vectors = np.hstack([level.reshape(20, -1) for level in levels])
    ours = StripeWhitening.fit(vectors, np.arange(20) % 10, (4, 7), contrast)(vectors)
    expected = np.hstack([plain_level(level, contrast) for level in levels]) * (3 / 6) ** 0.5
    np.testing.assert_allclose(ours @ ours.T, expected @ expected.T, atol=1e-9)


def test_flat_input_stays_finite():
    vectors = np.zeros((3, 8), np.float32)
    assert not StripeWhitening.fit(vectors, np.array([0, 0, 1]), (4,), 0.5)(vectors).any()
