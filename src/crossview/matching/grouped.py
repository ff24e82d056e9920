"""Tracks in their present groups: all that the choice of a question looks at."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from crossview.data.labels import Codes, Rows
from crossview.matching.linkage import Floats, Points
from crossview.matching.replies import Replies

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Grouped:
    """The arrays are (n_tracks,). The similarity of the `points` is a likeness, as in `Grouping.likeness`."""

    points: Points
    #: Codes from 0 up.
    groups: Codes
    #: The number of pictures in each track.
    sizes: Codes
    #: Whether a person decided the track's identity, and whether a person chose its name.
    confirmed: Mask
    named: Mask
    #: Whether it has no identity yet. A group holds only such tracks, or none.
    nameless: Mask
    #: (n_tracks, n_moments), as in `Constraints`.
    moments: sparse.csr_array
    replies: Replies

    @cached_property
    def _members(self) -> sparse.csr_array:
        count = len(self.groups)
        return sparse.csr_array((np.ones(count, np.float32), (self.groups, np.arange(count))))

    def members(self, group: int) -> Rows:
        """The tracks of a group, rising."""
        return self._members.indices[slice(*self._members.indptr[group : group + 2])].astype(np.intp)

    @cached_property
    def firsts(self) -> Rows:
        """(n_groups,) the first track of each group."""
        return self._members.indices[self._members.indptr[:-1]].astype(np.intp)

    @cached_property
    def counts(self) -> Codes:
        """(n_groups,) the number of tracks."""
        return np.bincount(self.groups)

    @cached_property
    def pictures(self) -> NDArray[np.float64]:
        """(n_groups,) the number of pictures."""
        return np.bincount(self.groups, self.sizes)

    @cached_property
    def means(self) -> Points:
        """A point for each group."""
        average = sparse.diags_array(1 / self.counts.astype(np.float32)) @ self._members
        return Points(average @ self.points.vectors, self.points.signs, average @ self.points.offsets)

    @cached_property
    def settled(self) -> sparse.csr_array:
        """(n_groups, n_groups) not zero for groups that were told apart, seen at one moment, or skipped."""
        seen, shape = self._members @ self.moments, (len(self.counts),) * 2
        pairs = self.groups[np.concatenate([self.replies.different, self.replies.skipped])]
        replied = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=shape)
        return sparse.csr_array(seen @ seen.T + replied + replied.T)

    def mean_of(self, tracks: Rows) -> Points:
        """One point for these tracks."""
        points = self.points
        return Points(points.vectors[tracks].mean(0)[None], points.signs, points.offsets[tracks].mean(keepdims=True))

    def likeness_to(self, tracks: Rows, others: Rows) -> Floats:
        """(m,) the mean likeness of each of the `tracks` (m,) to the `others`."""
        points, mean = self.points, self.mean_of(others)
        return points.vectors[tracks] @ (mean.vectors[0] * points.signs) + points.offsets[tracks] + mean.offsets

    def typical_first(self, tracks: Rows) -> Rows:
        """The `tracks`, confirmed ones first, and otherwise from the most typical to the least."""
        return tracks[np.lexsort((-self.likeness_to(tracks, tracks), ~self.confirmed[tracks]))]

    def divide(self, tracks: Rows, leaving: int, staying: int) -> Mask:
        """(m,) which of the `tracks` (m,) go with `leaving` if it is not the individual that `staying` is.

        Tracks that replies join are not parted, and what a person filed stays unless it is so joined to `leaving`.
        """
        chains = self.replies.chains[tracks]
        goes = chains == self.replies.chains[leaving]
        free = ~goes & (chains != self.replies.chains[staying]) & ~np.isin(chains, chains[self.confirmed[tracks]])
        if not free.any():
            return goes
        parts = np.unique(chains, return_inverse=True)[1]
        near_leaving = self.likeness_to(tracks, tracks[goes])
        moved = goes | (
            free & (np.bincount(parts, near_leaving - self.likeness_to(tracks, np.array([staying]))) > 0)[parts]
        )
        lead = self.likeness_to(tracks, tracks[moved]) - self.likeness_to(tracks, tracks[~moved])
        return goes | (free & (np.bincount(parts, lead) > 0)[parts])
