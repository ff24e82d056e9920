"""Within-identity whitening of a backbone's channels, with one matrix for all the stripes of a level (a layer).

A learner on whole vectors gets one example of within-identity variation per image. All stripes of a level have the same
channels, so here each image gives about a dozen, and far fewer identities suffice to find the nuisance directions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from crossview.data.labels import Codes, codes
from crossview.runtime.floors import MIN_NORM
from crossview.steps.base import Matrix, Step
from crossview.steps.scaling import ROW_SQUARED_NORM, lengths, onnx_columns, onnx_lengths

if TYPE_CHECKING:
    from crossview.runtime.onnx_graph import Value

_MAX_IMAGES = 2000


def _levels(vectors: Matrix, widths: Sequence[int]) -> Iterator[Matrix]:
    """Split `vectors` (n, length), which hold one level after another, into an (n, stripes, width) view per level."""
    stripes = vectors.shape[1] // sum(widths)
    for level in np.split(vectors, stripes * np.cumsum(widths)[:-1], axis=1):
        yield level.reshape(len(vectors), stripes, -1)


@dataclass(frozen=True, eq=False)
class StripeWhitening(Step):
    """Multiplies each stripe by its level's matrix (width, width), and normalises it again."""

    name = "stripe-whitening"
    matrices: tuple[Matrix, ...]
    stripes: int
    #: The fraction of the image's mean stripe that is subtracted from each stripe. That also removes the lighting.
    contrast: float = 0.0

    @classmethod
    def fit(
        cls, vectors: Matrix, identities: Codes, widths: Sequence[int], contrast: float = 0.0, ridge: float = 3.0
    ) -> Self:
        """`ridge` is a multiple of the mean eigenvalue. A large one damps only the strongest nuisance directions."""
        # Pair each image with another of its identity: the one halfway round that identity's list of images.
        order = np.argsort(people := codes(identities), kind="stable")
        sizes, sorted_people = np.bincount(people), people[order]
        size, first = sizes[sorted_people], (np.cumsum(sizes) - sizes)[sorted_people]
        partners = order[first + (np.arange(len(order)) - first + size // 2) % size]
        kept = slice(None, None, -(-len(order) // _MAX_IMAGES))
        matrices = []
        for level in _levels(vectors, widths):
            changes = (level[order[kept]] - level[partners[kept]]).reshape(-1, level.shape[2])
            values, axes = np.linalg.eigh(changes.T @ changes)
            matrices.append(axes * (values / max(values.mean(), MIN_NORM) + ridge) ** -0.5)
        return cls(tuple(matrices), vectors.shape[1] // sum(widths), contrast)

    @property
    def _block_length(self) -> float:
        """The Euclidean norm of each output stripe."""
        return (ROW_SQUARED_NORM / (len(self.matrices) * self.stripes)) ** 0.5

    def __call__(self, values: Matrix) -> Matrix:
        out, widths = np.empty_like(values, order="C"), [len(matrix) for matrix in self.matrices]
        for level, result, matrix in zip(_levels(values, widths), _levels(out, widths), self.matrices, strict=True):
            stripes = (level.reshape(-1, len(matrix)) @ matrix).reshape(level.shape)
            stripes /= lengths(stripes)
            stripes -= self.contrast * stripes.mean(1, keepdims=True)
            result[:] = stripes / lengths(stripes) * self._block_length
        return out

    def to_onnx(self, values: "Value") -> "Value":
        parts, start = [], 0
        for matrix in self.matrices:
            stop = start + self.stripes * len(matrix)
            stripes = onnx_columns(values, start, stop).apply("Reshape", [0, -1, len(matrix)]) @ matrix
            stripes = stripes / onnx_lengths(stripes)
            stripes = stripes - stripes.apply("ReduceMean", [1]) * float(self.contrast)
            parts.append((stripes / onnx_lengths(stripes)).apply("Flatten"))
            start = stop
        return values.graph.add("Concat", *parts, axis=1) * self._block_length
