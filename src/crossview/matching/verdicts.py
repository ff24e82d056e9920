"""The rule that turns scores into known, new or unsure, and gives its reasons. See docs/matching.md."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from crossview.data.labels import Rows
from crossview.matching.calibrating import MIN_IDENTITIES
from crossview.matching.calibration import Calibration, Floats, share_reaching
from crossview.matching.conditions import alike, kind_name
from crossview.matching.scenes import FEW_INDIVIDUALS, Scene
from crossview.matching.scorer import Mask
from crossview.matching.searching import Shortlists
from crossview.matching.thresholds import CAUTION, MISS_RATE, Thresholds
from crossview.matching.tracks import Texts, Tracks

#: A distance under this share of the typical one is that of a picture to itself, give or take rounding.
_SAME_PICTURE = 1e-4
_MAX_RIVALS = 5
#: A threshold counts as extrapolated if fewer calibration pairs than this would pass it.
_MIN_MEASURED_PAIRS = 5
_UNSEEN = "Nobody matches, but some individuals have no picture from this side."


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


def uncalibrated(found: Shortlists) -> list[Verdict]:
    """Without a calibration, there are only candidates."""
    reason = (
        f"The model is not calibrated, and the gallery has under {MIN_IDENTITIES} named individuals "
        "that could calibrate it."
    )
    return [Verdict(**_unsure(found, row), reason=reason) for row in range(len(found.scores))]


@dataclass(frozen=True, eq=False)
class Policy:
    """The rule for n `queries`, with the k candidates that were `found` for each."""

    scene: Scene
    thresholds: Thresholds
    queries: Tracks
    found: Shortlists
    #: (n, k) that each candidate is the query's individual.
    chances: Floats
    #: (n,) the share of the individuals who have a picture of the query's kind.
    coverage: Floats
    #: (n,) whether someone has no picture from the query's side.
    is_unseen: Mask
    #: Whether the queries will be filed as judged.
    to_file: bool

    def verdicts(self) -> list[Verdict]:
        """One for each query."""
        return [self._verdict(row) for row in range(len(self.queries))]

    def _verdict(self, row: int) -> Verdict:
        found, best, passes = self.found, self._best[row], self._passes[row]
        names, answer = found.identities[row], _unsure(found, row)
        if self.is_unseen[row] and found.scores[row, 0] == -np.inf:
            return Verdict(**answer, reason=_UNSEEN)
        answer |= {name: column[row] for name, column in self._figures.items()}
        if passes[best] and (reason := self._why_not_known(row)):
            answer |= {"rivals": _names(names[passes]) or answer["rivals"], "cutoff": self._under_nearest[row]}
            # The probability is that of an unnamed match, and not the candidate's.
            answer["probability"] = answer["probability"] if names[best] else None
        elif passes[best]:
            reason = f"About 1 stranger in {_one_in(self._strangers_above[row])} would match this well."
            others = _names(names[self._other_matches[row]])
            answer |= {"verdict": "known", "identity": str(names[best]), "rivals": others}
        elif reason := self._why_not_new(row):
            is_possible = found.scores[row] >= min(self.thresholds.new_below, found.scores[row, 0])
            answer["rivals"] = _names(names[is_possible])[:_MAX_RIVALS] or answer["rivals"]
        else:
            share = float(self.thresholds.enrolled_below(self._scores[row, 0]))
            reason = f"Nobody is near: about 1 known individual in {_one_in(share)} would match this poorly."
            answer |= {"verdict": "new", "rivals": ()}
        return Verdict(**answer, reason=reason)

    def _why_not_known(self, row: int) -> str:
        """For a query that matches."""
        best, found = self._best[row], self.found
        if self._is_tie[row]:
            return f"It matches {1 + self._other_matches[row].sum()} individuals almost equally well."
        if row in self._doubles:
            return "Another picture of the same moment matches better."
        if self.to_file and not found.identities[row, best]:
            return "It matches a picture that has no identity yet."
        if self.to_file and found.from_guesses[row, best] > max(self._scores[row, best] - self.thresholds.new_below, 0):
            return "It matches only pictures that the model filed, and that nobody has confirmed."
        return ""

    def _why_not_new(self, row: int) -> str:
        """For a query that does not match."""
        is_far, facts = self.found.scores[row, 0] < self.thresholds.new_below, self.queries.facts[row]
        if self._kinds[row] < 0 and (self._is_rare[row] or is_far):
            return f"There is too little evidence about {kind_name(facts)} pictures in the model and the gallery."
        if self.scene.calibration.separation is None:
            return (
                "Nobody matches, but the model must be calibrated with two pictures of each individual to call it new."
            )
        if self.thresholds.weak:
            return "The model cannot tell these individuals apart well enough to say."
        if not is_far or self._is_likely_enrolled[row]:
            return "It is not near enough to rule out a stranger, nor far enough to rule out someone known."
        if self.coverage[row] < 1 - MISS_RATE:
            return f"Nobody is near, but some individuals have no {kind_name(facts)} picture to compare it with."
        return _UNSEEN if self.is_unseen[row] else ""

    @property
    def _calibrations(self) -> tuple[Calibration, ...]:
        return self.scene.calibration, *self.scene.calibration.other_kinds

    @cached_property
    def _kinds(self) -> Rows:
        """(n,) which of the `_calibrations` is for each query's kind of picture, or -1."""
        fits = alike(self.queries.facts[:, None], [kind.facts for kind in self._calibrations])
        return np.where(fits.any(1), fits.argmax(1), -1)

    @cached_property
    def _is_rare(self) -> Mask:
        """(n,) whether too few individuals have the query's kind of picture to show how it draws strangers together."""
        is_few = self.coverage * self.thresholds.population < FEW_INDIVIDUALS
        return is_few & ((self.coverage < 1 - MISS_RATE) | (self._kinds < 0))

    @cached_property
    def _scores(self) -> Floats:
        """(n, k) less the allowance for look-alikes if most individuals have only other kinds of picture.

        Two pictures of a rare kind score no more than that kind's calibration gives them.
        """
        found, scores = self.found, self.found.scores - CAUTION * (self.coverage[:, None] < 0.5)
        for row in np.flatnonzero(self._is_rare):
            most = 0 if (kind := self._kinds[row]) < 0 else self._calibrations[kind].scores(found.distances[row])
            np.minimum(scores[row], most, out=scores[row], where=found.alike[row])
        return scores

    @cached_property
    def _rounding(self) -> float:
        return _SAME_PICTURE * math.exp(self.scene.calibration.log_median)

    @cached_property
    def _is_itself(self) -> Mask:
        """(n, k) whether the candidate has the very picture."""
        return self.found.distances <= self._rounding

    @cached_property
    def _is_likely_enrolled(self) -> Mask:
        return np.asarray(self.chances.sum(1) > 0.5)

    @cached_property
    def _passes(self) -> Mask:
        """(n, k) the candidates that match. Under a weak model, a match must also be likelier than none."""
        is_believed = self._is_likely_enrolled[:, None] | (not self.thresholds.weak)
        is_high = self._scores > self.thresholds.known_above
        return np.where(self._is_itself.any(1, keepdims=True), self._is_itself, is_high & is_believed)

    @cached_property
    def _best(self) -> Rows:
        """(n,) the candidate that the verdict is about: one that matches, and then one that has a name."""
        return np.asarray((2 * self._passes + (self.found.identities != "")).argmax(1))

    def _of_best(self, values: Floats) -> Floats:
        return values[np.arange(len(values)), self._best]

    @cached_property
    def _other_matches(self) -> Mask:
        """(n, k) the named matches besides the best."""
        is_other = np.arange(self._passes.shape[1]) != self._best[:, None]
        return np.asarray(self._passes & is_other & (self.found.identities != ""))

    @cached_property
    def _is_tie(self) -> Mask:
        """(n,) whether another match is nearer to the best than to the threshold, or as near as a look-alike."""
        best = self._of_best(self._scores)[:, None]
        is_close = self._is_itself | (
            self._scores > np.minimum(best - CAUTION, (best + self.thresholds.known_above) / 2)
        )
        return np.asarray((self._other_matches & is_close).any(1))

    @cached_property
    def _doubles(self) -> set[int]:
        """The queries that match the same individual as a better one that they were seen together with."""
        taken, doubles, scores = defaultdict[str, set[int]](set), set[int](), self._of_best(self._scores)
        for row in np.argsort(-scores, kind="stable").tolist():
            name, moments = self.found.identities[row, self._best[row]], self.queries.moments[row]
            if name and not taken[name].isdisjoint(moments):
                doubles.add(row)
            elif self._passes[row].any() and not self._is_tie[row]:
                taken[name].update(moments)
        return doubles

    @cached_property
    def _strangers_above(self) -> Floats:
        return self.thresholds.strangers_above(self._of_best(self._scores))

    @cached_property
    def _under_nearest(self) -> list[float]:
        """(n,) a cut-off that lets no picture through."""
        return list((self.found.nearest[:, 0] - self._rounding).tolist())

    @cached_property
    def _cutoffs(self) -> Floats:
        """(n,) the threshold as a distance. It takes in a match's nearest picture, and nobody else's."""
        calibration, nearest, rounding = self.scene.calibration, self.found.nearest, self._rounding
        scores, distances = self._of_best(self._scores), self._of_best(self.found.distances)
        lead = np.minimum(scores - self.thresholds.known_above, 50)
        turn = np.where(scores > -np.inf, distances, 0) * np.exp(calibration.scale * lead)
        reach = np.maximum(turn, distances + rounding).clip(calibration.distances(self.thresholds.known_above))
        following = nearest.min(1, initial=np.inf, where=nearest > distances[:, None] + 2 * rounding)
        unmatched = np.minimum(turn, nearest[:, 0] - rounding).clip(0)
        return np.where(self._passes.any(1), np.minimum(reach, following - rounding), unmatched)

    @cached_property
    def _figures(self) -> dict[str, list[Any]]:
        """Columns (n,) for the fields of `Verdict` that do not depend on the reason."""
        copies, pairs = self._is_itself.sum(1), self.scene.calibration.pairs
        is_beyond = share_reaching(self.thresholds.nominal + self.scene.shift) * pairs < _MIN_MEASURED_PAIRS
        return {
            "cutoff": self._cutoffs.tolist(),
            "extrapolated": (self._is_rare | is_beyond).tolist(),
            "probability": np.where(copies, 1 / copies.clip(1), self._of_best(self.chances)).tolist(),
        }


def _names(identities: Texts) -> tuple[str, ...]:
    return tuple(filter(None, identities.tolist()))


def _unsure(found: Shortlists, row: int) -> dict[str, Any]:
    """The fields of a `Verdict` that only names a query's best candidates."""
    names = _names(found.identities[row])
    first, second = (*names, "", "")[:2]
    image = int(found.images[row, found.identities[row].tolist().index(first)]) if names else None
    return {
        "verdict": "unsure",
        "rivals": names[:_MAX_RIVALS],
        "candidate": first,
        "runner_up": second,
        "candidate_id": image,
    }


def _one_in(share: float) -> str:
    """The rounded reciprocal of a share, such as "200"."""
    return f"{float(f'{1 / min(max(share, 1e-6), 1):.1g}'):,.0f}"
