"""The cross-view pairs of a training set as dense batches, for losses that are sums over pairs or triplets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Rows, codes
from crossview.metric.pairs import Pairs
from crossview.steps.base import Matrix

#: Up to this many images, every pair is used. More are split into batches, so that the cost stays linear.
_BATCH_ROWS = 1000
#: An identity with more images is spread over several batches, so that each batch holds many identities.
_RUN_ROWS = 32

#: Elementwise, from an array to its losses and their derivatives.
Penalty = Callable[[Matrix], tuple[Matrix, Matrix]]


def softplus(values: Matrix) -> tuple[Matrix, Matrix]:
    """log(1 + exp(x)), and its derivative."""
    small = np.exp(np.maximum(-np.abs(values), -40))  # the floor avoids denormal numbers, which are slow
    return np.maximum(values, 0) + np.log1p(small), np.where(values > 0, 1, small) / (1 + small)


def hinge(values: Matrix) -> tuple[Matrix, Matrix]:
    """max(0, 1 + x), and its derivative."""
    return np.maximum(1 + values, 0), (values > -1).astype(values.dtype)


@dataclass(frozen=True)
class PairBatch:
    """Some training vectors `rows` (b, k), and symmetric masks (b, b) of their cross-view pairs."""

    rows: Matrix
    same: NDArray[np.bool_]
    different: NDArray[np.bool_]


def batch_members(pairs: Pairs, size: int, rng: np.random.Generator) -> list[Rows]:
    """Deal the row numbers into random batches of about `size`, keeping an identity's images together."""
    count = -(-len(pairs.identities) // size)
    shuffled = rng.permutation(len(pairs.identities))
    order = shuffled[np.argsort(pairs.identities[shuffled], kind="stable")]
    people = pairs.identities[order]
    runs = codes(people, (np.arange(len(order)) - np.searchsorted(people, people)) // _RUN_ROWS)
    batch_of = (rng.permutation(runs.max() + 1) % count)[runs]
    return [np.sort(order[batch_of == batch]) for batch in np.unique(batch_of)]


def pair_batches(rows: Matrix, pairs: Pairs, seed: int | None = 0) -> list[PairBatch]:
    """The batches of `rows` (n, k). Only pairs within a batch count."""
    batches = []
    for members in batch_members(pairs, _BATCH_ROWS, np.random.default_rng(seed)):
        same, same_view = (labels[members, None] == labels[members] for labels in (pairs.identities, pairs.views))
        batches.append(PairBatch(rows[members], same & ~same_view, ~same & ~same_view))
    return batches


def signed_weights(batches: Sequence[PairBatch], negative_weight: float = 1.0) -> list[Matrix]:
    """Per batch, (b, b) weights that sum to 1 over same-identity pairs, and to -`negative_weight` over others."""
    same = max(sum(int(batch.same.sum()) for batch in batches), 1)
    different = max(sum(int(batch.different.sum()) for batch in batches), 1)
    return [
        (batch.same / same - batch.different * (negative_weight / different)).astype(batch.rows.dtype)
        for batch in batches
    ]


def same_count(batches: Sequence[PairBatch]) -> int:
    """The number of unordered same-identity pairs."""
    return sum(int(batch.same.sum()) for batch in batches) // 2


def pair_loss(values: Matrix, weights: Matrix, penalty: Penalty) -> tuple[float, Matrix]:
    """The sum of |w| penalty(sign(w) x) over `values` x and `weights` w, both (b, b), and its gradient in x."""
    losses, slopes = penalty(np.sign(weights) * values)
    return float((np.abs(weights) * losses).sum()), weights * slopes


@dataclass(frozen=True)
class Triplets:
    """A batch's triplets: an anchor, one of its chosen matches, and any cross-view image of another identity."""

    #: Each entry is (anchors, their matches), with no anchor twice.
    matches: list[tuple[Rows, Rows]]
    different: NDArray[np.bool_]

    @classmethod
    def of(cls, batch: PairBatch, costs: Matrix, per_anchor: int) -> Self:
        """Choose up to `per_anchor` matches for each image: those with the lowest `costs` (b, b)."""
        order, available = np.argsort(np.where(batch.same, costs, np.inf), axis=1), batch.same.sum(1)
        anchors = (np.flatnonzero(available > rank) for rank in range(min(per_anchor, available.max())))
        return cls([(rows, order[rows, rank]) for rank, rows in enumerate(anchors)], batch.different)

    @property
    def count(self) -> int:
        return sum(int(self.different[anchors].sum()) for anchors, _ in self.matches)

    def loss(self, distances: Matrix, penalty: Penalty) -> tuple[float, Matrix]:
        """The sum of penalty(distance to the match - distance to the other), and its gradient in `distances` (b, b)."""
        total, gradient = 0.0, np.zeros_like(distances)
        for anchors, matches in self.matches:
            losses, slopes = penalty(distances[anchors, matches, None] - distances[anchors])
            counted = self.different[anchors]
            slopes *= counted
            total += float((losses * counted).sum())
            gradient[anchors] -= slopes
            gradient[anchors, matches] += slopes.sum(1)
        return total, gradient


def random_triplets(batches: Sequence[PairBatch], per_anchor: int, seed: int | None) -> list[Triplets]:
    """Each batch's triplets, with up to `per_anchor` random matches for each image."""
    rng = np.random.default_rng(seed)
    return [Triplets.of(batch, rng.random(batch.same.shape), per_anchor) for batch in batches]
