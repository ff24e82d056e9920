"""Linking tracks as they arrive, over one or several cameras, in a fixed amount of memory."""

import itertools
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from crossview.data.labels import Rows
from crossview.evaluation.distances import squared_distances
from crossview.matching.calibration import Calibration, Floats, score_reached_by
from crossview.matching.scorer import MAX_FITTED, Scorer
from crossview.matching.thresholds import CAUTION
from crossview.matching.tracks import Tracks
from crossview.matching.whereabouts import within_view

#: An id that was missing for longer starts a new track, because the tracker may have given it to someone else.
_LOST_SECONDS = 10.0
_TRACKS_PER_INDIVIDUAL = 8  # in each camera
#: A track is compared with the individuals of this many tracks, whose vectors are nearest.
_NEAREST_TRACKS = 16
#: A crowd holds more look-alikes than the scores expect, so thresholds rise by this times the log of its size.
_CROWD_CAUTION = 0.2
#: Among fewer tracks, a scorer misjudges those that it was not fitted on. Among more, it is fitted ever more seldom.
_FEW_TRACKS = 200
_NOBODY = 0

_Key = tuple[Hashable, Hashable]  # a camera, and its tracker's id


class TrackMemory:
    """The latest `capacity` tracks, and the individual that each shows. A track is known by its row."""

    def __init__(self, calibration: Calibration, false_alarm: float, dimensions: int, capacity: int) -> None:
        self.tracks = Tracks.empty(capacity, dimensions)
        #: (capacity,) each track's individual. They are numbered from 1, and no number is used again.
        self.individuals = np.full(capacity, _NOBODY)
        self._calibration, self._false_alarm = calibration, false_alarm
        self._scorer: Scorer | None = None
        self._is_fitted = np.zeros(capacity, bool)
        self._numbers, self._clock = itertools.count(1), 0
        self._rows: dict[_Key, int] = {}
        self._keys: dict[int, _Key] = {}
        self._began, self._seen = np.zeros((2, capacity), np.int64)  # by `_clock`, since cameras' times may disagree
        self._shown = np.zeros(capacity, bool)  # in the camera's latest frame
        #: Which tracks shared a frame. Unlike `Tracks.moments`, this does not grow with the length of the stream.
        self._together = np.zeros((capacity, capacity), bool)

    def knows(self, camera: str, id_: Hashable) -> bool:
        """Whether a track with this id is remembered."""
        return (camera, id_) in self._rows

    def see(self, camera: str, ids: Sequence[Hashable], corners: Floats, seconds: float) -> tuple[Rows, Rows]:
        """Take one frame's distinct `ids` and their `corners` (n, 4). Returns their rows, and those of new tracks."""
        self._clock, view = self._clock + 1, f"camera {camera}"  # in a table, "" would mean unknown
        rows = np.array([self._row(camera, id_, seconds) for id_ in ids], np.intp)
        self._seen[rows[rows >= 0]] = self._clock
        fresh = np.flatnonzero(rows < 0)
        for box in fresh.tolist():
            self._forget(row := int(self._seen.argmin()))
            rows[box], self._rows[camera, ids[box]], self._keys[row] = row, row, (camera, ids[box])
            self.tracks.cameras[row], self._began[row], self._seen[row] = view, self._clock, self._clock
            self.tracks.spans[row, 0], self.tracks.boxes[row, 0] = seconds, corners[box]
        self.tracks.spans[rows, 1], self.tracks.boxes[rows, 1] = seconds, corners
        self._shown[self.tracks.cameras == view] = False
        self._shown[rows] = self._together[np.ix_(rows, rows)] = True
        return rows, rows[fresh]

    def _row(self, camera: str, id_: Hashable, seconds: float) -> int:
        row = self._rows.get((camera, id_), -1)
        is_lost = row >= 0 and not self._shown[row] and abs(seconds - self.tracks.spans[row, 1]) > _LOST_SECONDS
        return -1 if is_lost else row

    def _forget(self, row: int) -> None:
        """Free a track's row."""
        if (key := self._keys.pop(row, None)) and self._rows.get(key) == row:
            del self._rows[key]
        self.tracks.clear(row)
        self._together[row] = self._together[:, row] = self._shown[row] = self._is_fitted[row] = False
        self.individuals[row], self._seen[row] = _NOBODY, 0

    def erase(self, rows: Rows) -> None:
        """Forget these tracks, and what the scorer has learnt from them."""
        self._scorer = None
        for row in rows.tolist():
            self._forget(row)

    def decide(self, rows: Rows, settled: NDArray[np.bool_], changed: bool) -> None:
        """Give the tracks of one frame distinct individuals. `changed` says whether any of them has a new crop.

        A track keeps its individual if it is `settled` (n,), or if it was that individual's first and others followed.
        """
        current = self.individuals[rows]
        if not changed and current.all() and len(set(current.tolist())) == len(rows):
            return
        # A lost track may come back to find that another has taken its individual. The older track keeps it.
        order = np.argsort(self._began[rows], kind="stable")
        holds = np.zeros(len(rows), bool)
        holds[order[np.unique(current[order], return_index=True)[1]]] = True
        holds &= current != _NOBODY
        members = (self.individuals == current[:, None]) & holds[:, None]
        alone, is_first = members.sum(1) == 1, ~(members & (self._began < self._began[rows, None])).any(1)
        undecided = ~(holds & (settled | (is_first & ~alone)))
        chosen = self._assign(rows[undecided], rows)
        for row, individual, is_own in zip(rows[undecided], chosen, alone[undecided], strict=True):
            if individual or not is_own:
                self.individuals[row] = individual or next(self._numbers)
        for row in rows[settled | (current != self.individuals[rows])]:
            self._trim(row)

    def _assign(self, queries: Rows, frame: Rows) -> list[int]:
        """The best distinct individuals for the `queries`, which are among the tracks of `frame`, or `_NOBODY`."""
        chosen = np.full(len(queries), _NOBODY)
        known = np.setdiff1d(np.flatnonzero(self.tracks.quality), frame)
        if not len(known) or not len(queries):
            return chosen.tolist()
        candidates, gains = self._gains(queries, known)
        gains[:, np.isin(candidates, self.individuals[np.setdiff1d(frame, queries)])] = 0
        for query, candidate in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
            if gains[query, candidate]:
                chosen[query] = candidates[candidate]
        return chosen.tolist()

    def _gains(self, queries: Rows, known: Rows) -> tuple[NDArray[np.int64], Floats]:
        """Some individuals (k,) of the `known` tracks, and each query's score over its threshold (n_queries, k)."""
        scorer, everyone = self._fitted(), self.individuals[known]
        distances = squared_distances(self.tracks.vectors[queries], self.tracks.vectors[known])
        candidates = np.unique(everyone[np.argsort(distances, 1)[:, :_NEAREST_TRACKS]])
        members = known[np.isin(everyone, candidates)]
        owners, normaliser = np.searchsorted(candidates, self.individuals[members]), scorer.normaliser
        asked, sets = normaliser.singles(self.tracks[queries]), normaliser.singles(self.tracks[members])
        pairs = np.argwhere(np.ones((len(queries), len(candidates)), bool))
        scores = scorer.scores(asked, normaliser.pooled(sets, owners), pairs).reshape(len(queries), -1)
        gains = scores - self._thresholds(candidates, everyone[np.argsort(-self._seen[known], kind="stable")])
        # A track keeps its individual in a tie, so that names do not flicker.
        gains += CAUTION * (self.individuals[queries, None] == candidates)
        met, member = np.nonzero(self._together[np.ix_(queries, members)])
        gains[met, owners[member]] = gains[self.tracks.counts[queries] == 0] = 0
        return candidates, np.maximum(gains, 0)

    def _thresholds(self, candidates: NDArray[np.int64], latest_first: NDArray[np.int64]) -> Floats:
        """(k,) the scores by which about the share `false_alarm` of newcomers get a wrong link.

        Whoever left last is the likeliest to come back. So the individuals share half of that rate equally, and half
        in inverse proportion to their ranks in `latest_first`, which has the individual of each track.
        """
        individuals, places = np.unique(latest_first, return_index=True)
        ranks = 1 + np.searchsorted(np.sort(places), places[np.searchsorted(individuals, candidates)])
        shares = (1 / len(individuals) + 1 / (ranks * (1 + np.log(len(individuals))))) / 2
        return score_reached_by(self._false_alarm * shares) + _CROWD_CAUTION * np.log(len(individuals))

    def _fitted(self) -> Scorer:
        """The scorer, fitted on the latest tracks."""
        rows = np.flatnonzero(self.tracks.counts)
        rows = rows[np.argsort(-self._seen[rows], kind="stable")[:MAX_FITTED]]
        if self._scorer is None or np.sum(~self._is_fitted[rows]) > (len(rows) / _FEW_TRACKS) ** 3:
            self._is_fitted[rows] = True
            together, unnamed = self._together[np.ix_(rows, rows)] & ~np.eye(len(rows), dtype=bool), rows < 0
            self._scorer = Scorer.fit(
                self.tracks[rows], self._calibration, lambda some: together[np.ix_(some, some)], unnamed, [within_view]
            )
        return self._scorer

    def _trim(self, row: int) -> None:
        """Forget an individual's oldest tracks in this camera, so that a regular does not crowd out everyone else."""
        cameras = self.tracks.cameras
        own = np.flatnonzero((self.individuals == self.individuals[row]) & (cameras == cameras[row]))
        for old in own[np.argsort(-self._seen[own], kind="stable")[_TRACKS_PER_INDIVIDUAL:]]:
            self._forget(old)
