"""The log-Euclidean embedding of many Gaussians at once, with no eigendecomposition.

A Gaussian (m, S) is the matrix P = [[S + mm', m], [m', 1]]. Over a known range of eigenvalues,
log(x) is close to c + sum_j w_j / (x + s_j), so log(P) is a weighted sum of a few inverses. Inverses
need no branches, which lets one SIMD instruction work on many matrices: the last axis of every array
here runs over different Gaussians, one per SIMD lane. The number of lanes is read from the arrays, because
Numba would unroll a short loop of constant length instead of vectorising it.
"""

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.compiled import Floats, kernel

#: The distance between successive log(s_j). The error is about 1e-3 at this spacing, and falls as exp(-2 pi^2 /
#: spacing).
POLE_SPACING = 2.0
RIDGE, MIN_TRACE = 1e-3, 1e-2  # every covariance gets RIDGE * max(trace, MIN_TRACE) on its diagonal


def logarithm_poles(lowest: float, highest: float) -> NDArray[np.float64]:
    """The (n_poles, 2) pairs (s_j, w_j) that approximate log(x) for eigenvalues from `lowest` to `highest`.

    The constant c is not needed: it cancels when P is scaled to determinant 1.
    """
    start, stop = np.log(lowest), np.log(highest)
    shifts = np.exp(np.arange(start - 0.5, stop + POLE_SPACING, POLE_SPACING))
    points = np.exp(np.linspace(start, stop, 400))[:, None]
    design = np.hstack([shifts / (points + shifts), np.ones_like(points)])
    weights = np.linalg.lstsq(design, np.log(points[:, 0]), rcond=None)[0][:-1]
    return np.column_stack([shifts, weights * shifts])


@kernel
def _negate_inverse(matrix: Floats, column: Floats, scaled: Floats) -> None:
    """Replace the lower triangle of `matrix` with that of minus its inverse, by the sweep operator."""
    size, lanes = column.shape
    for pivot in range(size):
        for i in range(size):
            high, low = max(i, pivot), min(i, pivot)
            for lane in range(lanes):
                column[i, lane] = matrix[high, low, lane]
        for lane in range(lanes):
            scaled[size, lane] = np.float32(1) / column[pivot, lane]
            column[pivot, lane] = -1
        for i in range(size):
            high, low = max(i, pivot), min(i, pivot)
            for lane in range(lanes):
                scaled[i, lane] = column[i, lane] * scaled[size, lane]
            for lane in range(lanes):
                matrix[high, low, lane] = 0
        for i in range(size):
            for j in range(i + 1):
                for lane in range(lanes):
                    matrix[i, j, lane] -= column[i, lane] * scaled[j, lane]


@kernel
def embed_gaussians(mean: Floats, covariance: Floats, poles: NDArray[np.float64]) -> Floats:
    """(d, lanes) and the lower triangles of (d, d, lanes) to ((d + 1)(d + 2) / 2, lanes).

    The result is the lower triangle, by rows, of log(P / det(P)^(1 / (d + 1))), with sqrt(2) off the
    diagonal so that its length is the Frobenius norm.
    """
    size, lanes = mean.shape
    ridge = np.zeros(lanes, np.float32)
    for i in range(size):
        ridge += covariance[i, i]
    ridge = np.float32(RIDGE) * np.maximum(ridge, np.float32(MIN_TRACE))
    out = np.zeros(((size + 1) * (size + 2) // 2, lanes), np.float32)
    last_row = size * (size + 1) // 2
    work = np.empty((size, size, lanes), np.float32)
    column, scaled = np.empty((size, lanes), np.float32), np.empty((size + 1, lanes), np.float32)
    for shift, weight in poles:
        # Inverting P + sI through the Schur complement of its corner never forms S + mm', whose
        # rounding in float32 would swamp the small eigenvalues of S.
        corner = 1 / (1 + shift)
        for i in range(size):
            for j in range(i + 1):
                for lane in range(lanes):
                    outer = np.float32(shift * corner) * mean[i, lane] * mean[j, lane]
                    work[i, j, lane] = covariance[i, j, lane] + outer
            for lane in range(lanes):
                work[i, i, lane] += ridge[lane] + np.float32(shift)
        _negate_inverse(work, column, scaled)
        column[:] = 0
        for i in range(size):
            for j in range(i + 1):
                entry = i * (i + 1) // 2 + j
                for lane in range(lanes):
                    out[entry, lane] -= np.float32(weight) * work[i, j, lane]
            for j in range(size):
                high, low = max(i, j), min(i, j)
                for lane in range(lanes):
                    column[i, lane] += work[high, low, lane] * mean[j, lane]
            for lane in range(lanes):
                out[last_row + i, lane] += np.float32(weight * corner) * column[i, lane]
            for lane in range(lanes):
                out[last_row + size, lane] -= np.float32(weight * corner**2) * column[i, lane] * mean[i, lane]
        out[last_row + size] += np.float32(weight * corner)
    trace = np.zeros(lanes, np.float32)
    for i in range(size + 1):
        trace += out[i * (i + 3) // 2]
    for i in range(size + 1):
        first = i * (i + 1) // 2
        for j in range(i):
            for lane in range(lanes):
                out[first + j, lane] *= np.float32(np.sqrt(2))
        for lane in range(lanes):
            out[first + i, lane] -= trace[lane] / np.float32(size + 1)
    return out
