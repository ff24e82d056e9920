"""Merging tracks into individuals under constraints, in memory that grows with the tracks rather than their pairs."""

import numpy as np

from crossview.data.labels import Codes, Rows, codes
from crossview.matching.calibration import Floats
from crossview.matching.constraints import Constraints, Merging
from crossview.matching.grouped import TRUST
from crossview.matching.normalising import Sets
from crossview.matching.priors import GroupPrior
from crossview.matching.scenes import FEW_INDIVIDUALS
from crossview.matching.scorer import Scorer
from crossview.steps.scaling import squared_norms

#: A group counts as at most this power of its number of independent tracks.
_VARIETY_POWER = 4.0
#: Scores are divided by this power of how loose the two groups are.
_LOOSENESS_POWER = 0.4
#: Up to this many groups, each round compares all. More are compared with their members' first neighbours.
_EXACT_GROUPS = 400
#: Once those are used up, up to this many groups look for new ones.
_MAX_SEARCHED = 10_000


def candidate_pairs(scorer: Scorer, sets: Sets, known: Constraints) -> tuple[Rows, Floats]:
    """(m, 2) each set with those of its shortlist that it may join, and their scores (m,)."""
    own = np.arange(len(sets))
    columns, scores = scorer.nearest(sets, sets, lambda rows: known.apart(rows) | (rows[:, None] == own))
    listed = np.nonzero(scores > -np.inf)
    return np.c_[listed[0], columns[listed]], scores[listed]


class Merger:
    """Merges the `singles`, starting from what the `constraints` join. A second run reuses the first's neighbours."""

    def __init__(self, singles: Sets, constraints: Constraints) -> None:
        self.singles, self._constraints = singles, constraints
        # Groups are numbered in the table's own order, so that the order of the rows breaks no tie.
        places = np.argsort(singles.table.order)[singles.members[singles.starts]]
        firsts = np.full(constraints.joined.max() + 1, places.max())
        np.minimum.at(firsts, constraints.joined, places)
        self._start = codes(firsts)[constraints.joined]
        self._first_pairs: Rows | None = None

    def groups(self, scorer: Scorer, least_odds: float, prior: GroupPrior | None = None) -> Codes:
        """(n,) the groups, once no two have these posterior odds of being one individual.

        Of the groups that have such a partner, each round joins those that are sure, and at least the best third.
        Without a `prior`, a group is as likely as not to have a partner among the scene's individuals.
        """
        groups, pairs = self._start, self._first_pairs
        scores = np.full(0 if pairs is None else len(pairs), np.nan)  # NaN where a group has changed
        while True:
            sets, known = scorer.normaliser.pooled(self.singles, groups), self._constraints.of_groups(groups)
            if pairs is None or len(sets) <= _EXACT_GROUPS:
                (pairs, scores), is_searched = candidate_pairs(scorer, sets, known), True
                self._first_pairs = pairs if self._first_pairs is None else self._first_pairs
            else:
                (pairs, scores), is_searched = _rescored(scorer, sets, known, pairs, scores), False
            odds = _log_ratios(scorer, sets, pairs, scores) + np.log(_prior_odds(scorer, sets, pairs, scores, prior))
            best = np.lexsort((-scores, -odds, pairs[:, 0]))
            best = best[np.unique(pairs[best, 0], return_index=True)[1]]
            if not len(best := best[odds[best] > np.log(least_odds)]):
                if is_searched or len(sets) > _MAX_SEARCHED:
                    return groups
                pairs = None  # large groups may have used up their members' neighbours
                continue
            # Both sides of a pair have one score, but for rounding. They are always taken together.
            ranked = best[np.lexsort((sets.sizes[pairs[best, 0]], -scores[best].round(3)))]
            is_taken = (3 * np.arange(len(ranked)) < len(ranked)) | (odds[ranked] > np.log(least_odds) + TRUST)
            owners = _joined(pairs[ranked[is_taken]], known)
            groups, pairs = owners[groups], owners[pairs]
            scores[(np.bincount(owners) > 1)[pairs].any(1)] = np.nan


def _rescored(scorer: Scorer, sets: Sets, known: Constraints, pairs: Rows, scores: Floats) -> tuple[Rows, Floats]:
    """Those of the `pairs` (m, 2) that may still merge, once each, and their `scores` with the NaN filled in."""
    kept = np.unique(pairs[:, 0] * len(sets) + pairs[:, 1], return_index=True)[1]
    kept = kept[np.not_equal(*pairs[kept].T) & ~known.are_apart(pairs[kept])]
    pairs, scores = pairs[kept], scores[kept]
    scores[np.isnan(scores)] = scorer.scores(sets, sets, pairs[np.isnan(scores)])
    return pairs, scores


def _log_ratios(scorer: Scorer, sets: Sets, pairs: Rows, scores: Floats) -> Floats:
    # Large groups must match better, unless their tracks are near-copies, which average nothing out.
    varied = np.minimum(sets.sizes, squared_norms(sets.adapted).clip(1e-3) ** -_VARIETY_POWER)[pairs]
    # The mean of a loose group resembles all of its kind, and would draw them in.
    looseness = np.maximum(varied / FEW_INDIVIDUALS, 1).prod(1) ** _LOOSENESS_POWER
    return scorer.belief.log_ratios(scores / looseness, varied.prod(1), varied.min(1))


def _prior_odds(scorer: Scorer, sets: Sets, pairs: Rows, scores: Floats, prior: GroupPrior | None) -> Floats:
    """Against the first of each pair being a whole individual, or part of one that is not among its candidates."""
    if prior is None:
        return np.full(len(pairs), 1 / max(min(len(sets), scorer.normaliser.scene.individuals), FEW_INDIVIDUALS))
    lowest = np.full(len(sets), scores.max(initial=0))
    np.minimum.at(lowest, pairs[:, 0], scores.clip(0))
    others = scorer.belief.ratio_below(lowest, sets.sizes * sets.sizes.mean()) * prior.total_odds(*[sets.sizes] * 2)
    unfinished = prior.unfinished(sets.sizes)[pairs].max(1)
    return prior.odds(sets, sets, pairs[:, 0], pairs[:, 1], unfinished) / (1 + others[pairs[:, 0]])


def _joined(pairs: Rows, known: Constraints) -> Codes:
    """New codes for the groups. A group may take in several others, or join one, but not both."""
    merging, has_grown = Merging(known), set[int]()
    for joining, kept in pairs.tolist():
        if joining not in has_grown and merging.owners[kept] == kept and merging.allows(joining, kept):
            merging.join(kept, joining)
            has_grown.add(kept)
    return codes(merging.owners)
