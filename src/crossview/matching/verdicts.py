"""Deciding whether each query is someone known, someone new, or unsure. See docs/verdicts.md for the rule."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.labels import is_cross_camera, thin_out, view_codes
from crossview.evaluation.distances import DistancesTo, row_blocks
from crossview.matching.calibration import Calibration, check_false_alarm
from crossview.matching.census import Census
from crossview.matching.conditions import alike, kind_name
from crossview.matching.evidence import PRIOR_IDENTITIES, Leads, calibrate, own_log_distances
from crossview.matching.shortlist import Shortlist
from crossview.matching.sightings import Queries, Sightings
from crossview.matching.thresholds import RIVALS, Comparison, Floats
from crossview.runtime import defaults

#: The most pictures of a gallery that serve as evidence.
MAX_EVIDENCE = 600
#: The rivals that it takes to judge a kind of picture that was never calibrated.
_MIN_RIVALS = 4
#: The identities that it takes for a gallery to calibrate a model that has no calibration.
_MIN_OWN_CALIBRATION = 10
#: A distance under this share of the typical one is that of a picture to itself, give or take rounding.
_SAME_PICTURE = 1e-4
#: `new` needs this share of the gallery's individuals to have a picture of the query's kind.
_MIN_COVERAGE = 0.9
#: Where rivals are nearer than expected by more than this, in log distance, the scene is unlike the calibrated one.
_STRANGE_SCENE = -0.3


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Who one query is."""

    verdict: Literal["known", "new", "unsure"]
    #: None unless known. It is "" if the matching picture has no identity.
    identity: str | None = None
    #: Why, as a sentence for the user.
    reason: str
    #: Nearest first. If unsure, the identities that it may be. If known, others that would have matched too.
    rivals: tuple[str, ...] = ()
    #: The squared distance within which a picture is a match for this query. None if nothing is calibrated.
    cutoff: float | None = None
    #: Whether the cut-off lies beyond what the calibration measured.
    extrapolated: bool = False


class Rule:
    """Turns shortlists into verdicts. `Judge` does so for arrays, and `Gallery` for its record and index.

    `evidence` holds pictures that a person labelled, and that did not train the model.
    """

    def __init__(self, calibration: Calibration | None, census: Census, evidence: Sightings) -> None:
        people = evidence.individuals
        rows = thin_out(people, view_codes(people, evidence.cameras), MAX_EVIDENCE, np.random.default_rng(0))
        self.census, self.evidence = census, evidence[rows]
        if calibration is None and len(set(self.evidence.identities)) >= _MIN_OWN_CALIBRATION:
            calibration = calibrate([self.evidence])
        kinds = [calibration, *calibration.other_kinds] if calibration else []
        self.kinds = [_KindRule(kind, census, self.evidence) for kind in kinds]

    def decide(self, queries: Queries, shortlist: Shortlist, false_alarm: float) -> list[Verdict]:
        """One verdict per query."""
        check_false_alarm(false_alarm)
        if not self.kinds:
            reason = (
                f"The model is not calibrated, and the gallery has under {_MIN_OWN_CALIBRATION} named individuals "
                "that could calibrate it."
            )
            return [
                Verdict(verdict="unsure", reason=reason, rivals=_names(row[:RIVALS])) for row in shortlist.identities
            ]
        fits = alike(queries.facts[:, None], [kind.calibration.facts for kind in self.kinds])
        chosen, verdicts = fits.argmax(1), dict[int, Verdict]()
        for number, kind in enumerate(self.kinds):
            if (rows := np.flatnonzero(chosen == number)).size:
                found = kind.decide(queries[rows], shortlist[rows], fits[rows, number], false_alarm)
                verdicts.update(zip(rows.tolist(), found, strict=True))
        return [verdicts[row] for row in range(len(queries))]


def _names(identities: ArrayLike) -> tuple[str, ...]:
    return tuple(filter(None, np.asarray(identities).tolist()))


@dataclass(frozen=True, eq=False)
class _KindRule:
    """The rule under the calibration of one kind of picture."""

    calibration: Calibration
    census: Census
    evidence: Sightings

    @cached_property
    def _comparisons(self) -> tuple[float, float, int]:
        """In all, for the average named individual, and the number of those."""
        each = self.calibration.independence * self.census.sizes**self.calibration.exponent
        named = each[self.census.named]
        return float(each.sum()), float(named.mean()) if len(named) else 1.0, len(named)

    @cached_property
    def _leads(self) -> list[Leads]:
        return [Leads.of(self.calibration, [self.evidence], other) for other in (False, True) if len(self.evidence)]

    @cached_property
    def _own(self) -> Floats:
        """The calibration's `own_log_distances`, corrected by the gallery's. Those of one camera can only widen them."""
        prior = np.array(self.calibration.own_log_distances)
        evidence = self.evidence[alike(self.evidence.facts, self.calibration.facts)]
        seen, count = own_log_distances([evidence])
        crosses = count > 0 and is_cross_camera(evidence.identities, evidence.cameras)
        if not count or not len(prior):
            return np.array(seen) if crosses else prior
        blended = prior + (seen - prior) * count / (count + PRIOR_IDENTITIES)
        return blended if crosses else np.maximum(blended, prior)

    def _margins(self, queries: Queries, other_camera: NDArray[np.bool_], calibrated: NDArray[np.bool_]) -> Floats:
        """The calibration's margins, corrected by what the gallery's own identities reach as strangers."""
        same, other = (np.where(calibrated, margin, max(margin, 1.0)) for margin in self.calibration.margins)
        if self._leads:
            seen = self._leads[0].margin(same, queries.facts)
            same, other = seen, self._leads[1].margin(other * seen / same, queries.facts)
        return np.where(other_camera, other, same)

    def decide(
        self, queries: Queries, shortlist: Shortlist, calibrated: NDArray[np.bool_], false_alarm: float
    ) -> list[Verdict]:
        total, each, named = self._comparisons
        coverage, like_nearest = self.census.coverage(queries.facts), shortlist.alike[:, 0]
        peers = named * np.where(like_nearest, coverage, 1)
        found = Comparison(self.calibration, shortlist, queries.spreads, total, peers, each)
        margins = self._margins(queries, shortlist.other_camera[:, 0], calibrated)
        calibrated = calibrated & like_nearest
        judged = calibrated | (found.rivals >= _MIN_RIVALS)
        same_picture = _SAME_PICTURE * np.exp(self.calibration.log_distance(0.5))
        cutoffs = np.maximum(np.where(judged, found.distance(found.known_below(false_alarm, margins)), 0), same_picture)
        limits = found.new_above(np.tile(own, (len(queries), 1))) if len(own := self._own) else np.full(len(queries), np.inf)
        clear_of = found.distance(found.levels[:, 0] + margins * found.margin(false_alarm))
        extrapolated = self.calibration.is_extrapolated(found.pair_rate(false_alarm)) | ~calibrated
        extrapolated |= found.shift < _STRANGE_SCENE
        verdicts = []
        for row, (distances, names) in enumerate(zip(shortlist.distances, shortlist.identities, strict=True)):
            cutoff, kind, identity = float(cutoffs[row]), "unsure", None
            passing, rivals = _names(names[distances <= cutoff]), _names(names[distances <= limits[row]])[:RIVALS]
            runner_up = distances[names == passing[1]][0] if len(passing) > 1 else np.inf
            if runner_up <= min(cutoff, max(clear_of[row], distances[0] + same_picture)):
                reason, rivals = f"It matches {len(passing)} individuals almost equally well.", passing
                cutoff = distances[0] - same_picture
            elif distances[0] <= cutoff:
                kind, identity, rivals = "known", passing[0] if passing else "", passing[1:]
                reason, cutoff = "It is nearer than strangers come.", min(cutoff, runner_up - same_picture)
            elif not judged[row] or (distances[0] > limits[row] and not calibrated[row]):
                reason = f"There is too little evidence about {kind_name(queries.facts[row])} pictures."
                rivals = _names(names[:RIVALS])
            elif distances[0] <= limits[row]:
                reason = "It is not near enough to rule out a stranger, nor far enough to rule out someone known."
            elif coverage[row] < _MIN_COVERAGE:
                reason = f"Nobody is near, but some individuals have no {kind_name(queries.facts[row])} picture."
                rivals = _names(names[:RIVALS])
            else:
                kind, reason = "new", "Everyone is farther than an individual's own pictures usually are."
            verdicts.append(
                Verdict(
                    verdict=kind,
                    identity=identity,
                    reason=reason,
                    rivals=rivals,
                    cutoff=float(cutoff),
                    extrapolated=bool(extrapolated[row]),
                )
            )
        return verdicts


class Judge:
    """Verdicts against a `gallery` of sightings in memory, under a model's `calibration`.

    `trusted` (n_gallery,) marks the pictures that serve as evidence: by default all that have an identity. Leave out
    those whose identity the model decided, and those that trained the model.
    """

    def __init__(self, calibration: Calibration | None, gallery: Sightings, trusted: ArrayLike | None = None) -> None:
        usable = (gallery.identities != "") & np.asarray(True if trusted is None else trusted, bool)
        self.gallery, self._distances_to = gallery, DistancesTo(gallery.vectors)
        self.rule = Rule(calibration, Census.of(gallery), gallery[usable])

    def decide(
        self, queries: Queries, false_alarm: float = defaults.FALSE_ALARM, ignored: ArrayLike | None = None
    ) -> list[Verdict]:
        """One verdict per query. `ignored` (n_queries, n_gallery) marks pairs that are not compared."""
        if not len(self.gallery):
            return [Verdict(verdict="new", reason="The gallery is empty.")] * len(queries)
        verdicts = []
        for part in row_blocks(len(queries), max(len(self.gallery), len(self.rule.census.facts)) * 4):
            some = queries[part]
            distances = self._distances_to(some.vectors) + some.spreads[:, None].astype(np.float32)
            if ignored is not None:
                distances[np.asarray(ignored)[part]] = np.inf
            verdicts += self.rule.decide(some, Shortlist.of(some, self.gallery, distances), false_alarm)
        return verdicts
