"""Steps that scale, normalise or select the values of a vector."""

from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from crossview.runtime.floors import MIN_NORM
from crossview.steps.base import Matrix, Step

if TYPE_CHECKING:
    from crossview.runtime.onnx_graph import Value

#: The squared length of a LOMO vector, which the learners' ridges and step sizes suit.
ROW_SQUARED_NORM = 3.0


def squared_norms(rows: Matrix) -> Matrix:
    """The squared length along the last axis."""
    return np.einsum("...i,...i->...", rows, rows)


def lengths(rows: Matrix) -> Matrix:
    """(..., 1) the length along the last axis, safe to divide by."""
    return np.maximum(np.sqrt(squared_norms(rows)), MIN_NORM)[..., None]


def onnx_lengths(rows: "Value") -> "Value":
    """`lengths` in a graph."""
    return rows.apply("ReduceL2", [-1]).apply("Max", MIN_NORM)


def onnx_columns(rows: "Value", start: int, stop: int) -> "Value":
    return rows.apply("Slice", [start], [stop], [1])


@dataclass(frozen=True, eq=False)
class Rescale(Step):
    """x to x * factor + offset. Each is one number, or one per column."""

    name = "rescale"
    factor: Matrix | float
    offset: Matrix | float = 0.0

    def __call__(self, values: Matrix) -> Matrix:
        out = values * np.asarray(self.factor, np.float32)
        out += np.asarray(self.offset, np.float32)
        return out

    def to_onnx(self, values: "Value") -> "Value":
        return values * self.factor + self.offset


@dataclass(frozen=True, eq=False)
class SelectColumns(Step):
    name = "select-columns"
    columns: NDArray[np.int64]

    def __call__(self, values: Matrix) -> Matrix:
        return values[:, self.columns]

    def to_onnx(self, values: "Value") -> "Value":
        return values.apply("Gather", self.columns, axis=1)


@dataclass(frozen=True, eq=False)
class NormaliseBlocks(Step):
    """Subtracts `mean`, then gives each block of columns the same length, and the row `ROW_SQUARED_NORM`."""

    name = "normalise-blocks"
    mean: Matrix
    block_lengths: tuple[int, ...]

    @classmethod
    def fit(cls, values: Matrix, block_lengths: tuple[int, ...] = ()) -> Self:
        """On the mean of `values` (n, length). Without `block_lengths` the whole row is one block."""
        return cls(values.mean(0, dtype=np.float64).astype(np.float32), block_lengths or (values.shape[1],))

    def __call__(self, values: Matrix) -> Matrix:
        out, share = values - self.mean, len(self.block_lengths) / ROW_SQUARED_NORM
        for block in np.split(out, np.cumsum(self.block_lengths)[:-1], axis=1):
            block /= np.maximum(np.sqrt(squared_norms(block) * share), MIN_NORM)[:, None]
        return out

    def to_onnx(self, values: "Value") -> "Value":
        centred, parts, start = values - self.mean, [], 0
        for width, run in groupby(self.block_lengths):  # neighbours of equal width are normalised together
            stop = start + sum(run)
            blocks = onnx_columns(centred, start, stop).apply("Reshape", [0, -1, width])
            parts.append((blocks / onnx_lengths(blocks)).apply("Flatten"))
            start = stop
        return values.graph.add("Concat", *parts, axis=1) * (ROW_SQUARED_NORM / len(self.block_lengths)) ** 0.5


@dataclass(frozen=True)
class NormaliseRows(Step):
    """Divides each row by its "l2", "l1" or "max" norm. After "l2", distances rank as the cosine does."""

    name = "normalise-rows"
    norm: str = "l2"

    def __call__(self, values: Matrix) -> Matrix:
        order = {"l2": 2, "l1": 1, "max": np.inf}[self.norm]
        return values / np.maximum(np.linalg.norm(values, order, axis=1, keepdims=True), MIN_NORM)

    def to_onnx(self, values: "Value") -> "Value":
        return values / values.apply("Abs").apply(f"Reduce{self.norm.capitalize()}", [1]).apply("Max", MIN_NORM)


@dataclass(frozen=True)
class SignedRoot(Step):
    """The square root of each value's size, with its sign. It keeps a few large activations from dominating."""

    name = "signed-root"

    def __call__(self, values: Matrix) -> Matrix:
        return np.copysign(np.sqrt(np.abs(values)), values)

    def to_onnx(self, values: "Value") -> "Value":
        return values.apply("Abs").apply("Sqrt") * values.apply("Sign")


@dataclass(frozen=True)
class Temper(Step):
    """Divides each row by the square root of its length: halfway between Euclidean and cosine distance.

    Under Euclidean distance a short vector lies near everything. The cosine ignores how distinctive an image is.
    """

    name = "temper"

    def __call__(self, values: Matrix) -> Matrix:
        return values / np.sqrt(lengths(values))

    def to_onnx(self, values: "Value") -> "Value":
        return values / onnx_lengths(values).apply("Sqrt")
