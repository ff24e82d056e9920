"""Where to stop merging: by the model's calibration for a few individuals, and by the pile itself for more."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from crossview.data.labels import Codes, Rows
from crossview.matching.adapting import camera_means, confirmed_pairs, cosine_points, self_trained, whitened
from crossview.matching.calibration import Calibration
from crossview.matching.constraints import Constraints
from crossview.matching.linkage import Floats, Points, Tree, average_linkage
from crossview.matching.neighbours import nearest_neighbours
from crossview.runtime import defaults
from crossview.runtime.progress import task
from crossview.steps.scaling import squared_norms

#: The most tracks that the adaptation is fitted on, and the most whose pairs are measured.
_FITTED, _MEASURED = 3000, 500
#: The pile is adapted to if it has this many groups that are as far apart as all but this share of strangers.
_ENOUGH_GROUPS, _CLEARLY_APART = 6, 0.05
#: A tiny pile is cut as if each individual had this many others to be confused with.
_FEWEST_RIVALS = 10
#: Without a calibration, strangers' log distances are taken to be normal, with this deviation.
_USUAL_DEVIATION = 0.2
#: If a pile's farthest tenth of pairs is under this share of strangers' usual, the scene makes everyone look alike.
_FAR_PAIRS, _USUAL_RATIO, _MOST_TIGHTENING = 0.9, 0.75, 0.5
#: After whitening, the cosine of the nearest stranger grows by about `_TAIL` times the log of the number of
#: individuals, for networks and colour features alike. Look-alikes make that up to `_HEAVIEST_TAIL` times what a
#: normal distribution of the same deviation would give.
_TAIL, _TAIL_START, _HEAVIEST_TAIL = 0.06, 20.0, 2.0
#: By the share of tracks that found a partner, the bonus in cosine for each side of a merge that is one track. Where
#: nearly all recur, a leftover probably does too. Where hardly any do, a close pair is probably two look-alikes.
_PARTNERED, _SINGLE_BONUS = (0.2, 0.4, 0.6, 0.85), (-0.05, 0.0, 0.0, 0.02)
#: How far the right cut may be from the chosen one: in cosine, and as a share of a calibrated distance.
_COSINE_MARGIN, _DISTANCE_MARGIN = 0.06, 0.15


@dataclass(frozen=True)
class Cut:
    """A `tree` over `points`, the `similarity` at which to cut it, and the `margin` by which that may be off."""

    points: Points
    tree: Tree
    similarity: float
    margin: float

    def groups(self, margins: float = 0.0) -> Codes:
        """(n,) the groups, with the cut raised by so many margins."""
        return self.tree.cut(self.similarity + margins * self.margin)

    def plausible_counts(self) -> tuple[int, int]:
        """The numbers of groups at either end of the margin."""
        return int(self.groups(-1).max()) + 1, int(self.groups(1).max()) + 1


def cut_pile(
    vectors: Floats,
    spreads: Floats,
    cameras: Codes,
    constraints: Constraints,
    calibration: Calibration | None,
    false_alarm: float,
) -> Cut:
    """Group tracks, from their mean `vectors` (n, length), the variances `spreads` (n,) and their `cameras` (n,).

    A first grouping of a sample tells whether there are enough individuals to adapt to, and keeps those with many
    tracks from dominating the adaptation.
    """
    sample = _sample(len(vectors), _FITTED)
    known, points = constraints.subset(sample), _distance_points(vectors[sample], spreads[sample])
    strangers = _stranger_similarity(points, cameras[sample], known, calibration, vectors)
    rough = _calibrated_cut(points, known, strangers, defaults.MERGE_RATE)
    groups = rough.groups()
    centred = vectors - camera_means(vectors[sample], cameras[sample], groups, cameras.max() + 1)[cameras]
    if rough.tree.cut(strangers(_CLEARLY_APART)).max() + 1 < _ENOUGH_GROUPS:
        return _calibrated_cut(_distance_points(centred, spreads), constraints, strangers, false_alarm)
    return _adapted_cut(whitened(centred, sample, groups), cameras, constraints, false_alarm)


def _sample(count: int, most: int) -> Rows:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _settled(tree: Tree, cut_for: Callable[[Codes], float]) -> float:
    """The right cut depends on the groups that it makes. So start with no merge, and lower it until the two agree."""
    groups, similarity = tree.start, math.inf
    while True:
        similarity = min(similarity, cut_for(groups))
        previous, groups = groups, tree.cut(similarity)
        if groups.max() == previous.max():
            return similarity


def _distance_points(vectors: Floats, spreads: Floats) -> Points:
    """Points whose similarity is minus the mean squared distance between their images, which calibrations measure."""
    centred = vectors - vectors.mean(0)
    return Points(centred * 2**0.5, np.ones(vectors.shape[1], np.float32), -squared_norms(centred) - spreads)


def _stranger_similarity(
    points: Points, cameras: Codes, constraints: Constraints, calibration: Calibration | None, vectors: Floats
) -> Callable[[float], float]:
    """For a rate, the similarity of `_distance_points` that this share of strangers reaches in this scene."""
    unrelated = 2 * float(squared_norms(vectors).mean()) or 1.0

    def usual(rate: float) -> float:
        if calibration is None:
            return -unrelated * math.exp(_USUAL_DEVIATION * NormalDist().inv_cdf(rate))
        return -calibration.pair_cutoff(rate).distance

    rows = _sample(len(cameras), _MEASURED)
    similarities = points.between(rows, rows)[(cameras[rows, None] == cameras[rows]) & (rows[:, None] < rows)]
    ratio = float(np.quantile(similarities, 1 - _FAR_PAIRS)) / usual(_FAR_PAIRS) if len(similarities) > 2 else 1.0
    scale = 1.0 if ratio >= _USUAL_RATIO else max(ratio, _MOST_TIGHTENING)
    return lambda rate: scale * usual(rate)


def _calibrated_cut(
    points: Points, constraints: Constraints, strangers: Callable[[float], float], false_alarm: float
) -> Cut:
    """Stop where an individual has the chance `false_alarm` of being that near to any of the others."""
    tree = average_linkage(points, constraints, -math.inf)
    similarity = _settled(tree, lambda groups: strangers(false_alarm / max(groups.max(), _FEWEST_RIVALS)))
    return Cut(points, tree, similarity, -_DISTANCE_MARGIN * similarity)


def _adapted_cut(vectors: Floats, cameras: Codes, constraints: Constraints, false_alarm: float) -> Cut:
    """Group the whitened `vectors`, learn from the surest pairs of those groups, and group again."""
    rows, lowest = np.arange(len(vectors)), -2 * _COSINE_MARGIN
    with task("Grouping", 3) as advance:
        neighbours = nearest_neighbours(vectors, rows, rows)
        advance()
        first = _cosine_cut(cosine_points(vectors, cameras), constraints, false_alarm, lowest, 0.0, neighbours.rows)
        advance()
        groups = first.groups()
        points = cosine_points(self_trained(vectors, confirmed_pairs(neighbours, cameras, groups)), cameras)
        sure = first.groups(1)
        bonus = float(np.interp((np.bincount(sure)[sure] > 1).mean(), _PARTNERED, _SINGLE_BONUS))
        second = _cosine_cut(points, constraints, false_alarm, lowest, bonus, neighbours.rows)
        advance()
    return second


def _cosine_cut(
    points: Points, constraints: Constraints, false_alarm: float, lowest: float, bonus: float, nearest: Rows
) -> Cut:
    def cut_for(groups: Codes) -> float:
        rate = min(false_alarm / max(groups.max(), 1), 0.5)
        expected = -_TAIL * math.log(_TAIL_START * rate)
        rows = _sample(groups.max() + 1, _MEASURED)
        if len(rows) < _ENOUGH_GROUPS:
            return expected
        similarities = points.means(groups).between(rows, rows)[np.triu_indices(len(rows), 1)]
        low, middle, high = np.quantile(similarities, [NormalDist().cdf(score) for score in (-1, 0, 1)])
        normal = -NormalDist().inv_cdf(rate) * (high - low) / 2
        return float(np.clip(expected, middle + normal, middle + _HEAVIEST_TAIL * normal))

    tree = average_linkage(points, constraints, lowest, bonus, nearest)
    return Cut(points, tree, _settled(tree, cut_for), _COSINE_MARGIN)
