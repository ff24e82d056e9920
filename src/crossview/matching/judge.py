"""Learning what scores mean from a gallery and a batch of queries, so that `verdicts` can decide on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from crossview.data.labels import Rows, has_several, is_cross_camera
from crossview.data.names import is_made_up
from crossview.evaluation.distances import row_blocks
from crossview.matching.calibrating import MIN_IDENTITIES, calibrate
from crossview.matching.calibration import Calibration, Floats, check_false_alarm
from crossview.matching.conditions import alike, common_kinds
from crossview.matching.rivals import Decoys
from crossview.matching.scenes import FEW_INDIVIDUALS
from crossview.matching.scorer import MAX_FITTED, MAX_HELD_OUT, Evidence, Mask, Scorer
from crossview.matching.searching import Individuals, Shortlists
from crossview.matching.separation import Belief, Searches
from crossview.matching.sides import Shown, together
from crossview.matching.thresholds import Thresholds
from crossview.matching.tracks import Tracks
from crossview.matching.verdicts import Policy, Verdict, uncalibrated
from crossview.runtime import defaults


@dataclass(frozen=True)
class _Fitted:
    """A scorer, the gallery under it, and what the gallery's own pictures show of matches and of strangers."""

    scorer: Scorer
    individuals: Individuals
    taught: Belief
    decoys: Decoys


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
        self.gallery, self._evidence, people = gallery, evidence, gallery.individuals
        self._trusted = (gallery.identities != "") & np.asarray(True if trusted is None else trusted, bool)
        self._confirmed = gallery.decided_by == "person"
        self._named = self._confirmed & ~np.array([is_made_up(name) for name in gallery.identities.tolist()], bool)
        self._different = people[np.asarray(different, np.intp).reshape(-1, 2)]
        self._identities = len(set(gallery.identities.tolist()) - {""})
        self._cameras = set(gallery.cameras.tolist())
        self.population = population or (int(people.max(initial=-1)) + 1, self._identities)
        labelled = gallery[gallery.sample(len(gallery), self._trusted & self._confirmed)]
        self._crosses_cameras = len(labelled) > 0 and is_cross_camera(labelled.identities, labelled.cameras)
        self.calibration = calibration
        if (calibration is None or calibration.separation is None) and len(set(labelled.identities)) >= MIN_IDENTITIES:
            own = calibrate([labelled[np.argsort(labelled.individuals, kind="stable")[:MAX_FITTED]]])
            self.calibration = replace(calibration or own, separation=own.separation if self._crosses_cameras else None)

    @property
    def learnt(self) -> Calibration | None:
        """The calibration as this gallery has corrected it."""
        if self.calibration is None or self.calibration.separation is None or not len(self.gallery):
            return self.calibration
        return replace(self._alone.scorer.normaliser.scene.calibration, separation=self._alone.taught.separation)

    def decide(
        self,
        queries: Tracks,
        false_alarm: float = defaults.FALSE_ALARM,
        ignored: ArrayLike | None = None,
        *,
        nearest: Iterable[tuple[Rows, Tracks]] | None = None,
        to_file: bool = False,
    ) -> list[Verdict]:
        """One verdict per query. The queries teach the scorer too, so a batch is judged better than its parts.

        ignored : (n_queries, n_gallery) the pairs that are not compared.
        nearest : if the gallery is only a sample, some rows of the queries at a time, with the pictures to search.
        to_file : whether the queries will be filed as judged. A match then needs a name, and not to rest on guesses.
        """
        check_false_alarm(false_alarm)
        if not len(self.gallery) or not len(queries):
            return [Verdict(verdict="new", reason="The gallery is empty.")] * len(queries)
        fitted = self._fit(queries) if self._changes_comparison(queries) else self._alone
        asked = fitted.scorer.normaliser.singles(queries)
        if nearest is None:
            found = fitted.individuals.search(asked, None if ignored is None else np.asarray(ignored, bool))
        else:
            found = Shortlists.join(
                [(rows, Individuals(fitted.scorer, table).search(asked[rows])) for rows, table in nearest]
            )
        if self.calibration is None:
            return uncalibrated(found)
        found, belief, chances = self._learn_from_batch(fitted, queries, found)
        sizes, scene = fitted.individuals.sets.sizes, fitted.scorer.normaliser.scene
        thresholds = Thresholds.of(belief, self.population[0], sizes, false_alarm, fitted.decoys.margin(false_alarm))
        coverage, is_unseen = self._coverage(queries), (queries.sides[:, None] & self._sides == 0).any(1)
        return Policy(scene, thresholds, queries, found, chances, coverage, is_unseen, to_file).verdicts()

    def _changes_comparison(self, batch: Tracks) -> bool:
        """Whether to fit again. Tracks from a video show how alike strangers look, however few they are."""
        if len(batch) < MIN_IDENTITIES and not (np.diff(batch.spans) > 0).any():
            return False
        has_new_kind = not alike(common_kinds(batch.facts)[0], self._kinds).any()
        has_new_camera = bool(set(batch.cameras.tolist()) - self._cameras - {""})
        return len(self.gallery) < MAX_FITTED or has_new_kind or has_new_camera

    @cached_property
    def _alone(self) -> _Fitted:
        return self._fit(self.gallery[:0])

    def _fit(self, batch: Tracks) -> _Fitted:
        gallery, people, named = self.gallery, self.gallery.individuals, np.r_[self._named, np.zeros(len(batch), bool)]
        both = Tracks.join(gallery, batch) if len(batch) else gallery
        scorer = Scorer.fit(both, self.calibration, self._strangers, named, self._evidence, fewest=self._identities)
        found = Individuals(scorer, gallery)
        # An individual's pictures from one camera may be a burst. They are left out if others have two cameras, and
        # otherwise never prove more than was calibrated.
        usable, at_most = self._trusted, (self.calibration and self.calibration.separation) or 0
        if self._crosses_cameras:
            usable, at_most = usable & has_several(people, gallery.cameras)[people], np.inf
        held_out = scorer.held_out(found.singles, people, found.sets, usable, self._confirmed, self._apart)
        decoys = Decoys.of(found.among_others(gallery.sample(MAX_HELD_OUT, self._trusted)), self._identities - 1)
        if scorer.normaliser.trust and not len(batch):
            # Whitening parts the pictures that it was fitted on more than it will part the queries from them.
            decoys = replace(decoys, level=max(decoys.level, 0), scale=max(decoys.scale, 1))
        return _Fitted(scorer, found, Belief(scorer.belief.updated(held_out, at_most).log_weights), decoys)

    def _apart(self, individuals: Rows) -> Mask:
        """(len(individuals), n_individuals) the pairs that a person named differently, or told apart."""
        is_named = np.bincount(self.gallery.individuals, self._named) > 0
        apart = is_named[individuals, None] & is_named & (individuals[:, None] != np.arange(len(is_named)))
        for one, other in (self._different.T, self._different.T[::-1]):
            rows, answers = np.nonzero((individuals[:, None] == one) & (one != other))
            apart[rows, other[answers]] = True
        return apart

    def _strangers(self, rows: Rows) -> Mask:
        """(m, m) the pairs of strangers among m rows of the gallery and the batch after it."""
        stored = rows.clip(max=len(self.gallery) - 1)
        own, is_known = self.gallery.individuals[stored], (rows == stored) & (self.gallery.identities[stored] != "")
        if self._identities < FEW_INDIVIDUALS:
            return self._apart(own)[:, own] & np.outer(rows == stored, rows == stored)
        # Among many, even the model's own guesses are mostly right about who differs.
        return (own[:, None] != own) & np.outer(is_known, is_known)

    def _learn_from_batch(
        self, fitted: _Fitted, queries: Tracks, found: Shortlists
    ) -> tuple[Shortlists, Belief, Floats]:
        """The corrected scores, the belief after them, and each candidate's chance (n, k) of being the query.

        What the rivals show depends on which queries have a match, and the reverse. So the two alternate, as in EM.
        """
        (everyone, named), is_batch = self.population, len(queries) >= MIN_IDENTITIES
        applies = self._crosses_cameras or self._cameras.issuperset(queries.cameras.tolist())
        belief = prior = fitted.taught if applies else fitted.scorer.belief
        rivals = -np.sort(-np.where(found.identities != "", found.scores, -np.inf), 1)
        chances = belief.chances(Searches.unconfirmed(found.scores, found.sizes, everyone))
        at_most = prior.separation if prior.weak and fitted.scorer.has_rare_marks(queries) else np.inf
        for _ in range(2 if is_batch else 1):
            is_match = (chances * (found.identities != "")).max(1)
            scores = fitted.decoys.corrected(found.scores, rivals, is_match, named)
            if is_batch:
                rows = queries.sample(MAX_FITTED)
                belief = prior.updated(Searches.unconfirmed(scores[rows], found.sizes[rows], everyone), at_most)
            chances = belief.chances(Searches.unconfirmed(scores, found.sizes, everyone))
        return replace(found, scores=scores), belief, chances

    @cached_property
    def _kinds(self) -> Floats:
        return common_kinds(self.gallery.facts[self.gallery.sample(MAX_FITTED)]).astype(float)

    @cached_property
    def _sides(self) -> Shown:
        """The distinct sets of sides from which named individuals were seen."""
        people = self.gallery.individuals
        return np.unique(together(self.gallery.sides, people)[people[self.gallery.identities != ""]])

    @cached_property
    def _by_individual(self) -> tuple[Rows, Rows]:
        """The rows in the order of their individuals, and where each individual's begin."""
        order = np.argsort(people := self.gallery.individuals, kind="stable")
        return order, np.flatnonzero(np.diff(people[order], prepend=-1))

    def _coverage(self, queries: Tracks) -> Floats:
        """(n_queries,) the share of the individuals who have a picture of each query's kind."""
        if np.isnan(queries.facts).all():
            return np.ones(len(queries))
        order, starts = self._by_individual
        facts = self.gallery.facts[order]
        blocks = (alike(queries.facts[part, None], facts) for part in row_blocks(len(queries), 4 * len(facts)))
        return np.concatenate([np.logical_or.reduceat(block, starts, 1).mean(1) for block in blocks])
