"""Squared Euclidean distances, the one score that every model shares."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.runtime.resources import batches, cuda_in_use

Distances = NDArray[np.float32]
#: A score in place of the distance: from queries (n_queries, d) and a gallery (n_gallery, d) to (n_queries, n_gallery).
Comparison = Callable[[NDArray[Any], NDArray[Any]], Distances]

_BLOCK_ENTRIES = 2**24
#: A distance below this fraction of the query's squared norm is rounding error, and is set to zero.
_CANCELLATION = 1e-12


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of rows small enough for a block of distances to stay near 100 MB."""
    return batches(rows, max(_BLOCK_ENTRIES // max(columns, 1), 1))


def _as_float64(vectors: ArrayLike, on_cuda: bool) -> Any:
    array = np.ascontiguousarray(vectors, np.float64)
    if not on_cuda:
        return array
    import torch

    return torch.tensor(array, device="cuda")


class DistancesTo:
    """Call it with queries (n_queries, d) to get their squared distances (n_queries, n_gallery) to a fixed gallery.

    They are computed in float64, so that equal vectors tie exactly.
    """

    def __init__(self, gallery: ArrayLike) -> None:
        self._on_cuda = cuda_in_use()  # asked once: the answer changes when something imports PyTorch
        self._gallery = _as_float64(gallery, self._on_cuda)
        self._norms = (self._gallery**2).sum(1)

    def __call__(self, queries: ArrayLike) -> Distances:
        rows = _as_float64(queries, self._on_cuda)
        out = np.empty((len(rows), len(self._gallery)), np.float32)
        for part in row_blocks(*out.shape):
            norms = (rows[part] ** 2).sum(1)[:, None]
            block = (-2 * rows[part]) @ self._gallery.T
            block += norms
            block += self._norms
            block[block < _CANCELLATION * norms] = 0
            out[part] = block if isinstance(block, np.ndarray) else block.cpu().numpy()
        return out


def scores_to(gallery: NDArray[Any], comparison: Comparison | None) -> Callable[[NDArray[Any]], Distances]:
    """`DistancesTo(gallery)`, or the same by a `comparison`."""
    return DistancesTo(gallery) if comparison is None else lambda queries: comparison(queries, gallery)


def squared_distances(queries: ArrayLike, gallery: ArrayLike) -> Distances:
    """Squared Euclidean distances (n_queries, n_gallery) from `queries` (n_queries, d) to `gallery` (n_gallery, d).

    >>> crossview.squared_distances([[0, 0]], [[3, 4], [1, 0]]).tolist()
    [[25.0, 1.0]]
    """
    return DistancesTo(gallery)(queries)


def group_sums(rows: NDArray[Any], groups: NDArray[np.intp]) -> NDArray[Any]:
    """(n_groups, length): the sum of the `rows` (n, length) in each of the `groups` (n,), numbered from 0."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    sums, starts = np.empty((len(sizes), rows.shape[1]), rows.dtype), sizes.cumsum() - sizes
    for size in np.unique(sizes):  # on small groups, this is several times as fast as `np.add.reduceat`
        alike = np.flatnonzero(sizes == size)
        sums[alike] = rows[order[starts[alike] + np.arange(size)[:, None]]].sum(0)
    return sums


def pool(vectors: NDArray[np.float32], groups: NDArray[np.intp]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The mean (n_groups, d) and total variance (n_groups,) of the `vectors` (n, d) in each of the `groups` (n,).

    The average squared distance from a group's vectors to a point is the squared distance from their mean plus their
    variance. Without the variance, a group would be closer to every other identity than its images are, and would pass
    thresholds that were calibrated on single images.
    """
    sizes = np.bincount(groups)
    centres = (group_sums(vectors.astype(np.float64), groups) / sizes[:, None]).astype(np.float32)
    return centres, (np.bincount(groups, np.square(vectors - centres[groups]).sum(1)) / sizes).astype(np.float32)
