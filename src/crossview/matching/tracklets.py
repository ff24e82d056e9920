"""What linking keeps of each track: a summary of its embeddings, and where and when it began and ended."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Rows

Floats = NDArray[np.float64]

#: A track continues another if it begins within this many seconds of the other's end, and no further away than
#: `_REACH` plus `_SPEED` a second. Both are in lengths of the box's longer side, of which a walk covers 0.85 a second.
_MAX_GAP_SECONDS, _REACH, _SPEED = 2.0, 0.5, 1.0


#: The variance of a pair of tracks counts for at most this share of the median distance between strangers.
_MAX_NOISE = 0.6


class Separations(NamedTuple):
    """How far apart pairs of tracks are, in squared distance."""

    between: Floats  # of the two means
    variances: Floats  # the sum of the two tracks'

    @property
    def average(self) -> Floats:
        """The mean distance from one track's crops to the other's."""
        return self.between + self.variances

    def rescaled(self, median: float) -> Floats:
        """The distance between the means, on the scale of single images, for which strangers have this `median`.

        Averaging crops removes noise, which brings everyone closer. This puts strangers back where they were, and
        leaves one individual's tracks close. For unit vectors it is nearly the cosine distance of the means.
        """
        return self.between / (1 - np.minimum(self.variances / median, _MAX_NOISE))


@dataclass(frozen=True)
class Tracklets:
    """One row per track. Crops are weighted by their quality."""

    means: NDArray[np.float32]  # (n, dimensions)
    variances: Floats  # (n,): the mean squared distance of the track's crops from their mean
    weights: Floats  # (n,): the sum of the crops' weights, or 0 without a crop
    square_weights: Floats  # (n,): the sum of their squares
    #: (n, 5) each: the seconds, then left, top, right and bottom, of the first box and of the last.
    starts: Floats
    ends: Floats

    @classmethod
    def empty(cls, count: int, dimensions: int) -> Self:
        """`count` tracks without crops."""
        return cls(np.zeros((count, dimensions), np.float32), *np.zeros((3, count)), *np.zeros((2, count, 5)))

    def __len__(self) -> int:
        return len(self.means)

    def clear(self, row: int) -> None:
        """Overwrite all that is known of one track."""
        for column in vars(self).values():
            column[row] = 0

    def add(self, row: int, vector: NDArray[np.float32], weight: float) -> None:
        """Add one crop's embedding (dimensions,) to a track, by the weighted form of Welford's update."""
        self.weights[row] += weight
        self.square_weights[row] += weight**2
        share, offset = weight / self.weights[row], vector - self.means[row]
        self.means[row] += share * offset
        self.variances[row] = (1 - share) * (self.variances[row] + share * float(offset @ offset))

    def separations(self, first: Rows, second: Rows) -> Separations:
        """Of each track in `first` from each in `second`, with shape (len(first), len(second))."""
        one, other = self.means[first], self.means[second]
        # In float32: a live search has a few queries, so converting the whole memory would take most of its time.
        norms = np.vecdot(one, one)[:, None] + np.vecdot(other, other)
        between = np.maximum(norms - 2 * one @ other.T, 0).astype(float)
        return Separations(between, self.variances[first, None] + self.variances[second])

    def pair_separations(self, first: Rows, second: Rows) -> Separations:
        """Of the pairs of tracks in `first` and `second`. All have shape (n_pairs,)."""
        between = np.square(self.means[first] - self.means[second]).sum(1, dtype=float)
        return Separations(between, self.variances[first] + self.variances[second])

    def own_distances(self, rows: Rows) -> Floats:
        """The mean squared distance between two different crops, for each of these tracks that has several."""
        unlike_pairs = 1 - self.square_weights[rows] / np.maximum(self.weights[rows] ** 2, np.finfo(float).tiny)
        several = (self.weights[rows] > 0) & (unlike_pairs > 0.5)  # more than two crops of equal weight
        return 2 * self.variances[rows][several] / unlike_pairs[several]

    def continues(self, later: Rows, earlier: Rows) -> NDArray[np.bool_]:
        """Whether a track began just after another ended, and close by. The two arrays of rows broadcast."""
        start, end = self.starts[later], self.ends[earlier]
        gap, shift = start[..., 0] - end[..., 0], start[..., 1:] - end[..., 1:]
        moved = np.linalg.norm(shift[..., :2] + shift[..., 2:], axis=-1) / 2
        length = (end[..., 3:] - end[..., 1:3]).max(-1)
        return (gap > 0) & (gap <= _MAX_GAP_SECONDS) & (moved <= (_REACH + _SPEED * gap) * length)
