"""The two scores at which a verdict turns: `known` above one, and `new` below the other."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from crossview.data.labels import Rows
from crossview.matching.calibration import Floats, score_reached_by, share_reaching
from crossview.matching.separation import Belief

#: The share of enrolled individuals who may be called new. It leaves a margin under the promised 10%.
MISS_RATE = 0.08
#: The allowance for look-alikes: the most that the threshold for `known` rises, and the least lead that is no tie.
CAUTION = 1.0
#: It rises unasked while no more than this share of the true matches score under it.
_CAUTION_COST = 0.3
#: The largest log-likelihood ratio that marks or whereabouts give either way. Marks can be chance, and a video cut.
MAX_RATIO = 15.0


def reached_in_search(false_alarm: float, population: int) -> float:
    """The score that this share of strangers reach with anyone of a `population`: the Šidák correction."""
    return float(score_reached_by(-math.expm1(math.log1p(-false_alarm) / population)))


@dataclass(frozen=True, eq=False)
class Thresholds:
    """For one search of a `population` of individuals."""

    population: int
    #: The score that the asked share of strangers reach, without the allowance for look-alikes.
    nominal: float
    known_above: float
    new_below: float
    #: Whether the model cannot tell these individuals apart.
    weak: bool
    #: Rising scores, and the share of the enrolled whose best score is lower.
    _curve: tuple[Floats, Floats]

    @classmethod
    def of(cls, belief: Belief, population: int, sizes: Rows, false_alarm: float, margin: float) -> Self:
        """Individuals have about these `sizes`, and their look-alikes were seen to need this `margin` of score."""
        nominal = reached_in_search(false_alarm, population)
        scores = np.linspace(min(nominal, 0) - CAUTION, nominal + CAUTION, 60)
        sizes, counts = np.unique(sizes, return_counts=True)
        with_themselves = belief.share_below(scores[:, None], sizes) @ counts / counts.sum()
        with_anyone = with_themselves * share_reaching(-scores) ** (population - 1)
        affordable = float(np.interp(_CAUTION_COST, with_themselves, scores))
        known_above = max(nominal, affordable, nominal + min(margin, CAUTION))
        new_below = min(nominal, float(np.interp(MISS_RATE, with_anyone, scores)))
        return cls(population, nominal, known_above, new_below, belief.weak, (scores, with_anyone))

    def strangers_above(self, scores: Floats) -> Floats:
        """The share of strangers who match someone better than this."""
        return -np.expm1(-self.population * np.logaddexp(0, -np.maximum(scores, self.nominal)))

    def enrolled_below(self, scores: Floats) -> Floats:
        """The share of enrolled individuals who match nobody this well."""
        return np.interp(scores, *self._curve)
