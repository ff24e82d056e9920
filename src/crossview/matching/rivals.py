"""Test normalisation (T-norm) by a search's rivals: the candidates after the best, who show how near strangers come.

The false-alarm rate depends on the nearest of many strangers. Look-alikes, an odd camera or a model that was trained
on the gallery all move that far tail. So its level and scale are measured where the search is made, by comparing the
rivals' scores with the order statistics of the logistic distribution. The scale is a ratio of mean excesses, as in
Hill's estimator.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from crossview.matching.calibrating import MIN_IDENTITIES
from crossview.matching.calibration import Floats
from crossview.matching.scenes import FEW_INDIVIDUALS, MANY_INDIVIDUALS
from crossview.matching.thresholds import reached_in_search

#: The rivals that are looked at.
_RIVALS = 1 + FEW_INDIVIDUALS
#: The tail is never taken to be lighter than this, beside the normaliser's.
_LIGHTEST_TAIL = 0.4


@lru_cache(16)
def _expected(population: int) -> Floats:
    """The mean scores of the nearest of so many strangers, falling: of the best, and of its rivals."""
    ranks = np.arange(1, min(1 + _RIVALS, population) + 1)
    harmonic = np.r_[0, np.cumsum(1 / np.arange(1, population))]
    return harmonic[population - ranks] - harmonic[ranks - 1]


def _mean_excess(scores: Floats) -> Floats:
    """Of falling scores (..., k) over their last."""
    return np.asarray(scores[..., :-1].mean(-1) - scores[..., -1])


def lighter_tail(decoys: Floats, population: int) -> tuple[float, float]:
    """What to subtract from a pile's scores, and then divide them by, from its tracks' best (m, k) with other groups.

    The groups are guesses. Only a lighter tail is believed, since a heavier one may be that of split individuals.
    """
    if population <= _RIVALS or not len(rivals := decoys[np.isfinite(decoys[:, _RIVALS - 1]), 1:_RIVALS]):
        return 0.0, 1.0
    expected, weight = _expected(population)[1:_RIVALS], population / (population + MANY_INDIVIDUALS)
    seen = (rivals[:, 0] - rivals[:, -1]).mean() / (expected[0] - expected[-1])
    scale = float(np.clip(1 + weight * (seen - 1), _LIGHTEST_TAIL, 1))
    return float(expected.mean() * (1 - scale) + weight * min(rivals.mean() - expected.mean(), 0)), scale


@dataclass(frozen=True, eq=False)
class Decoys:
    """The tail that the gallery's own pictures show as strangers, each searched for without its own individual."""

    #: How much higher than expected their rivals score, and how much wider apart.
    level: float
    scale: float
    #: How many independent searches that rests on.
    searches: int
    #: Their best scores after correction, rising, among so many individuals.
    best: Floats
    population: int

    @classmethod
    def of(cls, scores: Floats, population: int) -> Self:
        """From their best `scores` (m, k), falling, among a `population` of other individuals."""
        expected = _expected(max(population, 1))[:_RIVALS]
        scores = scores[np.isfinite(scores[:, len(expected) - 1]), : len(expected)]
        if len(expected) < 2 or not (searches := min(len(scores), 2 * population)):
            return cls(0.0, 1.0, 0, np.empty(0), population)
        weight, level = searches / (searches + MANY_INDIVIDUALS), scores[:, 1:].mean() - expected[1:].mean()
        scale = max(1 + weight * float(_mean_excess(scores).mean() / _mean_excess(expected) - 1), _LIGHTEST_TAIL)
        best = expected[1:].mean() + (scores[:, 0] - scores[:, 1:].mean()) / scale
        return cls(weight * float(level), scale, searches, np.sort(best), population)

    def margin(self, false_alarm: float) -> float:
        """How far look-alikes raise the score that this share of strangers reach, less one standard error."""
        if self.population <= _RIVALS or not self.searches:
            return 0.0
        share = min(false_alarm + math.sqrt(false_alarm / self.searches), 1)
        return float(self.best[int((1 - share) * (len(self.best) - 1))]) - reached_in_search(
            false_alarm, self.population
        )

    def corrected(self, scores: Floats, named: Floats, is_match: Floats, population: int) -> Floats:
        """Queries' `scores` (n, k) on the scale of the logistic distribution.

        `named` (n, k) are their best scores with a `population` of named individuals, falling. `is_match` (n,) is the
        chance that the first of those is no stranger's, which would move each rival one rank up.
        """
        if len(expected := _expected(max(population, 1))) < 4:
            return scores
        shifted = expected[1:] + is_match[:, None] * (expected[:-1] - expected[1:])
        rivals = named[:, 1 : len(expected)]
        rivals = np.where(np.isfinite(rivals), rivals, shifted + self.level)
        # The queries know their own camera best, so the decoys count as no more than a firm prior.
        queries, prior = min(len(scores), 2 * population), min(self.searches, MANY_INDIVIDUALS) + MANY_INDIVIDUALS
        seen = float((_mean_excess(rivals) / _mean_excess(shifted)).mean())
        scale = max((prior * self.scale + queries * seen) / (prior + queries), _LIGHTEST_TAIL)
        centres = shifted[:, 1:].mean(1)
        levels = rivals[:, 1:].mean(1) - centres
        usual = (self.level + levels.sum()) / (1 + len(levels))
        # A query's own rivals count where they are nearer than usual by two standard errors.
        levels = np.maximum(usual, levels - 2 / math.sqrt(len(expected) - 2))
        # Far rivals in a small gallery are chance picks that say little.
        levels = np.maximum(levels, levels * population / (population + MIN_IDENTITIES))
        return np.asarray(centres[:, None] + (scores - (centres + levels)[:, None]) / scale)
