"""k-reciprocal re-ranking (Zhong, Zheng, Cao and Li, CVPR 2017) on sparse neighbour lists."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from crossview.data.labels import Rows
from crossview.evaluation.distances import Distances, DistancesTo, row_blocks
from crossview.runtime.compiled import kernel
from crossview.runtime.errors import InputError
from crossview.runtime.floors import MIN_DISTANCE


def _neighbours(vectors: NDArray[np.float32], count: int) -> tuple[Rows, Distances]:
    """Each row's `count` nearest rows (n, count), itself first, and its squared distance (n,) to the farthest row."""
    nearest, farthest = np.empty((len(vectors), count), np.intp), np.empty(len(vectors), np.float32)
    to_all = DistancesTo(vectors)
    for part in row_blocks(len(vectors), len(vectors)):
        block = to_all(vectors[part])
        farthest[part] = block.max(1)
        np.fill_diagonal(block[:, part], -1)
        some = np.argpartition(block, count - 1, axis=1)[:, :count]
        nearest[part] = np.take_along_axis(some, np.argsort(np.take_along_axis(block, some, 1), axis=1), 1)
    return nearest, np.maximum(farthest, MIN_DISTANCE)


def _graph(nearest: Rows) -> sparse.csr_array:
    """The (n, n) adjacency matrix of the neighbour lists `nearest` (n, count)."""
    rows, count = nearest.shape
    return sparse.csr_array(
        (np.ones(nearest.size, np.float32), nearest.flatten(), np.arange(rows + 1) * count), (rows, rows)
    )


class Reranker:
    """k-reciprocal re-ranking: distances that also count how many reciprocal neighbours two vectors share.

    Parameters
    ----------
    vectors : array of shape (n, d)
        The embeddings of the queries and the gallery together.
    k1 : int, default=20
        The size of a neighbourhood.
    k2 : int, default=6
        The number of nearest neighbours whose neighbourhoods are averaged (local query expansion).
    original_weight : float, default=0.3
        The weight of the original distance in the result, the paper's lambda. The Jaccard distance gets the rest.

    Examples
    --------
    >>> vectors = np.random.default_rng(0).normal(size=(50, 8))
    >>> queries, gallery = np.arange(10), np.arange(10, 50)
    >>> crossview.Reranker(vectors).distances_to(gallery)(queries).shape
    (10, 40)
    """

    def __init__(self, vectors: ArrayLike, k1: int = 20, k2: int = 6, original_weight: float = 0.3) -> None:
        self.vectors, self.original_weight = np.asarray(vectors, np.float32), original_weight
        if min(k1, k2) < 1 or not 0 <= original_weight <= 1 or not np.isfinite(self.vectors).all():
            raise InputError("Re-ranking needs finite vectors, k1 and k2 of 1 or more, and a weight from 0 to 1.")
        nearest, self.farthest = _neighbours(self.vectors, min(max(k1 + 1, k2), len(self.vectors)))
        wide, narrow = (graph * graph.T for k in (k1, round(k1 / 2)) for graph in [_graph(nearest[:, : k + 1])])
        # Expand each neighbourhood with a neighbour's own, half-sized one, if over two thirds of that are already in
        # it.
        shared = (wide * (wide @ narrow.T)).tocsr()
        shared.data = (3 * shared.data > 2 * narrow.sum(1)[shared.indices]).astype(np.float32)
        shared.eliminate_zeros()
        weights = (wide + shared @ narrow).tocoo()
        for part in row_blocks(weights.nnz, self.vectors.shape[1]):
            rows = weights.row[part]
            squared = np.square(self.vectors[rows] - self.vectors[weights.col[part]]).sum(1)
            weights.data[part] = np.exp(-squared / self.farthest[rows])
        weights.data /= weights.sum(1)[weights.row]
        averaged = nearest[:, :k2]
        self.weights = (_graph(averaged) @ weights.tocsr() / averaged.shape[1]).astype(np.float32)

    def distances_to(self, gallery: Rows) -> Callable[[Rows], Distances]:
        """Return a function from query rows (n_queries,) to their re-ranked distances (n_queries, n_gallery).

        The query rows and `gallery` (n_gallery,) are row numbers of `vectors`.
        """
        to_gallery, by_neighbour = DistancesTo(self.vectors[gallery]), self.weights[gallery].tocsc()

        def distances(query: Rows) -> Distances:
            query_weights, overlap = self.weights[query], np.zeros((len(query), len(gallery)), np.float32)
            _overlap(_arrays(query_weights), _arrays(by_neighbour), overlap)
            plain = to_gallery(self.vectors[query]) / self.farthest[query, None]
            jaccard: Any = 1 - overlap / (2 - overlap)
            return (1 - self.original_weight) * jaccard + self.original_weight * plain

        return distances


def _arrays(matrix: Any) -> tuple[Any, ...]:
    return matrix.indptr, matrix.indices, matrix.data


@kernel
def _overlap(query: tuple[Any, ...], gallery: tuple[Any, ...], out: Distances) -> None:
    """Sums of elementwise minima between CSR query rows and CSC gallery rows."""
    (starts, neighbours, weights), (column_starts, members, member_weights) = query, gallery
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            for other in range(column_starts[neighbours[entry]], column_starts[neighbours[entry] + 1]):
                out[row, members[other]] += min(weights[entry], member_weights[other])
