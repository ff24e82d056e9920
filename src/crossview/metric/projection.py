"""The projection that every learner produces. It does not import scikit-learn, so a saved model loads quickly."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.resources import batches, thread_runs
from crossview.steps.base import Matrix, Step
from crossview.steps.scaling import squared_norms

if TYPE_CHECKING:
    from crossview.runtime.onnx_graph import Value

_ROWS = 256


@dataclass(frozen=True, eq=False)
class Projection(Step):
    """Maps x (n, inputs) to (x - mean) @ matrix, of shape (n, outputs).

    With `landmarks`, x - mean is first replaced by its RBF kernel values against them.
    """

    name = "projection"
    mean: Matrix  # (inputs,)
    matrix: Matrix  # (inputs, outputs), or (n_landmarks, outputs)
    landmarks: Matrix | None = None  # (n_landmarks, inputs)
    gamma: float = 0.0

    def __call__(self, vectors: Matrix) -> NDArray[np.float32]:
        out = np.empty((len(vectors), self.matrix.shape[1]), np.float32)
        thread_runs(lambda run: self._project(vectors[run], out[run]), len(vectors), per_thread=1)
        return out

    def _project(self, vectors: Matrix, out: Matrix) -> None:
        for part in batches(len(vectors), _ROWS):
            block = vectors[part] - self.mean
            if self.landmarks is not None:
                block = rbf(block, self.landmarks, self.gamma)
            out[part] = block @ self.matrix

    def to_onnx(self, values: "Value") -> "Value":
        values = values - self.mean
        if self.landmarks is not None:
            own = values.apply("ReduceSumSquare", [1])
            values = ((values @ (2 * self.landmarks.T) - own - squared_norms(self.landmarks)) * self.gamma).apply("Exp")
        return values @ self.matrix


def rbf(left: Matrix, right: Matrix, gamma: float) -> Matrix:
    """(len(left), len(right)): exp(-gamma * squared distance)."""
    return np.exp(gamma * (2 * (left @ right.T) - squared_norms(left)[:, None] - squared_norms(right)))
