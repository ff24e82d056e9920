"""Linking one camera's tracks with hindsight: agglomeration that keeps apart tracks seen at one moment."""

import heapq

import numpy as np

from crossview.data.labels import Codes, Rows
from crossview.evaluation.distances import row_blocks
from crossview.matching.link_thresholds import LinkThresholds
from crossview.matching.tracklets import Floats, Separations, Tracklets

_NEIGHBOURS = 32  # each track's candidates, beside those that it continues
_MAX_STRANGERS = 2000  # pairs that are measured


def link_tracks(tracks: Tracklets, together: Rows, thresholds: LinkThresholds) -> Codes:
    """(n_tracks,) the individual of each track, numbered from 0 in order of appearance.

    `together` (n_pairs, 2) lists the pairs of tracks that share a frame. A track without crops stays alone.
    """
    seen = np.flatnonzero(tracks.weights)
    strangers = together[(tracks.weights[together] > 0).all(1)]
    strangers = strangers[:: len(strangers) // _MAX_STRANGERS + 1]
    thresholds = thresholds.in_scene(tracks.pair_separations(*strangers.T), tracks.own_distances(seen))
    groups, (earlier, later) = _Groups(tracks, together, thresholds), _candidate_pairs(tracks, seen).T
    ends = np.sort(tracks.ends[seen, 0])
    left_between = np.searchsorted(ends, tracks.starts[later, 0]) - np.searchsorted(ends, tracks.ends[earlier, 0])
    continues, count = tracks.continues(later, earlier), len(seen)
    # The thresholds depend on the number of individuals. It starts at one per track, and each round lowers it.
    while merges := groups.merge(earlier, later, thresholds.distances(left_between.clip(1, count), count, continues)):
        count -= merges
    order = np.argsort(tracks.starts[:, 0], kind="stable")
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups.of[order].tolist()))}
    return np.array([numbers[group] for group in groups.of.tolist()], np.intp)


def _candidate_pairs(tracks: Tracklets, rows: Rows) -> Rows:
    """(n_pairs, 2) each of `rows` with its nearest others. The track that begins first comes first."""
    pairs = [np.empty((0, 2), np.intp)]
    for part in row_blocks(len(rows), 8 * len(rows)):  # `continues` needs several values a pair
        distances = tracks.separations(rows[part], rows).average
        distances[tracks.continues(rows[part, None], rows)] = 0
        nearest = np.argpartition(distances, min(_NEIGHBOURS, len(rows) - 1))[:, : _NEIGHBOURS + 1]
        pairs.append(np.column_stack([rows[part].repeat(nearest.shape[1]), rows[nearest.ravel()]]))
    found = np.unique(np.sort(np.concatenate(pairs)), axis=0)
    found = found[found[:, 0] != found[:, 1]]
    return np.take_along_axis(found, np.argsort(tracks.starts[found, 0], kind="stable"), 1)


class _Groups:
    """Tracks merged so far. A group goes by one of its tracks' rows, and pools all of their crops."""

    def __init__(self, tracks: Tracklets, together: Rows, thresholds: LinkThresholds) -> None:
        self.of, self._thresholds = np.arange(len(tracks)), thresholds
        self._means, self._variances = tracks.means.copy(), tracks.variances.copy()
        self._weights = tracks.weights.copy()
        self._strangers = [set[int]() for _ in self.of]
        for first, second in together.tolist():
            self._strangers[first].add(second)
            self._strangers[second].add(first)

    def merge(self, first: Rows, second: Rows, thresholds: Floats) -> int:
        """Merge the groups of those pairs of tracks that pass their thresholds, the surest first. Returns how many."""
        pairs = zip(first.tolist(), second.tolist(), thresholds.tolist(), strict=True)
        queue = [(cost, *pair) for pair in pairs if (cost := self._cost(*pair)) <= 1]
        heapq.heapify(queue)
        merges = 0
        while queue:
            queued, one, other, threshold = heapq.heappop(queue)
            if (cost := self._cost(one, other, threshold)) <= queued:
                self._join(int(self.of[one]), int(self.of[other]))
                merges += 1
            elif cost <= 1:  # a group has grown since
                heapq.heappush(queue, (cost, one, other, threshold))
        return merges

    def _cost(self, first: int, second: int, threshold: float) -> float:
        one, other = self.of[first], self.of[second]
        if one == other or other in self._strangers[one]:
            return np.inf
        offset = self._means[one] - self._means[other]
        pair = Separations(offset @ offset, self._variances[one] + self._variances[other])
        return float(self._thresholds.costs(pair, threshold, same_camera=True))

    def _join(self, kept: int, gone: int) -> None:
        self._weights[kept] += self._weights[gone]
        share, offset = self._weights[gone] / self._weights[kept], self._means[gone] - self._means[kept]
        self._means[kept] += share * offset
        self._variances[kept] += share * (self._variances[gone] - self._variances[kept] + (1 - share) * offset @ offset)
        self._strangers[kept] |= self._strangers[gone]
        for stranger in self._strangers[gone]:
            self._strangers[stranger].add(kept)
        self.of[self.of == gone] = kept
