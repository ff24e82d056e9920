"""Linear maps of long vectors that are stored in far less than a whole matrix."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from crossview.steps.base import Matrix, Step, Steps
from crossview.steps.scaling import Rescale

if TYPE_CHECKING:
    from crossview.runtime.onnx_graph import Value


@dataclass(frozen=True, eq=False)
class Damp(Step):
    """Subtracts `mean`, removes a share of the vector along each of some orthonormal `axes`, and keeps the rest."""

    name = "damp"
    mean: Matrix  # (length,)
    axes: Matrix  # (length, k)
    shares: Matrix  # (k,)

    @classmethod
    def whitening(cls, axes: Matrix, strengths: Matrix, mean: Matrix | None = None) -> Self:
        """The map from x to (I + S)^(-1/2) (x - mean), where S has these eigenvectors and eigenvalues."""
        mean = np.zeros(len(axes), axes.dtype) if mean is None else mean
        return cls(mean, np.ascontiguousarray(axes), 1 - (1 + strengths) ** -0.5)

    def __call__(self, values: Matrix) -> Matrix:
        centred = values - self.mean
        centred -= ((centred @ self.axes) * self.shares) @ self.axes.T
        return centred

    def to_onnx(self, values: "Value") -> "Value":
        centred = values - self.mean
        return centred - (centred @ self.axes) @ (self.axes * self.shares).T if len(self.shares) else centred


@dataclass(frozen=True)
class SumBlocks(Step):
    """Cuts each row into blocks of `width` values, of which the last may be shorter, and adds them up."""

    name = "sum-blocks"
    length: int
    width: int

    def __call__(self, values: Matrix) -> Matrix:
        padded = np.pad(values, ((0, 0), (0, -self.length % self.width)))
        return padded.reshape(len(values), -1, self.width).sum(1)

    def to_onnx(self, values: "Value") -> "Value":
        padded = values.apply("Pad", [0, 0, 0, -self.length % self.width])
        return padded.apply("Reshape", [0, -1, self.width]).apply("ReduceSum", [1], keepdims=0)


def count_sketch(length: int, outputs: int, seed: int | None) -> Steps:
    """A random projection that needs no matrix: random signs, then sums. On average it keeps every distance."""
    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), length)
    return Rescale(signs), SumBlocks(length, outputs)
