"""Whitening of a backbone's channels, shared by the stripes of each level.

A learner sees one sample of within-identity change per image. Every stripe of a level has the same
channels, so here each image gives a dozen, and the nuisance directions are found from far fewer identities.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from crossview.data.labels import Codes, codes
from crossview.metric.projection import ROW_SQUARED_NORM, TINY_NORM, Matrix

_RIDGE = 3.0  # of the mean eigenvalue: only the strongest nuisance directions are damped
_MAX_IMAGES = 2000


def _levels(vectors: Matrix, widths: Sequence[int]) -> Iterator[Matrix]:
    """Views (n, stripes, width) of rows that hold each level's stripes in turn."""
    stripes = vectors.shape[1] // sum(widths)
    for level in np.split(vectors, stripes * np.cumsum(widths)[:-1], axis=1):
        yield level.reshape(len(vectors), stripes, -1)


@dataclass(frozen=True)
class StripeWhitening:
    matrices: tuple[Matrix, ...]

    @classmethod
    def fit(cls, vectors: Matrix, identities: Codes, widths: Sequence[int]) -> Self:
        # Each image is paired with another of its identity, half of the group away.
        order = np.argsort(people := codes(identities), kind="stable")
        sizes, sorted_people = np.bincount(people), people[order]
        size, first = sizes[sorted_people], (np.cumsum(sizes) - sizes)[sorted_people]
        partners = order[first + (np.arange(len(order)) - first + size // 2) % size]
        kept = slice(None, None, -(-len(order) // _MAX_IMAGES))
        matrices = []
        for level in _levels(vectors, widths):
            changes = (level[order[kept]] - level[partners[kept]]).reshape(-1, level.shape[2])
            values, axes = np.linalg.eigh(changes.T @ changes)
            matrices.append(axes * (values / max(values.mean(), TINY_NORM) + _RIDGE) ** -0.5)
        return cls(tuple(matrices))

    def __call__(self, vectors: Matrix, contrast: float) -> Matrix:
        """Overwrites `vectors`. `contrast` is the share of the stripes' mean to take off, and with it the lighting."""
        widths = [len(matrix) for matrix in self.matrices]
        for level, matrix in zip(_levels(vectors, widths), self.matrices, strict=True):
            stripes = _unit((level.reshape(-1, len(matrix)) @ matrix).reshape(level.shape))
            stripes -= contrast * stripes.mean(1, keepdims=True)
            level[:] = _unit(stripes) * (ROW_SQUARED_NORM / (len(widths) * level.shape[1])) ** 0.5
        return vectors


def _unit(stripes: Matrix) -> Matrix:
    stripes /= np.maximum(np.sqrt(np.einsum("nsw,nsw->ns", stripes, stripes)), TINY_NORM)[..., None]
    return stripes
