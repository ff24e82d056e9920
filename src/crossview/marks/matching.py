"""Matching the marks of two pictures: mutual nearest neighbours, which count if those around them move alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from crossview.marks.body import Floats
from crossview.marks.layout import GRID, KEYPOINTS, Marks
from crossview.runtime.compiled import kernel

#: For keypoints and the grid, how far apart matches may be to support each other. A body bends, so only near ones do.
_REACH = (54.0, 40.0)
#: A supporting match may be this many pixels from where it is expected, and this share of its distance.
_TOLERANCE = 8.0
_STRETCH = 0.2
#: How much two matches may differ in their rotation and scale, as a share of the scale.
_TWIST = 0.5
#: A row or column number fits in these lowest bits of a similarity, so one maximum finds both.
_INDEX_BITS = 1023
#: Keypoints within this many pixels describe the same mark.
_SAME_MARK = 14.0
_MIN_SUPPORT = 3
_MAX_SHOWN = 40


@kernel
def _mutual(bits: NDArray[np.int32]) -> NDArray[np.int64]:
    """(m, 2) from similarities viewed as integers, whose order positive floats keep."""
    best_rows, best_columns = np.zeros(bits.shape[1], np.int32), np.zeros(bits.shape[0], np.int32)
    for row in range(bits.shape[0]):
        best = np.int32(0)
        for column in range(bits.shape[1]):
            value = np.int32(bits[row, column] & np.int32(~_INDEX_BITS))
            best = max(best, np.int32(value | np.int32(column)))
            best_rows[column] = max(best_rows[column], np.int32(value | np.int32(row)))
        best_columns[row] = best
    pairs, count = np.empty((bits.shape[0], 2), np.int64), 0
    for row in range(bits.shape[0]):
        column = best_columns[row] & _INDEX_BITS
        if best_columns[row] > _INDEX_BITS and best_rows[column] & _INDEX_BITS == row:
            pairs[count, 0], pairs[count, 1] = row, column
            count += 1
    return pairs[:count]


@kernel
def _support(first: Floats, second: Floats, reach: float) -> Floats:
    """(m,) for matched frames (m, 4), how many others lie where the match's own rotation and scale put them."""
    count = len(first)
    support, real, imaginary = np.zeros(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for one in range(count):
        scale, angle = second[one, 2] / first[one, 2], second[one, 3] - first[one, 3]
        real[one], imaginary[one] = scale * np.cos(angle), scale * np.sin(angle)
    for one in range(count):
        a, b = real[one], imaginary[one]
        for other in range(count):
            x, y = first[other, 0] - first[one, 0], first[other, 1] - first[one, 1]
            apart = x * x + y * y
            if apart > 4 and apart < reach * reach:  # one keypoint may come twice, with two angles
                error = (second[other, 0] - second[one, 0] - a * x + b * y) ** 2
                error += (second[other, 1] - second[one, 1] - b * x - a * y) ** 2
                twist = (real[other] - a) ** 2 + (imaginary[other] - b) ** 2
                support[one] += error < _TOLERANCE**2 + _STRETCH**2 * apart and twist < _TWIST**2 * (a * a + b * b)
    return support


def _verified(first: Marks, second: Marks, reach: float) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The matches (m, 2), their support (m,) and their weight (m,)."""
    similarities = first.descriptors @ second.descriptors.T
    pairs = _mutual(similarities.view(np.int32))
    support = _support(first.frames[pairs[:, 0]], second.frames[pairs[:, 1]], reach)
    return pairs, support, support * similarities[pairs[:, 0], pairs[:, 1]] ** 4


def strengths(query: Marks, others: list[Marks], kind: int) -> NDArray[np.float64]:
    """(len(others),) how well one `kind` of mark matches. It grows like the number of verified matches."""
    return np.sqrt([float(_verified(query, other, _REACH[kind])[2].sum()) for other in others])


def repetition(keypoints: Marks) -> float:
    """About how many keypoints have a look-alike elsewhere on the same body, as among stripes or spots."""
    is_apart = cdist(keypoints.frames[:, :2], keypoints.frames[:, :2]) > _SAME_MARK
    return float(((keypoints.descriptors @ keypoints.descriptors.T * is_apart).max(1, initial=0) ** 4).sum())


def verified_pairs(first: Marks, second: Marks, kind: int) -> NDArray[np.int64]:
    """(m, 2) the rows of the matches that others support, strongest first."""
    pairs, support, weights = _verified(first, second, _REACH[kind])
    order = np.argsort(-weights, kind="stable")
    return pairs[order[support[order] >= _MIN_SUPPORT]]


def matching_points(first: bytes, second: bytes) -> NDArray[Any]:
    """(n, 2, 2) verified matches, strongest first: x and y in each picture, as fractions of its width and height."""
    shown = np.empty((0, 2, 2))
    for kind in (KEYPOINTS, GRID):
        one, other = Marks.read(first, kind), Marks.read(second, kind)
        best = verified_pairs(one, other, kind)[: _MAX_SHOWN // 2]
        shown = np.concatenate([shown, np.stack([one.places[best[:, 0]], other.places[best[:, 1]]], 1)])
    return shown
