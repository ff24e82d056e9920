"""Scoring the embeddings of one trial."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Codes, Rows, codes, is_cross_camera
from crossview.data.pictures.copies import near_copy_codes
from crossview.data.pictures.images import Pixels
from crossview.data.pictures.table import Pictures
from crossview.data.splits import Trial
from crossview.evaluation.distances import Comparison, Distances, pool, scores_to
from crossview.evaluation.retrieval import Rules, score_rows
from crossview.evaluation.scores import NoMatchError, Scores, evaluate
from crossview.features.base import Vectors
from crossview.marks.pool import Leads, Pool, Verifier
from crossview.marks.tuning import UNTUNED, Tuning
from crossview.matching.calibration import Calibration
from crossview.matching.conditions import facts_of
from crossview.matching.tracks import Sightings
from crossview.protocols.open_set import OpenSetScores
from crossview.protocols.strangers import OpenSetTask
from crossview.runtime import defaults
from crossview.runtime.errors import InputError


@dataclass(frozen=True)
class Scoring:
    rerank: bool = False
    by_track: bool = False
    false_alarm: float = defaults.FALSE_ALARM
    #: For a learner that scores pairs, and has no embedding.
    comparison: Comparison | None = None
    tuning: Tuning = UNTUNED


@dataclass(frozen=True)
class Retrieval:
    """One retrieval task. `query` and `gallery` are row numbers of `images` and of `vectors` (n, d)."""

    images: Pictures
    vectors: Vectors
    query: Rows
    gallery: Rows
    rerank: bool
    #: (n,) equal for copies and near-copies, which do not count as each other's matches.
    copies: Codes
    comparison: Comparison | None = None
    tuning: Tuning = UNTUNED

    @cached_property
    def rules(self) -> Rules:
        dataset = self.images.dataset
        # If few identities have two cameras, same-camera matches must count, or most queries would have none.
        cameras = dataset.cameras if is_cross_camera(dataset.identities, dataset.cameras) else None
        return Rules.of(dataset.identities, cameras, dataset.track_codes(), self.copies, dataset.sides)

    @cached_property
    def distances(self) -> Callable[[Rows], Distances]:
        """A function from m query rows to their distances (m, n_gallery), which matching marks shorten."""
        if not len(self.images.marks):
            return self._vector_distances
        places = {row: place for place, row in enumerate(self.gallery.tolist())}

        def shortened(rows: Rows) -> Distances:
            distances = self._vector_distances(rows).astype(float)
            for own, leads in zip(distances, map(self.leads, rows.tolist()), strict=True):
                own[[places[row] for row in leads]] *= self.tuning.shrinkage(list(leads.values()))
            return distances

        return shortened

    @cached_property
    def leads(self) -> Callable[[int], Leads]:
        """A function from a row to the leads of its marks over the gallery's rows, but for pairs that are ignored."""
        marks = self.images.marks
        pool = Pool.of(zip(self.gallery, marks[self.gallery], strict=True), self.tuning)
        verifier = Verifier(pool, marks.__getitem__)

        def of_row(row: int) -> Leads:
            ignored = self.rules.pairs(np.array([row]), self.gallery)[1]
            return verifier.leads([marks[row]], self.gallery[ignored.nonzero()[1]])

        return cache(of_row)

    @cached_property
    def _vector_distances(self) -> Callable[[Rows], Distances]:
        if not self.rerank:
            to_gallery = scores_to(self.vectors[self.gallery], self.comparison)
            return lambda rows: to_gallery(self.vectors[rows])
        from crossview.evaluation.rerank import Reranker

        used = np.union1d(self.query, self.gallery)
        reranked = Reranker(self.vectors[used]).distances_to(np.searchsorted(used, self.gallery))
        return lambda rows: reranked(np.searchsorted(used, rows))

    def scores(self) -> Scores:
        return score_rows(self.distances, self.rules, self.query, self.gallery)

    def identity_scores(self) -> Scores:
        """Multi-shot: the distance between two identities is the mean over their images."""
        means, names = [], []
        for rows in (self.query, self.gallery):
            people, members = np.unique(self.rules.identities[rows], return_inverse=True)
            means.append(np.eye(len(people))[members] / np.bincount(members))
            names.append(people)
        return evaluate((means[0].T @ self.distances(self.query) @ means[1]).astype(np.float32), *names)

    def pooled(self) -> "Retrieval":
        """One query per track, or per identity and camera where tracks are not given."""
        queries = self.images.dataset.subset(self.query)
        if (queries.tracks == "").any() and (
            (queries.cameras == "").any() or len(self.images.dataset.camera_names) < 2
        ):
            raise InputError("Scoring by track needs tracks, or two cameras. Add a track column to the manifest.")
        groups = codes(queries.identities, queries.cameras, queries.tracks)
        first_frames = self.query[np.unique(groups, return_index=True)[1]]
        count = len(self.vectors)
        rows = np.concatenate([np.arange(count), first_frames])
        means, spreads = pool(self.vectors[self.query], groups)
        # An extra coordinate, zero in the gallery, adds each track's variance to its squared distances (see `pool`).
        vectors = np.block([[self.vectors, np.zeros((count, 1), np.float32)], [means, np.sqrt(spreads)[:, None]]])
        return Retrieval(
            self.images.subset(rows),
            vectors,
            np.arange(count, len(vectors)),
            self.gallery,
            self.rerank,
            self.copies[rows],
            tuning=self.tuning,
        )


@dataclass(frozen=True)
class TrialScore:
    """One trial's scores. `queries`, `unmatched` and `gallery` are counts."""

    cmc: NDArray[np.float64]
    mean_ap: float
    queries: int
    unmatched: int
    gallery: int
    open_set: OpenSetScores | None = None
    #: Seconds spent fitting. Feature extraction and steps reused from an earlier method are not counted.
    fit_seconds: float | None = None
    weights: dict[str, float] = field(default_factory=dict)
    #: Whether only matches from another camera counted.
    cross_camera: bool = True
    #: The number of images with a copy or near-copy from the same camera. Such copies did not count as matches.
    near_copies: int = 0


def _score_verdicts(
    retrieval: Retrieval, scoring: Scoring, calibration: Calibration, embed: Callable[[list[Pixels]], Vectors] | None
) -> OpenSetScores | None:
    images, labels = retrieval.images, retrieval.images.dataset
    facts = facts_of(images.images) if images.is_opened else None
    sightings = Sightings.of(retrieval.vectors, labels.identities, labels.cameras, labels.tracks, facts, labels.sides)
    for row in np.union1d(retrieval.query, retrieval.gallery).tolist() if len(images.marks) else ():
        sightings.leads[row] = retrieval.leads(row)
    # A test image is in the train split only where a data set's gallery is its training set.
    trusted = (labels.splits != "train") | (labels.splits[retrieval.query] == "train").any()
    task = OpenSetTask(
        sightings, retrieval.rules, retrieval.query, retrieval.gallery, trusted, calibration, scoring.false_alarm
    )
    if embed is not None and images.is_opened:
        task = task.with_alterations(images.images, embed)
    return task.scores(len(labels) if scoring.by_track else 1, by_condition=embed is not None)


def score_trial(
    images: Pictures,
    trial: Trial,
    vectors: Vectors,
    scoring: Scoring,
    calibration: Calibration | None,
    embed: Callable[[list[Pixels]], Vectors] | None = None,
    marks: NDArray[np.object_] | None = None,
) -> tuple[TrialScore, Retrieval]:
    """Score a trial from the embeddings `vectors` (n_test, d) and any `marks` (n_test,) of the rows `trial.test`.

    A trial has one or more rounds, each a draw of queries and gallery. The first is returned too, for the report.
    With a `calibration`, verdicts are scored on it; and with the model's `embed`, in other conditions as well.
    """
    test = trial.test
    tested, rounds = images.subset(test), []
    tested = tested if marks is None else replace(tested, marks=marks)
    copies = near_copy_codes(tested)
    for query, gallery in trial.rounds:
        if not len(query) or not len(gallery):
            raise NoMatchError("There are no queries or no gallery to score. Each test identity needs two images.")
        rows = np.searchsorted(test, query), np.searchsorted(test, gallery)
        rounds.append(Retrieval(tested, vectors, *rows, scoring.rerank, copies, scoring.comparison, scoring.tuning))
    plain = rounds[0]
    if scoring.by_track:
        rounds = [retrieval.pooled() for retrieval in rounds]
    scores = [retrieval.identity_scores() if trial.multi_shot else retrieval.scores() for retrieval in rounds]
    first, open_set = rounds[0], _score_verdicts(plain, scoring, calibration, embed) if calibration else None
    return TrialScore(
        cmc=np.mean([score.cmc for score in scores], 0),
        mean_ap=float(np.mean([score.mean_ap for score in scores])),
        queries=len(scores[0].first_ranks),
        unmatched=scores[0].unmatched,
        gallery=len(np.unique(first.rules.identities[first.gallery]) if trial.multi_shot else first.gallery),
        open_set=open_set,
        cross_camera=is_cross_camera(tested.dataset.identities, tested.dataset.cameras),
        near_copies=int((np.bincount(copies)[copies] > 1).sum()),
    ), first
