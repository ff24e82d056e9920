"""How near strangers are among the pictures at hand, which can be much nearer than where a model was calibrated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossview.evaluation.distances import squared_distances
from crossview.matching.calibration import Calibration, Floats, score_reached_by
from crossview.matching.conditions import common_kinds
from crossview.matching.tracks import Tracks

#: Tracks that score over this with each other are counted as one individual, in the rough count. Where strangers do,
#: the scene is foreign to the calibration.
SAME_SCORE = 3.9
#: Where typical strangers score over this, the species or the place is unlike those of the calibration.
_UNUSUAL_SHIFT = SAME_SCORE / 2
#: Over this score they surely are one, and share a weight. Look-alikes must not, or their looks would not be whitened.
_SURE_SCORE = 9.0
#: From this many individuals, most pairs of tracks are strangers. A weak prior counts as so many individuals.
FEW_INDIVIDUALS = 5
#: From this many, the pictures at hand can stand in for the calibration. A firm prior counts as so many.
MANY_INDIVIDUALS = 16
#: So many unnamed tracks are taken for several individuals, however alike they are.
_HERD_TRACKS = 40
#: On one camera, two tracks of an individual are at most this many times as far apart as the pictures of one track.
_DRIFT = 2.5
#: An individual's own variance counts for at most this share of the distance between strangers.
_MAX_NOISE = 0.6
#: Vectors that spread this evenly over their dimensions, beside pure noise, show no individuals.
_NOISE_EVENNESS = 0.8

#: That of the logistic distribution.
_SCORE_DEVIATION = math.pi / math.sqrt(3)
#: What stands in for a missing calibration.
_USUAL_SCALE = 0.1


def set_distances(between: Floats, variances: Floats, calibration: Calibration) -> Floats:
    """The squared distances `between` sets' means, on the scale of single pictures. `variances` sums each pair's.

    Averaging removes noise, which brings everyone closer. This puts strangers back where they were.
    """
    return between / (1 - np.minimum(variances / math.exp(calibration.log_median), _MAX_NOISE))


@dataclass(frozen=True, eq=False)
class Scene:
    """A model's calibration, moved to fit a sample of n tracks."""

    calibration: Calibration
    #: What a typical pair of strangers scores under the model's own calibration.
    shift: float
    #: Roughly how many the sample shows. It levels off at a hundred or so, as strangers begin to look alike.
    individuals: float
    #: (n,) one over the number of tracks that surely show the same individual, so that each counts about once.
    weights: Floats
    #: Whether all are so alike that, without a known pair, they could be one individual or a herd of look-alikes.
    is_ambiguous: bool
    #: Whether a large group of alike tracks may be a type of animal, such as all the males, and not one individual.
    may_have_types: bool
    #: Whether what is known about identities plays a part, so that new answers can change the scene.
    rests_on_labels: bool

    @classmethod
    def of(cls, sample: Tracks, given: Calibration | None, apart: NDArray[np.bool_], unnamed: int, fewest: int) -> Self:
        """`apart` (n, n) marks known strangers.

        The sample is from a pile that has so many `unnamed` tracks, and at least `fewest` individuals.
        """
        # Without a calibration, strangers are taken to be at right angles.
        unrelated = Calibration(math.log(2 * np.square(sample.vectors).sum(1).mean() or 1), _USUAL_SCALE, 0)
        calibration = given.for_kind(common_kinds(sample.facts)[0]) if given else unrelated
        between = squared_distances(sample.vectors, sample.vectors).astype(float)
        scores = calibration.scores(set_distances(between, sample.spreads[:, None] + sample.spreads, calibration))
        pairs = scores[np.triu_indices(len(sample), 1)] if len(sample) > 1 else np.zeros(1)
        np.fill_diagonal(scores, np.inf)

        def weights(score: float) -> Floats:
            return 1 / (scores > score).sum(1)

        # The farther pairs are strangers even if one individual fills most of the pile.
        farthest, far, middle = np.quantile(pairs, shares := np.array([0.1, 0.25, 0.4]))
        expected = -score_reached_by(shares)
        pile_shift, shift, stretch = max(float(far - expected[1]), 0), 0.0, 1.0
        is_several, is_foreign = weights(SAME_SCORE).sum() >= FEW_INDIVIDUALS, pile_shift > SAME_SCORE
        is_herd, is_refuted = not is_several and unnamed >= _HERD_TRACKS and _has_structure(sample), False
        if (apart := apart if is_several else apart | _too_far_for_one_camera(sample, between)).any():
            known, doubt = float(np.median(scores[apart])), _SCORE_DEVIATION / math.sqrt(apart.any(1).sum() / 2)
            shift, is_refuted = (
                float(np.clip(known - doubt, 0, pile_shift)),
                known + doubt < pile_shift - SAME_SCORE,
            )
            is_herd &= weights(min(known, pile_shift) + SAME_SCORE).sum() >= FEW_INDIVIDUALS
        if (is_several or is_herd or weights(shift + SAME_SCORE).sum() >= FEW_INDIVIDUALS) and not (
            is_foreign and is_refuted
        ):
            shift = pile_shift
            if is_foreign or given is None:  # nor can the scale be trusted
                stretch = max(float((middle - farthest) / (expected[2] - expected[0])), 1)
                shift = float(middle - stretch * expected[2])
        in_type = _pairs_in_large_groups(scores > shift + stretch * SAME_SCORE)
        may_have_types = shift > _UNUSUAL_SHIFT and bool(in_type.any())
        if may_have_types and (in_type & apart).any():
            shift = _look_alikes_score(scores, in_type, apart) - stretch * _UNUSUAL_SHIFT
        log_median = calibration.log_median - shift * calibration.scale
        return cls(
            replace(calibration, log_median=log_median, scale=calibration.scale * stretch),
            shift,
            max(float(weights(shift + stretch * SAME_SCORE).sum()), fewest),
            weights(shift + stretch * _SURE_SCORE),
            is_ambiguous=is_foreign and not is_several and not is_refuted,
            may_have_types=may_have_types,
            rests_on_labels=is_foreign or may_have_types or not is_several,
        )

    @property
    def is_foreign(self) -> bool:
        """Whether strangers are so much nearer than calibrated that the model has not been measured on their like."""
        return self.shift > SAME_SCORE


def _pairs_in_large_groups(is_near: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """(n, n) the near pairs of each track that is near to more than one in `FEW_INDIVIDUALS` of all."""
    return np.asarray(is_near & (FEW_INDIVIDUALS * is_near.sum(1) > len(is_near)))


def _look_alikes_score(scores: Floats, in_type: NDArray[np.bool_], apart: NDArray[np.bool_]) -> float:
    """The median score of the known strangers within a type. The pile's far pairs, being of two types, understate it.

    It is at most the median of all pairs within a type, since a known pair may be one picture under two names.
    """
    return float(min(np.median(scores[in_type & apart]), np.median(scores[in_type & np.isfinite(scores)])))


def _too_far_for_one_camera(sample: Tracks, between: Floats) -> NDArray[np.bool_]:
    """(n, n) the pairs of tracks that one camera saw, and that differ far more than one individual does.

    Tracks show how much that is. Single pictures show it by their nearest from another camera, if those are nearer
    than three quarters of their own camera's. One individual's pictures are never like that.
    """
    is_placed, is_same = sample.cameras != "", sample.cameras[:, None] == sample.cameras
    pairs = is_same & is_placed & ~np.eye(len(sample), dtype=bool)
    if (is_long := is_placed & (sample.spreads > 0)).any():
        inside = 2 * np.median(sample.spreads[is_long])
        return np.asarray(pairs & is_long & (between + sample.spreads[:, None] + sample.spreads > _DRIFT * inside))
    far = pairs & (between > _DRIFT * np.median(np.where(is_same | ~is_placed, np.inf, between).min(1)))
    return np.asarray(far & (4 * far.sum() > 3 * pairs.sum()))


def _has_structure(sample: Tracks) -> bool:
    """By the participation ratio of the vectors' covariance."""
    centred = sample.vectors - sample.vectors.mean(0, dtype=float)
    products, (count, length) = centred @ centred.T, centred.shape
    return bool(products.trace() ** 2 < _NOISE_EVENNESS * count * length / (count + length) * (products**2).sum())
