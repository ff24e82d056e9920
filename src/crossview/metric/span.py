"""PCA and kernel PCA: coordinates in the subspace that the training vectors span, where all learners work.

With many features, no (n_features, n_features) matrix is formed, so raw vectors of 27,000 values cost little.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from crossview.metric.projection import Projection, rbf
from crossview.runtime.resources import batches
from crossview.steps.base import Matrix
from crossview.steps.scaling import squared_norms

#: The learners' default ridges and step sizes suit a total variance in this range, so other data is scaled into it.
#: LOMO's is 1.2.
SUITED_VARIANCE = (0.5, 3.0)
#: An eigenvalue below this many machine epsilons times the largest one is rounding noise.
_NOISE_IN_EPSILONS = 10
#: Exact PCA is used up to this many rows, where it is as fast as the randomised one.
_EXACT_ROWS = 2000
#: It is also used up to this many rows per kept component.
_EXACT_MARGIN = 1.5
_BLOCK = 1024


@dataclass(frozen=True)
class Span:
    """The training vectors reduced to k dimensions, and the way back to a projection of the original features."""

    coordinates: Matrix  # (n, k), centred
    #: Turns directions (k, r) found in those coordinates into a projection of the original vectors.
    projection: Callable[[Matrix], Projection]
    #: The total variance on the scale of the coordinates, including that of the discarded components.
    variance: float


def signal_eigenpairs(symmetric: Matrix) -> tuple[Matrix, Matrix]:
    """Eigenvalues above rounding noise, largest first. A zero matrix gives one zero direction."""
    values, vectors = linalg.eigh(symmetric, driver="evd", check_finite=False)
    kept = values > _NOISE_IN_EPSILONS * np.finfo(values.dtype).eps * max(values[-1], 0)
    if not kept.any():
        return np.ones(1, values.dtype), np.zeros((len(values), 1), values.dtype)
    return values[kept][::-1], np.ascontiguousarray(vectors[:, kept][:, ::-1])


def mean_row(vectors: Matrix) -> Matrix:
    return vectors.mean(0, dtype=np.float64).astype(vectors.dtype)


def _centre(vectors: Matrix) -> tuple[Matrix, Matrix, float]:
    mean = mean_row(vectors)
    centred = vectors - mean
    return mean, centred, float(squared_norms(centred).mean())


def scale_for(variance: float) -> float:
    return float(np.sqrt(np.clip(variance, *SUITED_VARIANCE) / variance)) if variance > 0 else 1.0


def linear_span(vectors: Matrix, max_components: int, seed: int | None = 0) -> Span:
    """PCA of `vectors` (n, n_features) without whitening. Large data uses a randomised solver."""
    if min(vectors.shape) > max(_EXACT_ROWS, _EXACT_MARGIN * max_components):
        return _randomised_span(vectors, max_components, seed)
    mean, centred, variance = _centre(vectors)
    scale = scale_for(variance)
    centred *= scale
    variance *= scale**2
    if len(centred) <= centred.shape[1]:
        values, axes = signal_eigenpairs(centred @ centred.T)
        roots, axes = np.sqrt(values[:max_components]), axes[:, :max_components]
        return Span(
            axes * roots,
            lambda directions: _linear(mean, centred.T @ (axes * (scale / roots) @ directions.astype(axes.dtype))),
            variance,
        )
    basis = signal_eigenpairs(centred.T @ centred)[1][:, :max_components]
    return Span(centred @ basis, partial(_along, mean, basis, scale), variance)


def _randomised_span(vectors: Matrix, count: int, seed: int | None) -> Span:
    """One step of subspace iteration from `count` random rows, which already lie near the leading axes.

    The vectors are centred a block at a time, since a second copy of them would be most of a large fit's memory.
    """
    mean, blocks = mean_row(vectors), list(batches(len(vectors), _BLOCK))
    variance = sum(float(squared_norms(vectors[rows] - mean).sum()) for rows in blocks) / len(vectors)
    scale = scale_for(variance)

    def times(matrix: Matrix) -> Matrix:
        return np.vstack([(vectors[rows] - mean) @ matrix for rows in blocks]) * scale

    start = np.random.default_rng(seed).choice(len(vectors), count, replace=False)
    weights = linalg.qr(times((vectors[start] - mean).T), mode="economic", check_finite=False)[0].T * scale
    sketch = np.empty((count, len(mean)), vectors.dtype)
    for columns in batches(len(mean), _BLOCK):
        sketch[:, columns] = weights @ (vectors[:, columns] - mean[columns])
    values, axes = signal_eigenpairs(sketch @ sketch.T)
    basis = sketch.T @ (axes / np.sqrt(values))
    del sketch
    return Span(times(basis), partial(_along, mean, basis, scale), variance * scale**2)


def _along(mean: Matrix, basis: Matrix, scale: float, directions: Matrix) -> Projection:
    return _linear(mean, basis @ (scale * directions).astype(basis.dtype))


def _linear(mean: Matrix, matrix: Matrix) -> Projection:
    return Projection(mean, np.ascontiguousarray(matrix))


def kernel_span(vectors: Matrix, max_components: int, width: float, seed: int | None = 0) -> Span:
    """Kernel PCA of `vectors` (n, n_features) with the kernel exp(-d^2 / (width * mean d^2)).

    It is exact up to `max_components` rows. Above that it uses Nystrom's approximation, with random landmarks.
    """
    mean, centred, variance = _centre(vectors)
    gamma = 1 / (2 * width * variance) if variance > 0 else 1.0
    rows = np.sort(np.random.default_rng(seed).permutation(len(centred))[:max_components])
    landmarks = centred[rows]
    kernel = rbf(centred, landmarks, gamma).astype(np.float64)
    # Centring the landmarks' kernel removes its one huge eigenvalue, which would set the noise floor.
    among = kernel[rows] - kernel[rows].mean(0)
    values, axes = signal_eigenpairs((among - among.mean(1, keepdims=True)).astype(vectors.dtype))
    basis = (axes - axes.mean(0)) / np.sqrt(values)
    coordinates = (kernel - kernel.mean(0)) @ basis
    return Span(
        coordinates,
        lambda directions: Projection(mean, (basis @ directions).astype(mean.dtype), landmarks, gamma),
        1 - kernel.mean(),
    )
