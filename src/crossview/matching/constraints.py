"""What is certain before any picture is compared: which tracks show one individual, and which cannot."""

from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from crossview.data.labels import Codes, Rows, codes
from crossview.matching.tracks import Tracks
from crossview.runtime.errors import InputError

NO_PAIRS = np.empty((0, 2), np.intp)


def connected(count: int, pairs: Rows) -> Codes:
    """(count,) codes from 0 up, equal where a chain of `pairs` (m, 2) connects two of the numbers below `count`."""
    graph = sparse.coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


@dataclass(frozen=True)
class Constraints:
    """Tracks with equal `joined` (n,) are one individual. Those with two `identities` or a common moment are not.

    The moments are those of `Tracks`, and one more for each pair that someone told apart.
    """

    joined: Codes
    identities: Codes  # (n,), -1 for none
    moments: sparse.csr_array  # (n, n_moments)

    @classmethod
    def of(cls, tracks: Tracks, must_link: Rows = NO_PAIRS, cannot_link: Rows = NO_PAIRS) -> Self:
        """The links are (m, 2) pairs of tracks. Only the identities that a person decided count."""
        count, identities = len(tracks), codes(tracks.identities)
        named = np.flatnonzero(tracks.decided_by == "person")
        named = named[np.argsort(identities[named], kind="stable")]
        same_name = np.stack([named[:-1], named[1:]], 1)[np.diff(identities[named]) == 0]
        joined = connected(count, np.concatenate([must_link, same_name]))
        names = np.full(count, -1)
        names[joined[named]] = identities[named]
        if len(clashes := named[names[joined[named]] != identities[named]]):
            row = tracks.images[clashes[0]][0]
            raise InputError(f"must_link joins row {row} to another identity. Drop a link, or change a name.")
        owners = np.repeat(np.arange(count), list(map(len, tracks.moments)))
        seen = _incidence(count, owners, np.fromiter(chain.from_iterable(tracks.moments), np.intp))
        told_apart = _incidence(count, cannot_link.ravel(), np.arange(cannot_link.size) // 2)
        return cls(joined, names[joined], sparse.hstack([seen, told_apart], "csr"))

    def of_groups(self, groups: Codes) -> Self:
        """The same for whole `groups` (n,), which must obey these constraints."""
        identities = np.full(groups.max() + 1, -1)
        np.maximum.at(identities, groups, self.identities)
        members = _incidence(len(identities), groups, np.arange(len(groups)))
        return type(self)(np.arange(len(identities)), identities, members @ self.moments)

    def subset(self, rows: Rows) -> Self:
        """The constraints among some of the tracks."""
        return type(self)(codes(self.joined[rows]), self.identities[rows], self.moments[rows])

    def pairs_together(self) -> Rows:
        """(m, 2) the pairs of tracks that share a moment."""
        return np.column_stack(sparse.triu(self.moments @ self.moments.T, 1).nonzero()).astype(np.intp)

    def apart(self, rows: Rows) -> NDArray[np.bool_]:
        """(m, n) whether each of the tracks `rows` (m,) and each track are known to be two individuals."""
        apart, named = (self.moments[rows] @ self.moments.T).toarray(), self.identities >= 0
        apart[named[rows]] |= named
        some = apart.any(1)  # often there are none
        apart[some] &= self.joined[rows[some], None] != self.joined
        return np.asarray(apart)

    def strangers_among(self, rows: Rows) -> NDArray[np.bool_]:
        """(m, m) the same among the tracks `rows` (m,), with all that is joined to them."""
        known, own = self.of_groups(self.joined), self.joined[rows]
        distinct, places = np.unique(own, return_inverse=True)
        return known.subset(distinct).apart(places)[:, places]

    def are_apart(self, pairs: Rows) -> NDArray[np.bool_]:
        """(m,) the same for `pairs` (m, 2) of tracks."""
        first, second = pairs.T
        met = self.moments[first].multiply(self.moments[second]).sum(1) > 0
        return (met | (self.identities[pairs] >= 0).all(1)) & (self.joined[first] != self.joined[second])


class Merging:
    """Tracks that are being merged under `constraints`. Each starts alone, and a group goes by one member's row."""

    def __init__(self, constraints: Constraints) -> None:
        #: (n,) the group of each track.
        self.owners = np.arange(len(constraints.joined))
        self.identities, moments = constraints.identities.copy(), constraints.moments.indices.tolist()
        self._members = [[track] for track in range(len(self.owners))]
        self._moments = [set(moments[start:end]) for start, end in pairwise(constraints.moments.indptr.tolist())]

    def allows(self, one: int, other: int) -> bool:
        """Whether two groups may merge."""
        are_named = self.identities[one] >= 0 and self.identities[other] >= 0
        return one != other and not are_named and self._moments[one].isdisjoint(self._moments[other])

    def join(self, kept: int, gone: int) -> None:
        """Merge the group `gone` into the group `kept`."""
        self.identities[kept] = max(self.identities[kept], self.identities[gone])
        self._moments[kept] |= self._moments[gone]
        self.owners[self._members[gone]] = kept
        self._members[kept] += self._members[gone]


def _incidence(count: int, rows: Rows, columns: Codes) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(count, columns.max(initial=0) + 1))
