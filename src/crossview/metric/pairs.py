"""Cross-view pairs of training images. Sums over them are computed in closed form, without listing the pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.labels import Codes, codes, view_codes
from crossview.evaluation.distances import group_sums
from crossview.runtime.errors import InputError
from crossview.steps.base import Matrix

_BLOCK_ROWS = 512


def _pairs_within(groups: Codes) -> int:
    sizes = np.bincount(groups)
    return int(sizes @ (sizes - 1)) // 2


@dataclass(frozen=True)
class Pairs:
    """All unordered pairs of rows from different views. `identities` and `views` are (n,) codes.

    A view is a camera, or a track or an image where cameras do not tell images apart: see `view_codes`.
    """

    identities: Codes
    views: Codes

    @classmethod
    def of(cls, identities: ArrayLike, cameras: ArrayLike | None = None, tracks: ArrayLike | None = None) -> Self:
        pairs = cls(codes(identities), codes(view_codes(identities, cameras, tracks)))
        if pairs.identities.max(initial=0) == 0:
            raise InputError("Learning needs at least two identities, and there is only one class. Add more.")
        if not pairs.same_count:
            raise InputError("Learning needs an identity with two images or more, and each has one. Add more.")
        return pairs

    def subset(self, rows: NDArray[Any]) -> Self:
        """The pairs among some `rows`, given as numbers or as a mask."""
        return type(self)(codes(self.identities[rows]), codes(self.views[rows]))

    @property
    def same_count(self) -> int:
        """The number of same-identity pairs."""
        return _pairs_within(self.identities) - _pairs_within(codes(self.identities, self.views))

    @property
    def count(self) -> int:
        """The number of all pairs."""
        return _pairs_within(np.zeros_like(self.views)) - _pairs_within(self.views)

    def _scatter(self, rows: Matrix, groups: Codes) -> Matrix:
        """The sum of (x - z)(x - z)' over the cross-view pairs inside each group.

        Over all pairs of a set that sum is n sum(xx') - sum(x) sum(x)'; pairs within one view are subtracted.
        """
        group_views = codes(groups, self.views)
        partners = np.bincount(groups)[groups] - np.bincount(group_views)[group_views]
        weighted = rows * np.sqrt(partners)[:, None].astype(rows.dtype)
        whole, parts = group_sums(rows, groups), group_sums(rows, group_views)
        return weighted.T @ weighted - whole.T @ whole + parts.T @ parts

    def covariances(self, rows: Matrix) -> tuple[Matrix, Matrix]:
        """The covariances (k, k) of same-identity and of different-identity differences between `rows` (n, k)."""
        same = self._scatter(rows, self.identities)
        different = self._scatter(rows, np.zeros_like(self.identities)) - same
        return same / self.same_count, different / max(self.count - self.same_count, 1)

    def mean_squared_distance(self, rows: Matrix) -> float:
        """The mean over all pairs of `rows` (n, k)."""
        rows = rows.astype(np.float64)
        partners = len(rows) - np.bincount(self.views)[self.views]
        total = partners @ (rows**2).sum(1) - (rows.sum(0) ** 2).sum() + (group_sums(rows, self.views) ** 2).sum()
        return float(total / self.count)

    def blocks(self) -> Iterator[tuple[slice, slice]]:
        """Split the (n, n) matrix of pairs into blocks (rows, columns). The rows must be sorted by view.

        Each pair whose column has the later view is in exactly one block. The caller masks a block's other entries.
        """
        start, total = 0, len(self.views)
        while (first := int(np.searchsorted(self.views, self.views[start], side="right"))) < total:
            stop = min(start + _BLOCK_ROWS, first if first - start >= _BLOCK_ROWS // 4 else total - 1)
            yield slice(start, stop), slice(first, total)
            start = stop
