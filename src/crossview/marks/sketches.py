"""Sketches, by which the pictures worth verifying are found: Hamming embedding with a vote on the rotation.

Each keypoint is one 64-bit code. From the highest bit down it has the keypoint's visual word, its angle, and the signs
of its descriptor's offset from that word. Zeros fill the rest of the sketch.
"""

import numpy as np
from numpy.typing import NDArray

from crossview.marks.body import Floats
from crossview.marks.layout import DIMENSIONS, SKETCH_CODES, Marks, shipped
from crossview.runtime.compiled import kernel

Codes = NDArray[np.int64]

_ANGLE_BITS = 6
_ANGLES = 2**_ANGLE_BITS
_WORD_SHIFT = DIMENSIONS + _ANGLE_BITS
_SIGNS = 2**DIMENSIONS - 1
_ROTATIONS = 16
#: By the number of signs that differ, what a pair of keypoints counts for. Half of them differ by chance.
_VOTES = np.maximum(1 - np.arange(DIMENSIONS + 1, dtype=np.float32) / (DIMENSIONS / 2), 0) ** 5
#: Votes are divided by the root of the number of keypoints plus this, so that a near-empty picture cannot lead.
_PRIOR_KEYPOINTS = 30


def _codes(keypoints: Marks, rows: Codes, words: Codes, similarities: Floats) -> Codes:
    """For these `rows` of the keypoints, each under one of the `words`."""
    offsets = keypoints.descriptors[rows] - shipped("words")[words] * similarities[rows, words, None]
    angles = np.floor(keypoints.frames[rows, 3] * (_ANGLES / (2 * np.pi))).astype(np.int64) % _ANGLES
    return np.asarray(words << _WORD_SHIFT | angles << DIMENSIONS | (offsets > 0) @ (1 << np.arange(DIMENSIONS)))


def sketch_of(keypoints: Marks) -> bytes:
    """Of the first keypoints, which are the strongest."""
    similarities = keypoints.descriptors[:SKETCH_CODES] @ shipped("words").T
    codes = _codes(keypoints, np.arange(len(similarities)), similarities.argmax(1), similarities)
    return np.pad(codes, (0, SKETCH_CODES - len(codes))).astype("<i8").tobytes()


def votes(query: Marks, sketches: Codes) -> Floats:
    """(n,) how alike the `query`'s keypoints are to each of the `sketches` (n, SKETCH_CODES)."""
    if not len(query.descriptors):
        return np.zeros(len(sketches), np.float32)
    by_word = shipped("words") @ query.descriptors.T
    words, nearest = np.arange(len(by_word)), by_word.argmax(1)
    second = np.where(np.arange(by_word.shape[1]) == nearest[:, None], -1, by_word).argmax(1)
    table = np.column_stack([_codes(query, rows, words, by_word.T) for rows in (nearest, second)])
    return _count_votes(table, sketches, _VOTES)


@kernel
def _count_votes(table: Codes, sketches: Codes, worth: Floats) -> Floats:
    """`table` (words, 2) has the codes of the query's two nearest keypoints to each word."""
    totals, by_rotation = np.zeros(len(sketches), np.float32), np.zeros(_ROTATIONS, np.float32)
    for row in range(len(sketches)):
        by_rotation[:], count = 0, 0
        for code in sketches[row]:
            if code == 0:
                break
            count += 1
            for slot in range(2):
                own = table[(code >> _WORD_SHIFT) & (len(table) - 1), slot]
                turn = ((code >> DIMENSIONS) - (own >> DIMENSIONS)) & (_ANGLES - 1)
                by_rotation[turn // (_ANGLES // _ROTATIONS)] += worth[_ones((code ^ own) & _SIGNS)]
        for one in range(_ROTATIONS):
            totals[row] = max(totals[row], by_rotation[one] + by_rotation[one - 1])
        totals[row] /= np.sqrt(count + _PRIOR_KEYPOINTS)
    return totals


@kernel
def _ones(bits: int) -> int:
    """The number of set bits in a positive number."""
    bits -= (bits >> 1) & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    return (((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56) & 0x7F
