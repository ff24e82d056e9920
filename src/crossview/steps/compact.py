"""Linear maps of long vectors that are stored in far less than a whole matrix."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from crossview.steps.base import Matrix, Step

if TYPE_CHECKING:
    from crossview.runtime.onnx_graph import Value


@dataclass(frozen=True, eq=False)
class Damp(Step):
    """Subtracts `mean`, removes a share of the vector along each of some orthonormal `axes`, and keeps the rest."""

    name = "damp"
    mean: Matrix  # (length,)
    axes: Matrix  # (length, k)
    shares: Matrix  # (k,)

    def __call__(self, values: Matrix) -> Matrix:
        centred = values - self.mean
        centred -= ((centred @ self.axes) * self.shares) @ self.axes.T
        return centred

    def to_onnx(self, values: "Value") -> "Value":
        centred = values - self.mean
        return centred - (centred @ self.axes) @ (self.axes * self.shares).T if len(self.shares) else centred


@dataclass(frozen=True, eq=False)
class Sketch(Step):
    """A random projection that needs no matrix (a count sketch). On average it keeps every distance.

    Each value gets a random sign, and is added to the output whose number is its own modulo `outputs`.
    """

    name = "sketch"
    signs: Matrix  # (length,) int8
    outputs: int

    @classmethod
    def random(cls, length: int, outputs: int, seed: int | None) -> Self:
        return cls(np.random.default_rng(seed).choice(np.array([-1, 1], np.int8), length), outputs)

    def __call__(self, values: Matrix) -> Matrix:
        padded = np.pad(values * self.signs, ((0, 0), (0, -len(self.signs) % self.outputs)))
        return padded.reshape(len(values), -1, self.outputs).sum(1)

    def to_onnx(self, values: "Value") -> "Value":
        padded = (values * self.signs.astype(np.float32)).apply("Pad", [0, 0, 0, -len(self.signs) % self.outputs])
        return padded.apply("Reshape", [0, -1, self.outputs]).apply("ReduceSum", [1], keepdims=0)
