"""Pairs of unlabelled pictures that probably show one individual, and whether there are any."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from crossview.data.labels import Codes, Rows
from crossview.evaluation.distances import row_blocks
from crossview.runtime.floors import MIN_DISTANCE

#: The neighbours that are kept for each row.
CANDIDATES = 80
#: The nearest neighbours, whose spread sets the scale of the distances.
_CROWD = 20
#: A partner's odds fall by a factor of e over this share of that spread.
_TEMPERATURE = 0.25
_SINKHORN_STEPS = 30
_MAX_EXPONENT = 100
#: A camera's mean is shrunk towards the overall mean as if that were this many more of its pictures.
_PRIOR_PICTURES = 5


def without_camera_means(vectors: NDArray[Any], cameras: Codes) -> NDArray[Any]:
    """(n, length) less the mean of each row's camera, which holds its lighting and background."""
    centred, sizes = vectors - vectors.mean(0), np.bincount(cameras)
    for camera in np.flatnonzero(sizes > 1):
        rows = cameras == camera
        centred[rows] -= centred[rows].sum(0) / (sizes[camera] + _PRIOR_PICTURES)
    return centred


@dataclass(frozen=True)
class Neighbours:
    """For each row, its nearest rows in other views and their squared distances: (n, k) each, nearest first.

    Where there are fewer than k, the rest of the distances are infinite.
    """

    rows: Rows
    distances: NDArray[np.float32]

    @classmethod
    def empty(cls, queries: int, among: int) -> Self:
        """Room for the neighbours of so many `queries`, `among` so many rows."""
        shape = queries, min(CANDIDATES, among)
        return cls(np.empty(shape, np.intp), np.empty(shape, np.float32))

    def sorted(self) -> "Neighbours":
        """Nearest first again, after the distances have changed."""
        order = np.argsort(self.distances, 1, kind="stable")
        return Neighbours(np.take_along_axis(self.rows, order, 1), np.take_along_axis(self.distances, order, 1))


def nearest_neighbours(vectors: NDArray[Any], views: Codes, queries: Rows, same_view: bool = False) -> Neighbours:
    """The neighbours of the rows `queries` among `vectors` (n, length): in the other views, or else in their own."""
    found = Neighbours.empty(len(queries), len(vectors))
    count = found.rows.shape[1]
    norms = np.einsum("ij,ij->i", vectors, vectors)
    for part in row_blocks(len(queries), len(vectors)):
        rows = queries[part]
        block = (-2 * vectors[rows]) @ vectors.T
        block += norms
        block[(views[rows, None] == views) != same_view] = np.inf
        block[np.arange(len(rows)), rows] = np.inf
        nearest = np.argpartition(block, count - 1, axis=1)[:, :count]
        ranked = Neighbours(nearest, np.take_along_axis(block, nearest, 1) + norms[rows, None]).sorted()
        found.rows[part], found.distances[part] = ranked.rows, ranked.distances
    return found


def likeliest_pairs(neighbours: Neighbours) -> Rows:
    """(pairs, 2) rows that are each other's likeliest partner, the surest first. Every row must have a neighbour.

    A plain-looking picture lies near many others without matching them. So the rows compete for partners: Sinkhorn's
    scaling makes each row's chances sum to one, whether it is choosing or being chosen.
    """
    known, rows = np.isfinite(neighbours.distances), np.arange(len(neighbours.rows))
    distances = np.where(known, neighbours.distances, neighbours.distances[:, :1]).astype(np.float64)
    temperature = max(_TEMPERATURE * distances[:, :_CROWD].std(1).mean(), MIN_DISTANCE)
    exponents = ((np.median(distances[:, 0]) - distances[known]) / temperature).clip(-_MAX_EXPONENT, _MAX_EXPONENT)
    odds = sparse.csr_array((np.exp(exponents), (np.nonzero(known)[0], neighbours.rows[known])), (len(rows), len(rows)))
    odds, scales = odds + odds.T, np.ones(len(rows))
    for _ in range(_SINKHORN_STEPS):
        scales = np.sqrt(scales / (odds @ scales))
    chances = (odds * scales * scales[:, None]).tocsr()
    best = chances.argmax(1)
    first = rows[(best[best] == rows) & (rows < best)]
    first = first[np.argsort(-chances[first, best[first]], kind="stable")]
    return np.stack([first, best[first]], 1)


def match_evidence(neighbours: Neighbours) -> tuple[float, float]:
    """How far the nearest neighbours stand out from the next ones, less and plus its standard error.

    Among strangers, the gap between the k-th and the next distance shrinks about as 1 / k, or a little more slowly.
    True matches widen the first gaps. So the span of the nearest few is compared with what the following ones
    predict, once for individuals with few pictures and once for those with many. The larger ratio counts. It is
    under 1 if nobody appears twice. With too few neighbours to tell, the range is from 0 to infinity.
    """
    counts = np.isfinite(neighbours.distances).sum(1)
    usual, ranges = int(np.median(counts)), []
    distances = neighbours.distances[counts >= usual].astype(np.float64)
    for near in {min(near, usual // 4) for near in (5, CANDIDATES // 4)} - {0, 1}:
        gaps = 1 / np.arange(1, 4 * near)
        first = (distances[:, near - 1] - distances[:, 0]) / gaps[: near - 1].sum()
        following = (distances[:, 4 * near - 1] - distances[:, near - 1]).mean() / gaps[near - 1 :].sum()
        if following > 0:
            error = first.std() / np.sqrt(len(first))
            ranges.append(((first.mean() - error) / following, (first.mean() + error) / following))
    return max(ranges, default=(0.0, np.inf))
