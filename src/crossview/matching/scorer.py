"""The one answer to "are these the same individual?". Verdicts, grouping, linking and review are policies on it.

It is a pure function of the tracks and of what people have said about them. See docs/matching.md for the method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Codes, Rows
from crossview.evaluation.distances import row_blocks
from crossview.matching.calibration import Calibration, Floats
from crossview.matching.marked import STRANGERS_LEAD, marks_ratios, strangers_lead, told_apart
from crossview.matching.normalising import Normaliser, Sets
from crossview.matching.rivals import lighter_tail
from crossview.matching.scenes import Scene
from crossview.matching.separation import USUAL_SEPARATION, Belief, Searches
from crossview.matching.sides import ANY, Shown, opposite
from crossview.matching.tracks import Tracks

Mask = NDArray[np.bool_]
#: Further evidence, such as marks, or time and place. From m pairs of tracks, as two tables, to their (m,)
#: log-likelihood ratios of one individual against two: 0 says nothing, and -inf rules a pair out.
Evidence = Callable[[Tracks, Tracks], NDArray[Any]]
#: From some rows to a mask (len(rows), n) of the pairs that are known to be two individuals, or are not to be compared.
Excluded = Callable[[Rows], Mask]

#: The candidates that are kept for each set.
SHORTLIST = 8
#: The most tracks that the comparison is fitted on.
MAX_FITTED = 600
MAX_HELD_OUT = 300
#: The most tracks of one set that are held out against, or given to an `Evidence`.
MAX_MEMBERS = 32


@dataclass(frozen=True, eq=False)
class Scorer:
    """`normaliser` scores appearance, the `evidence` adds to that, and `belief` turns scores into likelihood ratios."""

    normaliser: Normaliser
    belief: Belief
    evidence: Sequence[Evidence] = ()
    #: What is subtracted from the appearance scores, and what they are then divided by. See `rivals`.
    tail: tuple[float, float] = (0.0, 1.0)
    #: Matching marks are evidence from this lead, which rises where known strangers' marks match well.
    least_lead: float = STRANGERS_LEAD

    @classmethod
    def fit(
        cls,
        tracks: Tracks,
        calibration: Calibration | None,
        apart: Callable[[Rows], Mask],
        named: Mask,
        evidence: Sequence[Evidence] = (),
        earlier: "Scorer | None" = None,
        fewest: int = 0,
    ) -> Self:
        """Adapt to the `tracks`. `apart` gives the known strangers (m, m) among m rows, and a person `named` some (n,).

        They show at least `fewest` individuals. An `earlier` scorer of the same tracks only saves work.
        """
        normaliser, rows = earlier.normaliser if earlier else None, tracks.sample(MAX_FITTED)
        by_marks = told_apart(tracks, rows)
        if normaliser is None or normaliser.scene.rests_on_labels:
            sample = tracks[rows]
            scene = Scene.of(sample, calibration, apart(rows) | by_marks, int((~named).sum()), fewest)
            if normaliser is None or scene.calibration != normaliser.scene.calibration:
                normaliser = Normaliser(scene, sample)
        least_lead = strangers_lead(tracks, rows, apart(rows)) if any(tracks.leads) else STRANGERS_LEAD
        # Marks that are bold enough to tell strangers apart also recognise, however alike the vectors are.
        belief = Belief.around(USUAL_SEPARATION) if by_marks.any() else Belief.of(normaliser.scene)
        return cls(normaliser, belief, evidence, least_lead=least_lead)

    def taught(self, singles: Sets, groups: Codes, sets: Sets, usable: Mask, confirmed: Mask, apart: Excluded) -> Self:
        """After learning from a pile in its present groups. The arguments are those of `held_out`."""
        rows, scorer = singles.table.sample(MAX_HELD_OUT, usable), self
        if len(rows):
            own, everyone = groups[rows], np.arange(len(sets))
            _, decoys = replace(self, evidence=()).nearest(
                singles[rows], sets, lambda some: own[some, None] == everyone
            )
            scorer = replace(self, tail=lighter_tail(decoys, len(sets)))
        searches = scorer.held_out(singles, groups, sets, usable, confirmed, apart)
        return replace(scorer, belief=self.belief.updated(searches))

    def scores(self, first: Sets, second: Sets, pairs: Rows) -> Floats:
        """(m,) for `pairs` (m, 2) of a set in `first` and one in `second`, with all the evidence."""
        scores = np.empty(len(pairs))
        for part in row_blocks(len(pairs), 8 * first.looks.shape[1]):
            scores[part] = self.normaliser.paired(first[pairs[part, 0]], second[pairs[part, 1]])
        scores[opposite(sides_in(first)[pairs[:, 0]], sides_in(second)[pairs[:, 1]])] = -np.inf
        scores = (scores - self.tail[0]) / self.tail[1] + self._further(first, second, pairs)
        if len(pairs) and any(first.table.leads):
            scores += marks_ratios(first, second, self.least_lead)[pairs[:, 0], pairs[:, 1]]
        return scores

    def log_ratios(self, first: Sets, second: Sets, pairs: Rows) -> Floats:
        """(m,) the log-likelihood ratio that each of those pairs of sets shows one individual."""
        return self.belief.log_ratios(self.scores(first, second, pairs))

    def nearest(self, first: Sets, second: Sets, excluded: Excluded) -> tuple[Rows, Floats]:
        """For each set in `first`, its `shortlist` among the `second`."""
        parts = []
        for part in row_blocks(len(first), 2 * len(second)):
            scores = self.normaliser.between(first[part], second)
            scores[excluded(np.arange(part.start, part.stop))] = -np.inf
            parts.append(self.shortlist(first[part], second, scores))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def shortlist(self, first: Sets, second: Sets, appearance: NDArray[Any]) -> tuple[Rows, Floats]:
        """The best columns of `appearance` (len(first), len(second)) and their scores with all the evidence, falling.

        Both are (len(first), SHORTLIST). Scores are -inf where the candidates have run out.
        """
        if any(first.table.leads):  # before the cut, since marks find what appearance misses
            appearance = appearance + self.tail[1] * marks_ratios(first, second, self.least_lead).toarray()
        count, rows = min(SHORTLIST, len(second)), np.arange(len(first))[:, None]
        columns, scores = np.zeros((len(first), SHORTLIST), np.intp), np.full((len(first), SHORTLIST), -np.inf)
        if sides_in(first).min(initial=ANY) < ANY:
            appearance = np.where(opposite(sides_in(first)[:, None], sides_in(second)), -np.inf, appearance)
        columns[:, :count] = np.argpartition(appearance, -count, 1)[:, -count:]
        scores[:, :count] = (appearance[rows, columns[:, :count]] - self.tail[0]) / self.tail[1]
        listed = np.nonzero(scores > -np.inf)
        scores[listed] += self._further(first, second, np.c_[listed[0], columns[listed]])
        order = np.argsort(-scores, 1, kind="stable")
        return columns[rows, order], scores[rows, order]

    def _further(self, first: Sets, second: Sets, pairs: Rows) -> Floats:
        """(m,) The strongest pair of two sets' tracks counts, and one impossible pair rules them out."""
        total = np.zeros(len(pairs))
        if not self.evidence or not len(pairs):
            return total
        usual = first.sizes[pairs[:, 0]].clip(max=MAX_MEMBERS) @ second.sizes[pairs[:, 1]].clip(max=MAX_MEMBERS)
        for part in row_blocks(len(pairs), 4 * first.looks.shape[1] * int(usual) // len(pairs)):
            one, other = pairs[part].T
            counts = np.minimum(first.sizes[one], MAX_MEMBERS), np.minimum(second.sizes[other], MAX_MEMBERS)
            each = counts[0] * counts[1]
            owners, starts = np.repeat(np.arange(len(each)), each), each.cumsum() - each
            places = np.divmod(np.arange(len(owners)) - starts[owners], counts[1][owners])
            tables = [
                sets.table[sets.members[sets.starts[own][owners] + place * sets.sizes[own][owners] // count[owners]]]
                for sets, own, place, count in zip((first, second), (one, other), places, counts, strict=True)
            ]
            for evidence in self.evidence:
                ratios = np.asarray(evidence(*tables), float)
                is_possible = np.minimum.reduceat(ratios, starts) > -np.inf
                total[part] += np.where(is_possible, np.maximum.reduceat(ratios, starts), -np.inf)
        return total

    def has_rare_marks(self, tracks: Tracks) -> bool:
        """Whether some `tracks` match by their marks, but a quarter or more do not.

        The pairs that do match would then overstate the separation.
        """
        best = [max((own or {0: 0}).values()) for own in tracks.leads[tracks.sample(MAX_FITTED)]]
        return bool(np.quantile(best, 0.25) <= self.least_lead < max(best))

    def held_out(
        self, singles: Sets, groups: Codes, sets: Sets, usable: Mask, confirmed: Mask, apart: Excluded
    ) -> Searches:
        """Search with some of the `usable` (n,) tracks among all `groups` (n,), each taken out of its own.

        `sets` are the groups, and `apart` gives those known to differ. A track's own group is only a guess, unless a
        person `confirmed` (n,) both the track and another.
        """
        if self.has_rare_marks(singles.table):
            return replace(self, least_lead=np.inf).held_out(singles, groups, sets, usable, confirmed, apart)
        rows = singles.table.sample(MAX_HELD_OUT, usable)
        own, places = groups[rows], np.arange(len(rows))
        scores = self.normaliser.between(singles[rows], sets)
        scores[places, own] = scores[apart(own)] = -np.inf
        columns, best = self.shortlist(singles[rows], sets, scores)
        rests = [_rest(singles.table, sets, group, row) for row, group in zip(rows, own, strict=True)]
        own_scores, own_sizes = np.full(len(rows), -np.inf), np.array([len(rest) for rest in rests], np.intp)
        if len(some := np.flatnonzero(own_sizes)):
            owners = np.repeat(np.arange(len(some)), own_sizes[some])
            pooled = self.normaliser.pooled(singles[np.concatenate(rests)], owners)
            own_scores[some] = self.scores(singles, pooled, np.c_[rows[some], np.arange(len(some))])
        is_confirmed = confirmed[rows] & np.array([confirmed[rest].any() for rest in rests], bool)
        best, sizes = np.c_[own_scores, best], np.c_[own_sizes.clip(1), sets.sizes[columns]]
        order = places[:, None], np.argsort(-best, 1, kind="stable")[:, :SHORTLIST]
        # Each match is seen from both sides, and the matches within a large group are much alike.
        weights = 1 / np.sqrt(2 * np.maximum(np.bincount(own)[own], 2))
        known = np.where(is_confirmed, own_scores, np.nan), own_sizes.clip(1)
        return Searches(best[order], sizes[order], max(len(sets), 1), weights, *known)


def sides_in(sets: Sets) -> Shown:
    """(len(sets),) the sides that each set's tracks show between them."""
    bounds = np.c_[sets.starts, sets.starts + sets.sizes].ravel()
    if (shown := sets.table.sides).min(initial=ANY) == ANY:
        return np.full(len(sets), ANY, np.uint8)
    return np.bitwise_or.reduceat(np.append(shown[sets.members], shown[:1]), bounds)[::2]


def _rest(table: Tracks, sets: Sets, group: int, row: int) -> Rows:
    """The tracks that a member of a group would be recognised by: those from other cameras, or else other passages."""
    members = sets.members[sets.starts[group] :][: sets.sizes[group]]
    members = members[~opposite(table.sides[members], table.sides[row])]
    is_other = table.cameras[members] != table.cameras[row]
    if not is_other.any():
        is_other = (members != row) & ((table.names[members] != table.names[row]) | (table.names[row] == ""))
    return members[is_other][:: -(-is_other.sum() // MAX_MEMBERS) or 1]
