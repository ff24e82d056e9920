"""Learning how much marks count, and which changes in them mean nothing. Only what validation confirms is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Codes, codes, scoring_views
from crossview.data.pictures.table import Pictures
from crossview.evaluation.distances import squared_distances
from crossview.evaluation.retrieval import Rules, score_rows
from crossview.evaluation.scores import NoMatchError
from crossview.features.base import Vectors
from crossview.marks.layout import DIMENSIONS, GRID, KEYPOINTS, Marks
from crossview.marks.pool import Pool, Verifier
from crossview.marks.tuning import UNTUNED, Tuning
from crossview.model.encoder import Encoder
from crossview.model.marking import foregrounds, marks_of
from crossview.runtime.progress import log, task
from crossview.training.validation import Fold

Floats = NDArray[np.float64]

#: The most pictures of each fold that take part.
_MAX_PICTURES = 120
#: With fewer validation identities, nothing is learnt.
_MIN_IDENTITIES = 8
_WEIGHTS = (0.0, 1.0, 9.0, 27.0)
#: A change is kept if the identities' mean gain in average precision is this many standard errors.
_CONFIRMED = 2.0
#: The shipped whitening counts as this many verified matches, and as this many descriptors.
_PRIOR_ROWS = 200


@dataclass(frozen=True, eq=False)
class HeldOut:
    """n pictures of a fold's validation identities: their `marks` (n,), and their `vectors` from the fold's model."""

    marks: NDArray[np.object_]
    vectors: Vectors
    rules: Rules

    def leads(self, tuning: Tuning) -> Floats:
        """(n, n)."""
        verifier = Verifier(Pool.of(enumerate(self.marks), tuning), self.marks.__getitem__)
        leads = np.zeros((len(self.marks), len(self.marks)))
        with task("Matching marks", len(leads)) as advance:
            for row, own in enumerate(self.marks):
                found = verifier.leads([own], [row])
                leads[row, list(found)] = list(found.values())
                advance()
        return leads

    def precisions(self, leads: Floats, tuning: Tuning) -> Floats:
        """The mean average precision of each identity that has a match."""
        distances, rows = squared_distances(self.vectors, self.vectors) * tuning.shrinkage(leads), np.arange(len(leads))
        try:
            scores = score_rows(distances.__getitem__, self.rules, rows, rows)
        except NoMatchError:
            return np.empty(0)
        people = codes(self.rules.identities[has_match := scores.first_ranks > 0])
        return np.bincount(people, scores.precisions[has_match]) / np.bincount(people)

    @cached_property
    def scatters(self) -> Floats:
        """For each kind, `_scatter` of the differences of verified matches within identities, and of all marks."""
        from crossview.marks.matching import verified_pairs

        same, ignored = (pairs.toarray() for pairs in self.rules.pairs(*[np.arange(len(self.marks))] * 2))
        found = []
        for kind in (KEYPOINTS, GRID):
            marks, differences = [Marks.read(own, kind) for own in self.marks], []
            for one, other in np.argwhere(np.tril(same & ~ignored)):
                ours, theirs = verified_pairs(marks[one], marks[other], kind).T
                differences.append(marks[one].descriptors[ours] - marks[other].descriptors[theirs])
            found.append([_scatter(differences), _scatter([own.descriptors for own in marks])])
        return np.array(found)


def _scatter(parts: Sequence[Vectors]) -> Floats:
    """(DIMENSIONS, DIMENSIONS) the sum of the rows' outer products."""
    return sum(((rows.T @ rows).astype(float) for rows in parts), np.zeros((DIMENSIONS, DIMENSIONS)))


def discriminant(folds: Sequence[HeldOut]) -> NDArray[np.float32]:
    """Whitens the differences of matching marks, as LDA does, and then half of what is left in all marks."""

    def power(scatter: Floats, exponent: float) -> Floats:
        variances, axes = np.linalg.eigh(scatter)
        return np.asarray(axes * (variances / variances.mean()) ** exponent @ axes.T)

    maps = []
    for within, total in np.sum([fold.scatters for fold in folds], 0) + _PRIOR_ROWS / DIMENSIONS * np.eye(DIMENSIONS):
        whitening = power(within, -0.5)
        maps.append(whitening @ power(whitening @ total @ whitening, -0.25))
    return np.array(maps, np.float32)


def _is_confirmed(gains: Floats) -> bool:
    return bool(gains.mean() > _CONFIRMED * gains.std(ddof=1) / len(gains) ** 0.5)


def tuned(folds: Sequence[HeldOut]) -> Tuning:
    """The weight that ranks the `folds` best, and a discriminant if each gains by one that was learnt on the others."""

    def precisions(leads: list[Floats], tuning: Tuning) -> Floats:
        return np.concatenate([fold.precisions(own, tuning) for fold, own in zip(folds, leads, strict=True)])

    plain = [fold.leads(UNTUNED) for fold in folds]
    if len(usual := precisions(plain, UNTUNED)) < _MIN_IDENTITIES:
        return UNTUNED
    better = [Tuning(weight) for weight in _WEIGHTS if _is_confirmed(precisions(plain, Tuning(weight)) - usual)]
    tuning = max(better, key=lambda one: float(precisions(plain, one).mean()), default=UNTUNED)
    if tuning.weight and len(folds) > 1:
        others = ([other for other in folds if other is not fold] for fold in folds)
        mapped = [fold.leads(Tuning(discriminant=discriminant(own))) for fold, own in zip(folds, others, strict=True)]
        if _is_confirmed(precisions(mapped, tuning) - precisions(plain, tuning)):
            return replace(tuning, discriminant=discriminant(folds))
    return tuning


def tune_marks(
    encoder: Encoder, images: Pictures, folds: Sequence[Fold], embeddings: Sequence[Vectors], copies: Codes
) -> Tuning:
    """From the labelled pictures among the `folds` of `images`. `copies` is equal for near-copies."""

    def held_out(fold: Fold, vectors: Vectors) -> HeldOut:
        some = fold.validation.labelled.sample(_MAX_PICTURES)
        rows, places, _ = np.intersect1d(fold.validation.rows, some.rows, return_indices=True)
        some = some.at(rows)
        rules = Rules.of(some.identities, scoring_views(*some.labels), None, copies[rows], images.dataset.sides[rows])
        bodies = foregrounds(encoder, some.features)[rows]
        return HeldOut(marks_of(images.subset(rows).images, bodies), vectors[places], rules)

    labelled = [pair for pair in zip(folds, embeddings, strict=False) if len(pair[0].validation.labelled)]
    if sum(len(set(fold.validation.labelled.identities)) for fold, _ in labelled) < _MIN_IDENTITIES:
        return UNTUNED
    tuning = tuned([held_out(*pair) for pair in labelled])
    if tuning.weight != UNTUNED.weight:
        log.info(
            "Held-out individuals are found best with marks at %.0f%% of their usual weight.",
            100 * tuning.weight / UNTUNED.weight,
        )
    if tuning.discriminant is not None:
        log.info("It learnt to compare these animals' marks better, as held-out individuals confirm.")
    return tuning
