"""For each group, the other groups that could be the same individual, and how likely each is."""

from dataclasses import dataclass

import numpy as np

from crossview.data.labels import Rows
from crossview.matching.calibration import Floats
from crossview.matching.doubts import Cuts
from crossview.matching.grouped import TRUST, Grouped
from crossview.matching.scorer import SHORTLIST, Mask

#: The multiplications that are spent on finding neighbours at a time.
_SCAN_PRODUCTS = 4 * 10**8


@dataclass(frozen=True, eq=False)
class Partners:
    """Arrays (n_groups, SHORTLIST), likeliest first."""

    groups: Rows
    #: That the partner is the rest of the group's individual. It is 0 where the partners have run out.
    chances: Floats
    #: (n_groups,) that some group beyond these is.
    unlisted: Floats
    #: The share of the groups whose partners have been looked for.
    scanned: float


class Neighbourhood:
    """Each group's nearest groups, and its `cuts`. They are kept between questions, but for groups that change."""

    def __init__(self, track_count: int) -> None:
        #: In the row of a group's first track: a track of each neighbour, or -1; and what the group then was.
        self._nearest, self._found_for = np.full((track_count, SHORTLIST), -1), np.zeros(track_count)
        self.cuts: Cuts = {}
        self._marks = 1 + np.random.default_rng(0).random(track_count)

    def scan(self, state: Grouped, whole: bool = False) -> Partners:
        """Do a bounded amount of searching, or the `whole` of it."""
        count, firsts = len(state.counts), state.firsts
        signatures = np.bincount(state.groups, self._marks) + np.pi * np.diff(state.settled.indptr)
        most = count if whole else max(_SCAN_PRODUCTS // state.sets.looks.size, 1)
        stale = np.flatnonzero((self._found_for[firsts] != signatures) | (count <= most))
        rows = stale[np.lexsort((-state.pictures[stale], ~state.nameless[firsts[stale]]))[:most]]

        def excluded(some: Rows) -> Mask:
            return np.asarray(state.settled[rows[some]].toarray() > 0) | (rows[some, None] == np.arange(count))

        if len(rows):
            columns, scores = state.scorer.nearest(state.sets[rows], state.sets, excluded)
            self._nearest[firsts[rows]] = np.where(scores > -np.inf, firsts[columns], -1)
            self._found_for[firsts[rows]] = signatures[rows]
        return self._partners(state, 1 - (len(stale) - len(rows)) / count)

    def _partners(self, state: Grouped, scanned: float) -> Partners:
        nearest, counts, own = self._nearest[state.firsts], state.counts, np.arange(len(state.counts))[:, None]
        groups = np.sort(np.where(nearest < 0, own, state.groups[nearest]), 1)
        is_open = (groups != own) & (np.diff(groups, prepend=-1) > 0) & (state.settled[own, groups].toarray() == 0)
        scores = np.full(groups.shape, -np.inf)
        scores[is_open] = state.scorer.scores(state.sets, state.sets, np.c_[is_open.nonzero()[0], groups[is_open]])
        doubt = np.exp(-TRUST * (state.given[:, None] & state.given[groups]))
        odds = doubt * state.odds(scores, state.sets, state.sets, own, groups)
        unlisted = doubt.mean(1) * state.unlisted_odds(scores.min(1), counts)
        total, order = 1 + odds.sum(1) + unlisted, (own, np.argsort(-odds, 1, kind="stable"))
        return Partners(groups[order], odds[order] / total[:, None], unlisted / total, scanned)
