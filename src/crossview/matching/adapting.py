"""Fitting the comparison of vectors to one pile of them, without labels."""

import numpy as np
from scipy import linalg

from crossview.data.labels import Codes, Rows, codes
from crossview.evaluation.distances import group_sums
from crossview.matching.linkage import Floats, Points
from crossview.matching.neighbours import Neighbours, corrected, mutual_pairs, without_camera_means
from crossview.steps.scaling import lengths

#: The ridge of the whitening, as a share of the total variance: a constant, plus this much over the number of
#: individuals. With few of them, the strong directions are the individuals themselves, and must be left alone.
_RIDGE, _RIDGE_PER_INDIVIDUAL = 1 / 256, 0.5
#: In the whitening, no group weighs more than this many average ones.
_HEAVIEST_GROUP = 3.0
#: Strangers look more alike on one camera, and so does one individual. So such pairs need this much more cosine.
_SAME_CAMERA_PENALTY = 0.05
#: The penalty takes a column for each camera, so it is kept for the busiest ones.
_PENALISED_CAMERAS = 64
_SELF_RIDGE, _SELF_PAIRS = 4.0, 2000


def unit_rows(vectors: Floats) -> Floats:
    """`vectors` (n, length) at length one."""
    return vectors / lengths(vectors)


def camera_means(vectors: Floats, cameras: Codes, groups: Codes, camera_count: int) -> Floats:
    """(camera_count, length) what to subtract from each camera's vectors, to centre them and remove its lighting.

    Each of the `groups` (n,) counts once per camera, or a camera that mostly sees one individual would lose them.
    """
    cells = codes(groups, cameras)
    centres = group_sums(vectors, cells) / np.bincount(cells)[:, None].astype(np.float32)
    owners = cameras[np.unique(cells, return_index=True)[1]]
    means = np.tile(centres.mean(0), (camera_count, 1))
    means[owners] = centres - without_camera_means(centres, owners)
    return means


def damped(vectors: Floats, changes: Floats, ridge: float) -> Floats:
    """`vectors` (n, length) times (I + D'D / ridge)^(-1/2) for D = `changes` (m, length), at length one."""
    wide = len(changes) < changes.shape[1]
    strengths, axes = linalg.eigh(changes @ changes.T if wide else changes.T @ changes, driver="evd")
    axes = unit_rows(axes.T @ changes).T if wide else axes
    return unit_rows(vectors - ((vectors @ axes) * (1 - (1 + strengths.clip(0) / ridge) ** -0.5)) @ axes.T)


def whitened(centred: Floats, sample: Rows, groups: Codes) -> Floats:
    """Unit vectors in which what many individuals share, such as a dark coat or a pose, counts for less.

    It is fitted on the rows `sample` (m,) of `centred` (n, length), whose rough `groups` are (m,).
    """
    vectors, sizes = unit_rows(centred), np.bincount(groups)
    weights = np.minimum(1, _HEAVIEST_GROUP * sizes.mean() / sizes)[groups]
    changes = vectors[sample] * np.sqrt(weights / weights.sum(), dtype=np.float32)[:, None]
    return damped(vectors, changes, _RIDGE + _RIDGE_PER_INDIVIDUAL / len(sizes))


def confirmed_pairs(neighbours: Neighbours, cameras: Codes, groups: Codes) -> Rows:
    """(m, 2) mutual nearest neighbours, across cameras if there are several, that also share one of the `groups`."""
    other_view = (cameras[:, None] != cameras[neighbours.rows]) | ~cameras.any()
    distances = np.where(other_view, neighbours.distances, np.inf)
    order = np.argsort(distances, 1, kind="stable")
    nearest = Neighbours(np.take_along_axis(neighbours.rows, order, 1), np.take_along_axis(distances, order, 1))
    pairs = mutual_pairs(corrected(nearest))
    return pairs[groups[pairs[:, 0]] == groups[pairs[:, 1]]]


def self_trained(vectors: Floats, pairs: Rows) -> Floats:
    """Unit vectors in which the changes within `pairs` (m, 2) of one individual count for less."""
    if not len(pairs):
        return vectors
    pairs = pairs[:: -(-len(pairs) // _SELF_PAIRS)]
    return damped(vectors, vectors[pairs[:, 0]] - vectors[pairs[:, 1]], _SELF_RIDGE * (1 + len(pairs) / 200))


def cosine_points(vectors: Floats, cameras: Codes) -> Points:
    """Points whose similarity is the cosine of the unit `vectors`, less a penalty within one of several cameras."""
    busiest = np.argsort(-np.bincount(cameras), kind="stable")[: _PENALISED_CAMERAS if cameras.any() else 0]
    marks = (cameras[:, None] == busiest) * np.float32(_SAME_CAMERA_PENALTY**0.5)
    signs = np.repeat(np.float32([1, -1]), [vectors.shape[1], len(busiest)])
    return Points(np.hstack([vectors, marks]), signs, np.zeros(len(vectors), np.float32))
