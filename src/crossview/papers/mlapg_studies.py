"""The poster's experiments on MLAPG itself: its iterations, its dimensions, and its PSD constraint."""

from collections.abc import Callable

import numpy as np

from crossview.evaluation.distances import Distances
from crossview.metric.mlapg import MLAPG
from crossview.metric.proximal import LogisticObjective, minimise
from crossview.metric.quadratic import KISSME
from crossview.metric.span import linear_span
from crossview.papers.measurements import Measurement
from crossview.papers.sets import Split
from crossview.steps.base import Matrix

DIMENSIONS = (5, 10, 20, 30, 50, 75, 100, 150, 200, 250, 300)


def _principal_components(split: Split) -> tuple[Matrix, Matrix]:
    """Both sides' LOMO in all principal components of the training side, where the learners work anyway."""
    lomo = split.fit("lomo+euclidean")
    train, test = (split.embed(lomo, rows) for rows in split.rows)
    span = linear_span(train, len(train))
    return span.coordinates, span.projection(np.eye(span.coordinates.shape[1]))(test)


def by_iteration(split: Split, step_rule: str) -> Measurement:
    """The exact solver's loss and rank after each iteration."""
    (train, test), pairs = _principal_components(split), split.pairs[0]
    learner = MLAPG(solver="exact", step_rule=step_rule).fit(train, pairs.identities, pairs.views)
    losses, ranks = learner.loss_history_.tolist(), learner.rank_history_.tolist()
    scored = split.score(learner.transform(test)).with_scores(iterations=len(losses), loss=losses[-1], rank=ranks[-1])
    return scored.with_curves({"loss": list(enumerate(losses, 1)), "rank": list(enumerate(ranks, 1))})


def _by_dimension(split: Split, embed: Callable[[int], Matrix]) -> Measurement:
    curve: list[tuple[float, float]] = [(count, split.score(embed(count)).rank1) for count in DIMENSIONS]
    return Measurement({f"{count} dimensions": rank1 for count, rank1 in curve}, {"dimensions": curve})


def by_leading_directions(split: Split, method: str) -> Measurement:
    """Rank-1 in the first columns of one fit's projection."""
    vectors = split.embed(split.fit(method), split.trial.test)
    return _by_dimension(split, lambda count: vectors[:, :count])


def kissme_by_components(split: Split) -> Measurement:
    """Rank-1 after a PCA of each size."""
    (train, test), pairs = _principal_components(split), split.pairs[0]
    return _by_dimension(
        split, lambda count: KISSME(max_span=count).fit(train, pairs.identities, pairs.views).transform(test)
    )


def without_psd(split: Split) -> Measurement:
    """The same loss over all symmetric M. An indefinite M has no projection, so it scores the pairs itself."""
    (train, test), defaults = _principal_components(split), MLAPG()
    solution = minimise(LogisticObjective(train, split.pairs[0]), True, defaults.max_iter, defaults.tol, psd=False)
    metric = solution.metric.cpu().numpy()

    def distances(queries: Matrix, gallery: Matrix) -> Distances:
        own = [(side @ metric * side).sum(1) for side in (queries, gallery)]
        return np.asarray(own[0][:, None] + own[1] - 2 * queries @ metric @ gallery.T, np.float32)

    return split.score(test, distances)
