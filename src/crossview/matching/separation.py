"""How well the model tells these individuals apart, and so what a score proves.

Strangers' scores are standard logistic. Those of two sightings of one individual lie around the *separation*, with a
longer tail upwards: their cube roots are logistic, as in the Wilson-Hilferty approximation.
The separation is the one unknown, and Bayes' rule on a grid learns it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Rows
from crossview.matching.calibration import Floats, share_reaching
from crossview.matching.scenes import FEW_INDIVIDUALS, SAME_SCORE, Scene

#: The scale of the cube roots of the matches' scores.
_MATCH_SPREAD = 0.2
#: Their median rises with this power of the pictures that an individual is known by.
_SET_GAIN = 0.12
#: The doubt about a calibrated separation, as the deviation of its log.
_PRIOR_DEVIATION = 0.3
#: What is assumed until something is known.
USUAL_SEPARATION = 2 * SAME_SCORE

_SEPARATIONS = np.geomspace(0.7, 40, 30)
#: The shares of searches that may be for someone who is there to be found.
_RETURNS = np.linspace(0.025, 0.975, 20)
#: Near-copies can score higher still, and their likelihood ratios would overflow.
_MAX_SCORE = 500.0

Numbers = NDArray[Any] | float


def _log_density(values: Floats) -> Floats:
    return -np.abs(values) - 2 * np.log1p(np.exp(-np.abs(values)))


def _gain(sizes: Numbers) -> Floats:
    return np.power(np.minimum(sizes, 2 * FEW_INDIVIDUALS), _SET_GAIN)


def _root(scores: Numbers) -> Floats:
    """The cube root of -log(the share of strangers who score more), which is nearly the score if that is over 2."""
    return np.cbrt(np.logaddexp(0, scores))


def _among_matches(roots: Floats, separation: Numbers, sizes: Numbers) -> Floats:
    """The `_root` of scores, standardised so that it is logistic for true matches."""
    return (roots - _root(separation * _gain(sizes))) / _MATCH_SPREAD


def _log_ratios(scores: Numbers, separation: Numbers, sizes: Numbers) -> Floats:
    """Being less alike than typical strangers proves nothing more, but a score of -inf rules a match out."""
    roots = _root(np.clip(scores, 0.0, _MAX_SCORE))
    rest = np.where(np.isneginf(scores), -np.inf, roots**3 - np.log(3 * _MATCH_SPREAD * roots**2))
    return _log_density(_among_matches(roots, separation, sizes)) + rest


def _share_below(scores: Numbers, separation: Numbers, sizes: Numbers) -> Floats:
    return share_reaching(-_among_matches(_root(scores), separation, sizes))


def _ratio_below(scores: Numbers, separation: Numbers, sizes: Numbers) -> Floats:
    known = np.clip(scores, 0.0, _MAX_SCORE)
    return _share_below(known, separation, sizes) / share_reaching(-known)


def _log_sum(logs: Floats) -> Floats:
    return np.logaddexp.reduce(logs, axis=-1)


@dataclass(frozen=True)
class Searches:
    """m tracks, each with its best candidates among `population` individuals."""

    #: (m, k) falling. They are -inf where there are too few candidates.
    scores: Floats
    #: (m, k) how many tracks each candidate has.
    sizes: Rows
    population: int
    #: (m,) how much each counts, as one individual's searches are not independent.
    weights: Floats
    #: (m,) the score of the right candidate and its size, if a person confirmed one. The score is NaN otherwise.
    confirmed_scores: Floats
    confirmed_sizes: Rows

    @classmethod
    def unconfirmed(cls, scores: Floats, sizes: Rows, population: int) -> Self:
        """A batch of queries. It cannot show more individuals again than there are."""
        count = len(scores)
        weights = np.full(count, min(1, population / count))
        return cls(scores, sizes, population, weights, np.full(count, np.nan), np.ones(count, np.intp))

    def mean_ratios(self, separation: Floats) -> Floats:
        """(..., m) the mean likelihood ratio over the whole population, for a `separation` (..., 1)."""
        listed = np.exp(_log_ratios(self.scores, separation[..., None], self.sizes)).sum(-1)
        others = (self.population - self.scores.shape[1]) * np.isfinite(self.scores[:, -1])
        return (listed + others * _ratio_below(self.scores[:, -1], separation, self.sizes.mean())) / self.population

    def log_likelihoods(self) -> Floats:
        """(n_separations, n_returns). Each track is either a stranger, or any one of the population."""
        grid, is_confirmed = _SEPARATIONS[:, None], ~np.isnan(self.confirmed_scores)
        logs = np.log(1 - _RETURNS + _RETURNS * self.mean_ratios(grid)[..., None])
        found = _log_ratios(self.confirmed_scores[is_confirmed].clip(0), grid, self.confirmed_sizes[is_confirmed])
        logs[:, is_confirmed] = found[..., None] + np.log(_RETURNS)
        return np.asarray(self.weights @ logs)


@dataclass(frozen=True, eq=False)
class Belief:
    """A distribution over the separation, and the share of the latest searches that were for someone present."""

    log_weights: Floats
    returning: float = 0.5

    @classmethod
    def around(cls, separation: float, deviation: float | None = None) -> Self:
        return cls(-0.5 * (np.log(_SEPARATIONS / separation) / (deviation or _PRIOR_DEVIATION)) ** 2)

    @classmethod
    def of(cls, scene: Scene) -> Self:
        """The prior. Where strangers are much nearer than calibrated, an individual's own pictures may be no nearer."""
        calibrated, loss = scene.calibration.separation, max(scene.shift - 1, 0)
        if calibrated is None:
            return cls.around(USUAL_SEPARATION, 2 * _PRIOR_DEVIATION)
        doubt = _PRIOR_DEVIATION * (1 + min(loss / SAME_SCORE, 1))
        return cls.around(max(calibrated - loss, SAME_SCORE / 2), doubt)

    def updated(self, searches: Searches, at_most: float = np.inf) -> Self:
        """After these searches. They count as no evidence for a separation over `at_most`."""
        if not len(searches.weights):
            return self
        joint = searches.log_likelihoods()
        gained, limit = _log_sum(joint), min(int(np.searchsorted(_SEPARATIONS, at_most)), len(_SEPARATIONS) - 1)
        gained[limit:] = np.minimum(gained[limit:], gained[limit])
        returns = _log_sum(joint.T + self.log_weights)
        returning = float(np.exp(returns - _log_sum(returns)) @ _RETURNS)
        return replace(self, log_weights=self.log_weights + gained, returning=returning)

    @cached_property
    def _likely(self) -> Floats:
        """Two separations that stand for the distribution: one deviation of its log to either side of the mean."""
        weights, logs = np.exp(self.log_weights - _log_sum(self.log_weights)), np.log(_SEPARATIONS)
        mean = weights @ logs
        return np.exp(mean + np.sqrt(weights @ (logs - mean) ** 2) * np.array([-1, 1]))

    @property
    def separation(self) -> float:
        """The best estimate."""
        return float(np.sqrt(self._likely.prod()))

    @property
    def weak(self) -> bool:
        """Whether the model cannot tell these individuals apart: one seldom outscores a hundred strangers."""
        return self.separation < SAME_SCORE

    def log_ratios(self, scores: Numbers, sizes: Numbers = 1, other_sizes: Numbers = 1) -> Floats:
        """The log-likelihood ratios of one individual against two, for sets of so many tracks."""
        return np.logaddexp(*(_log_ratios(scores, one * _gain(other_sizes), sizes) for one in self._likely)) - np.log(2)

    def share_below(self, scores: Numbers, sizes: Numbers = 1) -> Floats:
        """The share of true matches that score less."""
        return np.mean([_share_below(scores, one, sizes) for one in self._likely], 0)

    def ratio_below(self, scores: Numbers, sizes: Numbers = 1) -> Floats:
        """The mean likelihood ratio of the candidates who score less."""
        return np.mean([_ratio_below(scores, one, sizes) for one in self._likely], 0)

    def chances(self, searches: Searches) -> Floats:
        """(m, k) that each candidate is the track's individual."""
        total = 1 - self.returning + self.returning * searches.mean_ratios(self._likely[:, None]).mean(0)
        own = self.returning * np.exp(self.log_ratios(searches.scores, searches.sizes)) / searches.population
        return own / total[:, None]
