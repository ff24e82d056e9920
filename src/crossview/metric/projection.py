"""What every learner ends in. It needs no scikit-learn, so a saved model starts quickly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.resources import thread_runs

Matrix = NDArray[Any]

TINY_NORM = 1e-12  # a zero vector stays zero when it is normalised
ROW_SQUARED_NORM = 3.0  # LOMO's, which the learners' ridges and steps were made for
_ROWS = 1024
#: Zeros are skipped where under this share of values is nonzero (LOMO has a fifth), and enough rows repay the set-up.
_SPARSE_SHARE, _SPARSE_ROWS = 0.25, 64


@dataclass(frozen=True)
class Projection:
    """x to (x - mean) @ matrix; with `landmarks`, x - mean is first replaced by its RBF kernel values."""

    mean: Matrix
    matrix: Matrix
    landmarks: Matrix | None = None
    gamma: float = 0.0

    def __call__(self, vectors: Matrix) -> NDArray[np.float32]:
        linear = self.landmarks is None and vectors.dtype == self.matrix.dtype == np.float32
        if linear and len(vectors) >= _SPARSE_ROWS and np.count_nonzero(vectors[:4]) < _SPARSE_SHARE * vectors[:4].size:
            return self._of_sparse(vectors)
        out = np.empty((len(vectors), self.matrix.shape[1]), np.float32)
        for start in range(0, len(vectors), _ROWS):
            block = vectors[start : start + _ROWS] - self.mean
            if self.landmarks is not None:
                block = rbf(block, self.landmarks, self.gamma)
            out[start : start + _ROWS] = block @ self.matrix
        return out

    @cached_property
    def _tiled(self) -> tuple[Matrix, Matrix]:
        """The matrix with its rows on cache lines, and what it makes of a zero vector."""
        from crossview.runtime.tiles import LANES, aligned_zeros, round_up

        matrix = aligned_zeros(len(self.matrix), round_up(self.matrix.shape[1], 2 * LANES))
        matrix[:, : self.matrix.shape[1]] = self.matrix
        return matrix, -self.mean @ matrix

    def _of_sparse(self, vectors: Matrix) -> NDArray[np.float32]:
        """Centring would fill the zeros in, so it comes after the product."""
        from crossview.runtime.tiles import add_sparse_product

        (matrix, origin), rows = self._tiled, np.require(vectors, requirements=["C", "W"])
        out = np.tile(origin, (len(rows), 1))
        thread_runs(lambda run: add_sparse_product(out[run], rows[run], matrix), len(rows), 1)
        return out[:, : self.matrix.shape[1]].copy()


def squared_norms(rows: Matrix) -> Matrix:
    return np.einsum("ij,ij->i", rows, rows)


def rbf(left: Matrix, right: Matrix, gamma: float) -> Matrix:
    return np.exp(gamma * (2 * (left @ right.T) - squared_norms(left)[:, None] - squared_norms(right)))


def tempered(rows: Matrix) -> Matrix:
    """Each row divided by the root of its length: halfway between Euclidean and cosine distance.

    Under the first, short vectors lie near everything; the second forgets how distinctive an image is.
    """
    return rows / np.sqrt(np.maximum(np.sqrt(squared_norms(rows)), TINY_NORM))[:, None]


def normalise_blocks(vectors: Matrix, mean: Matrix, lengths: tuple[int, ...]) -> Matrix:
    """Centre, give each block of columns the same length, and the whole row `ROW_SQUARED_NORM`."""
    out = vectors - mean
    for block in np.split(out, np.cumsum(lengths)[:-1], axis=1):
        block /= np.maximum(np.sqrt(squared_norms(block) * (len(lengths) / ROW_SQUARED_NORM)), TINY_NORM)[:, None]
    return out
