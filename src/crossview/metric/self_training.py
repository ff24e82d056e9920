"""Learning without labels: shrunk whitening on the pairs that it finds for itself."""

from collections.abc import Iterator

import numpy as np

from crossview.data.labels import Codes, Rows, codes, codes_or_apart
from crossview.metric.neighbours import (
    likeliest_pairs,
    match_evidence,
    nearest_neighbours,
    without_camera_means,
)
from crossview.metric.pairs import Pairs
from crossview.metric.shrunk import Changes, Evidence, ShrunkWhitening, group_means, unit_rows
from crossview.metric.span import linear_span
from crossview.runtime.progress import task
from crossview.steps.base import Matrix

#: Round by round, the share of the matches that is learnt from, surest first.
_SHARES = (0.6, 0.7, 0.8, 0.9, 0.95)
_FOLDS = 3
#: Over this range of `match_evidence`, the share of the last matches that is kept rises from none to all.
_EVIDENCE_RANGE = (0.95, 1.35)
#: The same for its lead over the evidence within cameras, which shows what strangers give with these features.
_LEAD_RANGE = (0.08, 0.22)
#: Matching works in this many principal components of longer features. That bounds its time.
_MATCHING_SPAN = 1024


def cross_fitting(pairs: Rows, folds: Codes) -> Iterator[tuple[Rows, Rows]]:
    """For each of the `folds` (n,): its rows, and those of the `pairs` (m, 2) that a fit for them may learn from.

    A row is always judged by a fit that left its own pair out, or wrong pairs would confirm themselves.
    """
    for fold in np.unique(folds):
        yield np.flatnonzero(folds == fold), pairs[folds[pairs[:, 0]] != fold]


class SelfTrainedWhitening(ShrunkWhitening):
    """`ShrunkWhitening` that also learns from unlabelled rows, by matching them with each other.

    Each unlabelled track, or row without one, is matched with its likeliest partner in another camera (in any, if
    there are fewer than two). The surest matches become pairs, the whitening is refitted, and the matching is
    repeated. A pair is always judged by a fit that left it out, or wrong pairs would confirm themselves.
    If the nearest neighbours stand out no more than strangers do, as when nobody appears twice, no pair is made.

    The parameters are those of `ShrunkWhitening`. Cameras are needed only for fitting.

    Attributes
    ----------
    damping_, n_label_pairs_, n_track_pairs_ : as in `ShrunkWhitening`.
    n_matched_pairs_ : how many pairs of tracks or rows its own matching joined.
    groups_ : (n,) equal numbers for the training rows that it took as one individual, to train other learners on.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> people = rng.normal(size=(50, 16))
    >>> X = np.vstack([people, people + 1 + 0.2 * rng.normal(size=(50, 16))])
    >>> crossview.SelfTrainedWhitening().fit(X, cameras=["door"] * 50 + ["hall"] * 50).n_matched_pairs_
    50
    """

    def _groups(self, vectors: Matrix, evidence: Evidence, variance: float) -> Codes:
        groups, unlabelled = evidence.groups, np.flatnonzero(~evidence.labelled)
        # One row stands for each unlabelled track.
        firsts = unlabelled[np.unique(groups[unlabelled], return_index=True)[1]]
        matches = self._match(vectors, evidence, firsts) if len(firsts) > 1 and variance > 0 else np.zeros((0, 2), int)
        self.n_matched_pairs_, self.groups_ = len(matches), _joined(groups, groups[firsts][matches])
        return self.groups_

    def _match(self, vectors: Matrix, evidence: Evidence, firsts: Rows) -> Rows:
        """(pairs, 2) positions in `firsts`."""
        cameras, length = evidence.cameras[firsts], vectors.shape[1]
        if length > _MATCHING_SPAN:
            vectors = linear_span(vectors, _MATCHING_SPAN, self.random_state).coordinates
        points = group_means(vectors, evidence.groups)[evidence.groups[firsts]]
        points = without_camera_means(points, codes(cameras))
        views = codes_or_apart(cameras) if len(set(cameras) - {""}) > 1 else np.arange(len(firsts))
        # What the labels and tracks teach is in every fit. Each of their identities is followed by each match's two.
        given, variance = evidence.pairs(evidence.groups), float(vectors.var(0).sum())

        def whitened(matches: Rows) -> Matrix:
            numbers, sides = np.divmod(np.arange(matches.size), 2)
            pairs = Pairs(np.r_[given.identities, given.identities.max() + 1 + numbers], np.r_[given.views, sides])
            rows = np.concatenate([vectors, points[matches.ravel()]])
            changes = Changes.of(rows, pairs, variance, self.max_span, self.random_state, length)
            return unit_rows(changes.damping(self.ridge)(points))

        matches, rng = np.zeros((0, 2), np.intp), np.random.default_rng(self.random_state)
        rows, units = np.arange(len(points)), whitened(matches)
        neighbours = nearest_neighbours(units, views, rows)
        # This comes before any learning from matches, which favours them a little even if they are wrong.
        lead = match_evidence(neighbours)[0] - match_evidence(nearest_neighbours(units, views, rows, same_view=True))[1]
        with task("Matching unlabelled images", len(_SHARES)) as advance:
            for share in _SHARES:
                matches = likeliest_pairs(neighbours)
                matches = matches[: int(share * len(matches))]
                folds = rng.integers(_FOLDS, size=len(points))
                folds[matches[:, 1]] = folds[matches[:, 0]]
                for rows, others in cross_fitting(matches, folds):
                    found = nearest_neighbours(whitened(others), views, rows)
                    neighbours.rows[rows], neighbours.distances[rows] = found.rows, found.distances
                advance()
        matches, standing_out = likeliest_pairs(neighbours), match_evidence(neighbours)[0]
        trust = max(np.interp(standing_out, _EVIDENCE_RANGE, (0, 1)), np.interp(lead, _LEAD_RANGE, (0, 1)))
        return matches[: int(trust * len(matches))]


def _joined(groups: Codes, matches: Codes) -> Codes:
    """`groups` with the two groups of each match (pairs, 2) made one."""
    renamed = np.arange(groups.max() + 1)
    renamed[matches[:, 1]] = matches[:, 0]
    return codes(renamed[groups])
