"""The step that every learner ends in. It needs no scikit-learn, so a saved model starts quickly."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.resources import batches, thread_runs
from crossview.steps.base import Matrix, Step
from crossview.steps.scaling import squared_norms

if TYPE_CHECKING:
    from crossview.runtime.onnx_graph import Value

_ROWS = 1024
#: Zeros are skipped where under this share of values is nonzero (LOMO has a fifth), and enough rows repay the set-up.
_SPARSE_SHARE, _SPARSE_ROWS = 0.25, 64


@dataclass(frozen=True, eq=False)
class Projection(Step):
    """x to (x - mean) @ matrix; with `landmarks`, x - mean is first replaced by its RBF kernel values."""

    name = "projection"
    mean: Matrix  # (inputs,)
    matrix: Matrix  # (inputs, outputs), or (n_landmarks, outputs)
    landmarks: Matrix | None = None  # (n_landmarks, inputs)
    gamma: float = 0.0

    def __call__(self, vectors: Matrix) -> NDArray[np.float32]:
        linear = self.landmarks is None and vectors.dtype == self.matrix.dtype == np.float32
        if linear and len(vectors) >= _SPARSE_ROWS and np.count_nonzero(vectors[:4]) < _SPARSE_SHARE * vectors[:4].size:
            return self._of_sparse(vectors)
        out = np.empty((len(vectors), self.matrix.shape[1]), np.float32)
        for part in batches(len(vectors), _ROWS):
            block = vectors[part] - self.mean
            if self.landmarks is not None:
                block = rbf(block, self.landmarks, self.gamma)
            out[part] = block @ self.matrix
        return out

    def to_onnx(self, values: "Value") -> "Value":
        values = values - self.mean
        if self.landmarks is not None:
            own = values.apply("ReduceSumSquare", [1])
            values = ((values @ (2 * self.landmarks.T) - own - squared_norms(self.landmarks)) * self.gamma).apply("Exp")
        return values @ self.matrix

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


def rbf(left: Matrix, right: Matrix, gamma: float) -> Matrix:
    """(len(left), len(right)): exp(-gamma * squared distance)."""
    return np.exp(gamma * (2 * (left @ right.T) - squared_norms(left)[:, None] - squared_norms(right)))
