"""Deciding whether each query is someone known, someone new, or unsure. See docs/matching.md for the rule."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crossview.data.labels import Rows, is_cross_camera
from crossview.data.names import is_made_up
from crossview.evaluation.distances import row_blocks
from crossview.matching.calibrating import MIN_IDENTITIES, calibrate
from crossview.matching.calibration import Calibration, Floats, check_false_alarm, score_reached_by, share_reaching
from crossview.matching.conditions import alike, kind_name
from crossview.matching.rivals import tail_correction
from crossview.matching.scenes import FEW_INDIVIDUALS
from crossview.matching.scorer import MAX_FITTED, MAX_HELD_OUT, Evidence, Mask, Scorer
from crossview.matching.searching import Individuals, Shortlists
from crossview.matching.separation import Belief, Searches
from crossview.matching.sides import together
from crossview.matching.tracks import Tracks
from crossview.runtime import defaults

#: The share of enrolled individuals who may be called new.
_MISS_RATE = 0.075
#: Where matches score far above strangers, the threshold for `known` rises by up to this much, against look-alikes.
_CAUTION = 2.0
#: That may cost this share of the matches.
_CAUTION_COST = 2.4 * _MISS_RATE
#: A match must be this many times as likely as the next, or the two are a tie.
_CLEAR_LEAD = 3.0
#: `new` needs this share of the gallery's individuals to have a picture of the query's kind.
_MIN_COVERAGE = 1 - _MISS_RATE

#: Fewer queries than this would hardly change the comparison, so it is not fitted again for them.
_MIN_BATCH = 8
#: A distance under this share of the typical one is that of a picture to itself, give or take rounding.
_SAME_PICTURE = 1e-4
_MAX_RIVALS = 5
_UNSEEN = "Nobody matches, but some individuals have no picture from this side."
#: A threshold counts as extrapolated if fewer calibration pairs than this would pass it.
_MIN_MEASURED_PAIRS = 5


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Who one query is."""

    verdict: Literal["known", "new", "unsure"]
    #: None unless known. It is "" if the matching picture has no identity.
    identity: str | None = None
    #: Why, as a sentence for the user.
    reason: str
    #: Likeliest first. If unsure, the identities that it may be. If known, others that would have matched too.
    rivals: tuple[str, ...] = ()
    #: The squared distance of the candidate's nearest picture at which the verdict turns. None without a calibration.
    cutoff: float | None = None
    #: Whether the cut-off lies beyond what was calibrated.
    extrapolated: bool = False
    #: The likeliest identity and the next, whatever the verdict; and the id of the first one's best picture.
    candidate: str = ""
    runner_up: str = ""
    candidate_id: int | None = None
    #: That the query is the `candidate`, or if known, the `identity`. None if nothing is calibrated.
    probability: float | None = None


class _Fitted(NamedTuple):
    scorer: Scorer
    individuals: Individuals
    held_out: Searches
    #: The best scores of some of the gallery's pictures without their own individual, which is what strangers score.
    decoys: Floats


class Judge:
    """Verdicts against a `gallery` of pictures in memory, under a model's `calibration`.

    trusted : (n_gallery,) the pictures that the scorer may learn from. Leave out those that trained the model.
    different : (m, 2) pairs of rows that a person told apart.
    population : how many individuals there are, and how many of them are named, if `gallery` is only a sample.

    >>> enrolled = crossview.read_dataset("unseen/")
    >>> sightings = crossview.Sightings.of(model.embed(enrolled.paths), enrolled.identities, enrolled.cameras)
    >>> queries = crossview.Queries.of(model.embed("unseen/person_0100/cam_1/0.png"), "cam_1")
    >>> (answer,) = crossview.Judge(model.calibration, sightings).decide(queries)
    >>> answer.verdict, answer.identity
    ('known', 'person_0100')
    """

    def __init__(
        self,
        calibration: Calibration | None,
        gallery: Tracks,
        trusted: ArrayLike | None = None,
        *,
        different: ArrayLike = (),
        population: tuple[int, int] | None = None,
        evidence: Sequence[Evidence] = (),
    ) -> None:
        self.gallery, self._evidence = gallery, evidence
        self._trusted = (gallery.identities != "") & np.asarray(True if trusted is None else trusted, bool)
        self._confirmed, people = gallery.decided_by == "person", gallery.individuals
        self._named = self._confirmed & ~np.array([is_made_up(name) for name in gallery.identities.tolist()], bool)
        self._different = people[np.asarray(different, np.intp).reshape(-1, 2)]
        self._sampled = len(set(gallery.identities.tolist()) - {""})
        self.population = population or (int(people.max(initial=-1)) + 1, self._sampled)
        labelled = gallery[gallery.sample(len(gallery), self._trusted & self._confirmed)]
        self._crosses_cameras = len(labelled) > 0 and is_cross_camera(labelled.identities, labelled.cameras)
        self.calibration = calibration
        if (calibration is None or calibration.separation is None) and len(set(labelled.identities)) >= MIN_IDENTITIES:
            own = calibrate([labelled[np.argsort(labelled.individuals, kind="stable")[:MAX_FITTED]]])
            self.calibration = replace(calibration or own, separation=own.separation if self._crosses_cameras else None)

    def _apart(self, individuals: Rows) -> Mask:
        """(len(individuals), n_individuals) the pairs that a person named differently, or told apart."""
        is_named = np.bincount(self.gallery.individuals, self._named) > 0
        apart = is_named[individuals, None] & is_named & (individuals[:, None] != np.arange(len(is_named)))
        for one, other in (self._different.T, self._different.T[::-1]):
            rows, answers = np.nonzero((individuals[:, None] == one) & (one != other))
            apart[rows, other[answers]] = True
        return apart

    def _fit(self, batch: Tracks) -> _Fitted:
        gallery, people = self.gallery, self.gallery.individuals

        def apart(rows: Rows) -> Mask:
            own, is_stored = people[rows.clip(max=len(people) - 1)], rows < len(people)
            # Among many, even the model's own guesses are mostly right about who differs.
            guessed = (own[:, None] != own) & np.outer(*[gallery.identities[rows.clip(max=len(people) - 1)] != ""] * 2)
            known = guessed if self._sampled >= FEW_INDIVIDUALS else self._apart(own)[:, own]
            return known & is_stored & is_stored[:, None]

        named = np.r_[self._named, np.zeros(len(batch), bool)]
        scorer = Scorer.fit(
            Tracks.join(gallery, batch), self.calibration, apart, named, self._evidence, fewest=self._sampled
        )
        found = Individuals(scorer, gallery)
        held_out = scorer.held_out(found.singles, people, found.sets, self._trusted, self._confirmed, self._apart)
        rows = gallery.sample(MAX_HELD_OUT, self._trusted)
        ignored = (people[rows, None] == people) | (gallery.identities == "")
        decoys = found.search(found.singles[rows], ignored).scores if len(rows) else held_out.scores
        return _Fitted(scorer, found, held_out, decoys)

    @cached_property
    def _alone(self) -> _Fitted:
        return self._fit(self.gallery[:0])

    @cached_property
    def _taught_alone(self) -> Belief:
        return self._taught(self._alone)

    @property
    def learnt(self) -> Calibration | None:
        """The calibration as this gallery has corrected it."""
        if self.calibration is None or self.calibration.separation is None or not len(self.gallery):
            return self.calibration
        return replace(self._alone.scorer.normaliser.scene.calibration, separation=self._taught_alone.separation)

    def _taught(self, fitted: _Fitted) -> Belief:
        """An individual's pictures from one camera may be a burst, so they never prove more than was calibrated."""
        calibrated = self.calibration and self.calibration.separation
        return fitted.scorer.belief.updated(fitted.held_out, np.inf if self._crosses_cameras else calibrated or 0)

    def decide(
        self,
        queries: Tracks,
        false_alarm: float = defaults.FALSE_ALARM,
        ignored: ArrayLike | None = None,
        *,
        nearest: Iterable[Tracks] | None = None,
    ) -> list[Verdict]:
        """One verdict per query. The queries teach the scorer too, so a batch is judged better than its parts.

        `ignored` (n_queries, n_gallery) marks pairs that are not compared. If the gallery is only a sample, `nearest`
        gives the pictures to search for each query.
        """
        check_false_alarm(false_alarm)
        if not len(self.gallery) or not len(queries):
            return [Verdict(verdict="new", reason="The gallery is empty.")] * len(queries)
        is_batch = len(queries) >= _MIN_BATCH
        # Tracks from a video show how alike strangers look in their view, however few they are.
        fitted = self._fit(queries) if is_batch or (np.diff(queries.spans) > 0).any() else self._alone
        asked = fitted.scorer.normaliser.singles(queries)
        if nearest is None:
            found = fitted.individuals.search(asked, None if ignored is None else np.asarray(ignored, bool))
        else:
            each = (Individuals(fitted.scorer, table).search(asked[[row]]) for row, table in enumerate(nearest))
            found = Shortlists.join(list(each))
        if self.calibration is None:
            reason = (
                f"The model is not calibrated, and the gallery has under {MIN_IDENTITIES} named individuals "
                "that could calibrate it."
            )
            return [_unsure(found, row, reason) for row in range(len(queries))]
        everyone, named = self.population
        threshold = float(score_reached_by(-math.expm1(math.log1p(-false_alarm) / everyone)))
        named_scores = -np.sort(-np.where(found.identities != "", found.scores, -np.inf), 1)
        offsets, stretch = tail_correction(named_scores, named, fitted.decoys, self._sampled, threshold)
        found = replace(found, scores=(found.scores - offsets) / stretch)
        belief = fitted.scorer.belief
        if self._crosses_cameras or np.isin(queries.cameras, self.gallery.cameras).all():
            belief = self._taught(fitted) if is_batch else self._taught_alone
        searches, belief = Searches.unconfirmed(found.scores, found.sizes, everyone), Belief(belief.log_weights)
        if is_batch:
            rows = queries.sample(MAX_FITTED)
            belief = belief.updated(Searches.unconfirmed(found.scores[rows], found.sizes[rows], everyone))
        scene, sizes = fitted.scorer.normaliser.scene, fitted.individuals.sets.sizes
        is_beyond = scene.is_foreign or bool(share_reaching(threshold) * self.calibration.pairs < _MIN_MEASURED_PAIRS)
        rule = _Rule(scene.calibration, belief, everyone, threshold, sizes, is_beyond)
        facts = zip(
            queries.facts,
            belief.chances(searches),
            self._coverage(queries),
            self._unseen(queries).tolist(),
            strict=True,
        )
        return [rule.verdict(found, row, *own) for row, own in enumerate(facts)]

    def _unseen(self, queries: Tracks) -> Mask:
        """(n_queries,) whether someone has no picture from the query's side."""
        named = together(self.gallery.sides, self.gallery.individuals)[
            self.gallery.individuals[self.gallery.identities != ""]
        ]
        return np.asarray((queries.sides[:, None] & np.unique(named) == 0).any(1))

    def _coverage(self, queries: Tracks) -> Floats:
        """(n_queries,) the share of the individuals who have a picture of each query's kind."""
        order = np.argsort(people := self.gallery.individuals, kind="stable")
        facts, starts = self.gallery.facts[order], np.flatnonzero(np.diff(people[order], prepend=-1))
        blocks = (alike(queries.facts[part, None], facts) for part in row_blocks(len(queries), 4 * len(facts)))
        return np.concatenate([np.logical_or.reduceat(block, starts, 1).mean(1) for block in blocks])


def _names(identities: ArrayLike) -> tuple[str, ...]:
    return tuple(filter(None, np.asarray(identities).tolist()))


def _unsure(found: Shortlists, row: int, reason: str) -> Verdict:
    names, places = _names(found.identities[row]), np.flatnonzero(found.identities[row] != "")
    first, second = (*names, "", "")[:2]
    image = int(found.images[row, places[0]]) if names else None
    return Verdict(
        verdict="unsure",
        reason=reason,
        rivals=names[:_MAX_RIVALS],
        candidate=first,
        runner_up=second,
        candidate_id=image,
    )


def _one_in(share: float) -> str:
    """The rounded reciprocal of a share, such as "200"."""
    return f"{float(f'{1 / np.clip(share, 1e-6, 1):.1g}'):,.0f}"


@dataclass(frozen=True, eq=False)
class _Rule:
    """The thresholds on scores for one search of a `population` whose individuals have about these `sizes`."""

    calibration: Calibration
    belief: Belief
    population: int
    #: The score that the asked share of strangers reach.
    threshold: float
    sizes: Rows
    is_extrapolated: bool

    @cached_property
    def _curve(self) -> tuple[Floats, Floats, Floats]:
        """Rising scores; and the shares of the enrolled who score less with themselves, and with everyone."""
        scores = np.linspace(-self.threshold - _CAUTION, self.threshold + _CAUTION, 80)
        sizes, counts = np.unique(self.sizes, return_counts=True)
        own = self.belief.share_below(scores[:, None], sizes) @ counts / counts.sum()
        return scores, own, own * share_reaching(-scores) ** (self.population - 1)

    @cached_property
    def _known_above(self) -> float:
        scores, own, _ = self._curve
        return max(self.threshold, float(np.interp(_CAUTION_COST, own, scores)))

    @cached_property
    def _new_below(self) -> float:
        scores, _, nobody = self._curve
        return min(self.threshold, float(np.interp(_MISS_RATE, nobody, scores)))

    def verdict(
        self, found: Shortlists, row: int, facts: Floats, chances: Floats, coverage: float, is_unseen: bool
    ) -> Verdict:
        """For one query, from its `facts`, its candidates' `chances`, and the `coverage` of its kind of picture."""
        scores, names, distances = found.scores[row], found.identities[row], found.distances[row]
        if is_unseen and scores[0] == -np.inf:
            return _unsure(found, row, _UNSEEN)
        kinds = [kind for kind in (self.calibration, *self.calibration.other_kinds) if alike(facts, kind.facts)]
        is_rare = coverage * self.population < FEW_INDIVIDUALS and (coverage < _MIN_COVERAGE or not kinds)
        if is_rare:  # pictures of one kind draw together, and these have too few rivals to show by how much
            scores = np.where(found.alike[row], np.minimum(scores, kinds[0].scores(distances) if kinds else 0), scores)
        rounding = _SAME_PICTURE * math.exp(self.calibration.log_median)
        is_itself = distances <= rounding
        is_sure = (scores > self._known_above) & (not self.belief.weak or chances.sum() > 0.5)
        passes = is_itself if is_itself.any() else is_sure
        best = int(np.lexsort((names == "", ~passes))[0])
        turn = float(distances[best] * np.exp(self.calibration.scale * min(scores[best] - self._known_above, 50)))
        answer = replace(
            _unsure(found, row, ""),
            cutoff=max(min(turn, found.nearest[row, 0] - rounding), 0) if scores[best] > -np.inf else 0.0,
            extrapolated=bool(is_rare or self.is_extrapolated),
            probability=1.0 / is_itself.sum() if is_itself.any() else float(chances[best]),
        )
        if passes.any():
            others = passes & (names != "") & (np.arange(len(names)) != best)
            if others.any() and (is_itself.any() or chances[best] < _CLEAR_LEAD * chances[others].max()):
                reason = f"It matches {1 + others.sum()} individuals almost equally well."
                return replace(
                    answer, reason=reason, rivals=_names(names[passes]), cutoff=found.nearest[row, 0] - rounding
                )
            share = -math.expm1(self.population * math.log(share_reaching(-max(scores[best], self.threshold))))
            reach = max(turn, distances[best] + rounding, float(self.calibration.distances(self._known_above)))
            following = found.nearest[row][found.nearest[row] > distances[best] + 2 * rounding].min(initial=np.inf)
            return replace(
                answer,
                verdict="known",
                identity=str(names[best]),
                reason=f"About 1 stranger in {_one_in(share)} would match this well.",
                rivals=_names(names[others]),
                cutoff=float(min(reach, following - rounding)),
            )
        reason = self._why_not_new(found.scores[row, 0], facts, bool(kinds), is_rare, coverage)
        if reason := reason or _UNSEEN * is_unseen:
            is_possible = found.scores[row] >= min(self._new_below, found.scores[row, 0])
            return replace(answer, reason=reason, rivals=_names(names[is_possible])[:_MAX_RIVALS] or answer.rivals)
        share = float(np.interp(scores[0], self._curve[0], self._curve[2]))
        reason = f"Nobody is near: about 1 known individual in {_one_in(share)} would match this poorly."
        return replace(answer, verdict="new", reason=reason, rivals=())

    def _why_not_new(self, score: float, facts: Floats, is_calibrated: bool, is_rare: bool, coverage: float) -> str:
        if not is_calibrated and (is_rare or score < self._new_below):
            return f"There is too little evidence about {kind_name(facts)} pictures in the model and the gallery."
        if self.calibration.separation is None:
            return (
                "Nobody matches, but the model must be calibrated with two pictures of each individual to call it new."
            )
        if self.belief.weak:
            return "The model cannot tell these individuals apart well enough to say."
        if score >= self._new_below:
            return "It is not near enough to rule out a stranger, nor far enough to rule out someone known."
        if coverage < _MIN_COVERAGE:
            return f"Nobody is near, but some individuals have no {kind_name(facts)} picture to compare it with."
        return ""
