"""What a model knows about its own distances before it sees a user's pictures. See docs/matching.md.

Strangers' log distances follow a logistic distribution closely, far into its tail. A pair's *score* is its place in
that distribution: strangers score 0 on average, and about one pair in exp(s) scores over s.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.matching.conditions import ORDINARY, alike
from crossview.runtime.errors import InputError
from crossview.runtime.floors import MIN_DISTANCE

Floats = NDArray[np.float64]

#: The least scale, so that scores stay finite for a model whose distances are all equal.
MIN_SCALE = 1e-3


def score_reached_by(share: ArrayLike) -> Floats:
    """The score that this share of pairs of strangers exceeds."""
    return np.log(1 / np.asarray(share, float) - 1)


def share_reaching(scores: ArrayLike) -> Floats:
    """The share of pairs of strangers that exceed these scores."""
    return np.exp(-np.logaddexp(0, np.asarray(scores, float)))


@dataclass(frozen=True)
class Calibration:
    """The distribution of log squared distances between two pictures, measured on `pairs` pairs of strangers."""

    #: The median for strangers, and the scale of their logistic distribution.
    log_median: float
    scale: float
    pairs: int
    #: The median score of two sightings of one individual, or None if that was never measured.
    separation: float | None = None
    #: The typical `conditions.FACTS` of the pictures that all this was measured on.
    facts: Sequence[float] = ORDINARY
    #: The calibrations for other kinds of picture, such as those taken at night.
    other_kinds: Sequence["Calibration"] = ()

    def __post_init__(self) -> None:
        for name in ("facts", "other_kinds"):  # JSON gives lists, which would make equal calibrations differ
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The reverse of `dataclasses.asdict`. It converts the tables of quantiles that models of 0.1 and 0.2 hold."""
        own = _from_quantiles(fields) if "rates" in fields else fields
        return replace(cls(**own), other_kinds=[cls.from_json(kind) for kind in fields.get("other_kinds", ())])

    def for_kind(self, facts: ArrayLike) -> "Calibration":
        """With the calibration for pictures of these `facts` (4,) in first place, if there is one."""
        kinds = sorted(
            [replace(self, other_kinds=()), *self.other_kinds], key=lambda kind: not alike(facts, kind.facts)
        )
        return replace(kinds[0], other_kinds=kinds[1:])

    def scores(self, distances: ArrayLike) -> Floats:
        """The scores of these squared distances."""
        return (self.log_median - np.log(np.maximum(distances, MIN_DISTANCE))) / self.scale

    def distances(self, scores: ArrayLike) -> Floats:
        """The squared distances that have these scores."""
        return np.exp(self.log_median - self.scale * np.asarray(scores, float))

    def moved(self, slope: float, offset: float) -> Self:
        """The calibration of a model whose log distances are `slope` times this one's, plus `offset`."""
        kinds = [kind.moved(slope, offset) for kind in self.other_kinds]
        return replace(self, log_median=slope * self.log_median + offset, scale=slope * self.scale, other_kinds=kinds)


def _from_quantiles(fields: dict[str, Any]) -> dict[str, Any]:
    normal, own = NormalDist().inv_cdf, fields.get("own_log_distances")
    near, median = np.interp([normal(0.001), 0], list(map(normal, fields["rates"])), fields["log_distances"]).tolist()
    scale = max((median - near) / math.log(999), MIN_SCALE)
    separation = (median - own[2]) / scale if own else None  # the third of those quantiles is the median
    facts = fields.get("facts", ORDINARY)
    return {"log_median": median, "scale": scale, "pairs": fields["pairs"], "separation": separation, "facts": facts}


def check_false_alarm(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"The false-alarm rate is a fraction between 0 and 1, such as 0.05, not {rate}.")
