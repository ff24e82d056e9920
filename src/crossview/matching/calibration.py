"""The distance under which a match is unlikely to be a stranger's. See docs/gallery.md for the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.labels import Codes
from crossview.evaluation.distances import squared_distances
from crossview.runtime.errors import InputError
from crossview.runtime.floors import MIN_DISTANCE

#: Embeddings of images that the model was not fitted on, and their identities.
Sample = tuple[NDArray[np.float32], Codes]

#: Shares of different-identity pairs at which a distance is stored. The first two lie on the fitted tail.
_RATES = (1e-15, 0.001, 0.02, 0.05, 0.1, 0.25, 0.5, 0.9)
#: Look-alikes make the far tail heavier than the near one, so it is fitted to few pairs: those under the second
#: rate. Where that leaves under 100 it widens to 100, but not past the third rate unless that leaves under 20.
_AMPLE_TAIL, _MIN_TAIL = 100, 20
_MIN_EVIDENCE = 5  # a cut-off with fewer calibration pairs expected under it is an extrapolation
_CLUMP_ALARM_RATE = 0.15  # high enough to count, low enough to resemble use
#: Strangers under the training cameras stay over this share of their calibrated distance.
_CROWDED = 0.75


@dataclass(frozen=True)
class Cutoff:
    distance: float
    extrapolated: bool


def _normal_scores(rates: ArrayLike) -> NDArray[np.float64]:
    return np.array([NormalDist().inv_cdf(rate) for rate in np.atleast_1d(rates)])


def _stranger_distances(sample: Sample) -> NDArray[np.float32]:
    """Infinite within an identity, and between copies of one picture filed under two."""
    distances = squared_distances(sample[0], sample[0])
    distances[(sample[1][:, None] == sample[1]) | (distances == 0)] = np.inf
    return distances


def _log_quantiles(matrices: Sequence[NDArray[np.float32]]) -> tuple[NDArray[np.float64], int]:
    """Log distances at `_RATES`, and the number of pairs. The lower tail is fitted as log-normal."""
    values = np.concatenate([matrix[np.triu_indices(len(matrix), 1)] for matrix in matrices])
    logs = np.sort(np.log(values[np.isfinite(values)].astype(float)))
    if len(logs) < 2:
        return np.full(len(_RATES), math.log(MIN_DISTANCE)), len(logs)
    tail = logs[: max(int(_RATES[1] * len(logs)), min(_AMPLE_TAIL, int(_RATES[2] * len(logs))), _MIN_TAIL)]
    line = np.polyfit(_normal_scores((np.arange(len(tail)) + 0.5) / len(logs)), tail, 1)
    fitted = np.polyval(line, _normal_scores(_RATES))
    observed = np.where(np.array(_RATES) * len(logs) > len(tail) + 1, np.quantile(logs, _RATES), fitted)
    return observed, len(logs)


def _clumping(samples: Sequence[Sample], matrices: Sequence[NDArray[np.float32]]) -> tuple[float, float]:
    """How far false matches bunch on the same query, and on the images of the same gallery identity."""
    nearest = np.concatenate([matrix.min(1) for matrix in matrices])
    threshold = np.quantile(nearest, _CLUMP_ALARM_RATE, method="lower")
    alarms = float((nearest <= threshold).mean())
    if alarms == 1:
        return 1.0, 1.0
    pairs = identities = 0
    for (_, people), matrix in zip(samples, matrices, strict=True):
        query, match = np.nonzero(matrix <= threshold)
        pairs += len(query)
        identities += len(set(zip(query.tolist(), people[match].tolist(), strict=True)))
    sizes = np.concatenate([np.unique(people, return_counts=True)[1] for _, people in samples])
    exponents = np.linspace(1, 0, 101)
    shares = (sizes ** exponents[:, None]).sum(1) / sizes.sum()
    independence = min(-math.log1p(-alarms) * len(nearest) / identities, 1.0)
    return independence, float(exponents[np.argmin(abs(shares - identities / pairs))])


@dataclass(frozen=True)
class Calibration:
    """The lower tail of the distances between different identities."""

    rates: Sequence[float]
    log_distances: Sequence[float]
    pairs: int
    #: A gallery offers a stranger independence * sum(images of an identity ** exponent) chances to match.
    independence: float
    exponent: float

    @classmethod
    def fit(cls, samples: Sequence[Sample], weaker: Sequence[Sample] = (), onward: float = 0.0) -> Self:
        """Pool the samples, one per fold.

        More training identities push strangers further apart, so a fold's distances understate the final
        model's. `weaker` holds the same images under models fitted on fewer identities; the change from
        those to `samples` is continued by the fraction `onward`.
        """
        matrices = [_stranger_distances(sample) for sample in samples]
        logs, pairs = _log_quantiles(matrices)
        if weaker:
            change = logs - _log_quantiles([_stranger_distances(sample) for sample in weaker])[0]
            change[0] = change[1]  # a difference between two fitted slopes is mostly noise, and grows along the tail
            logs = logs + onward * change
        logs = np.minimum.accumulate(logs[::-1])[::-1]
        return cls(list(_RATES), logs.tolist(), pairs, *_clumping(samples, matrices))

    def tightened(self, distances: ArrayLike, rate: float, lowest: float = MIN_DISTANCE) -> Self:
        """For a scene that makes strangers look alike, such as one that the model was not trained on.

        If the quantile `rate` of these strangers' `distances` is far under the calibrated one, all cut-offs
        shrink in proportion, but not below the share `lowest`, and count as extrapolated.
        """
        ratio = float(np.quantile(np.asarray(distances), rate)) / self.pair_cutoff(rate).distance
        if ratio >= _CROWDED:
            return self
        return replace(self, log_distances=[log + math.log(max(ratio, lowest)) for log in self.log_distances], pairs=0)

    def pair_cutoff(self, rate: float) -> Cutoff:
        """The distance that this share of different-identity pairs falls under."""
        score = _normal_scores(np.clip(rate, self.rates[0], self.rates[-1]))[0]
        distance = math.exp(np.interp(score, _normal_scores(self.rates), self.log_distances))
        return Cutoff(distance, bool(rate * self.pairs < _MIN_EVIDENCE))

    def cutoff(self, false_alarm: float, sizes: ArrayLike, counts: ArrayLike = 1) -> Cutoff:
        """The distance at which this share of strangers gets any match in a gallery.

        `sizes` are its identities' numbers of images, and `counts` how many identities have each size.
        """
        check_false_alarm(false_alarm)
        chances = self.independence * float((np.asarray(sizes, float) ** self.exponent * np.asarray(counts)).sum())
        return self.pair_cutoff(-math.expm1(math.log1p(-false_alarm) / max(chances, 1.0)))


def check_false_alarm(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"The false-alarm rate is a fraction between 0 and 1, such as 0.05, not {rate}.")
