"""CMC and mean average precision from a matrix of distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from crossview.data.labels import Codes, Rows, codes_or_apart, track_codes
from crossview.runtime.errors import InputError
from crossview.runtime.resources import thread_map

MAX_RANK = 50
_QUERIES_PER_CALL = 64


@dataclass(frozen=True)
class Scores:
    """The retrieval scores of a set of queries, as `evaluate` returns them.

    Attributes
    ----------
    first_ranks : ndarray of shape (n_queries,)
        The rank of each query's first true match, from 1. It is 0 for a query that has none.
    precisions : ndarray of shape (n_queries,)
        Each query's average precision.
    max_rank : int
        The length of `cmc`.
    """

    first_ranks: NDArray[np.intp]
    precisions: NDArray[np.float64]
    max_rank: int = MAX_RANK

    @property
    def unmatched(self) -> int:
        """The number of queries with no valid match, which `cmc` and `mean_ap` leave out."""
        return int((self.first_ranks == 0).sum())

    @property
    def cmc(self) -> NDArray[np.float64]:
        """The CMC curve (max_rank,): `cmc[k - 1]` is the fraction of queries with a true match in their top k."""
        ranks = self.first_ranks[self.first_ranks > 0]
        return np.bincount(ranks, minlength=self.max_rank + 1)[1 : self.max_rank + 1].cumsum() / len(ranks)

    @property
    def mean_ap(self) -> float:
        """Mean average precision, not interpolated: the precision at each true match, averaged per query first."""
        return float(self.precisions[self.first_ranks > 0].mean())

    def __repr__(self) -> str:
        return f"Scores(rank1={self.cmc[0]:.4f}, mean_ap={self.mean_ap:.4f}, unmatched={self.unmatched})"


class NoMatchError(InputError):
    """No query has a valid match in the gallery, so there is nothing to score."""


def join_scores(parts: Sequence[Scores]) -> Scores:
    """Concatenate the scores of several blocks of queries."""
    ranks = np.concatenate([part.first_ranks for part in parts])
    if not ranks.any():
        raise NoMatchError(
            "No query has a true match in the gallery, once near-copies and those from its own camera or track are "
            "left out. "
            "Check that the same identities appear on both sides, under different cameras."
        )
    return Scores(ranks, np.concatenate([part.precisions for part in parts]), parts[0].max_rank)


def equal_pairs(query: Codes, gallery: Codes) -> sparse.csr_array:
    """A sparse (n_queries, n_gallery) mask of the pairs with equal codes, built without comparing every pair."""
    width = max(query.max(initial=0), gallery.max(initial=0)) + 1
    left, right = (
        sparse.csr_array((np.ones(len(side), bool), side, np.arange(len(side) + 1)), (len(side), width))
        for side in (query, gallery)
    )
    return left @ right.T


def rank_queries(distances: NDArray[Any], same: Any, left_out: Any, max_rank: int = MAX_RANK) -> Scores:
    """Score `distances` (n_queries, n_gallery).

    `same` marks the pairs of one identity, and `left_out` the pairs to ignore. Both are sparse masks of that shape.
    """
    from crossview.evaluation.ranks import rank_matches

    indices: tuple[Rows, Rows, Rows, Rows] = tuple(
        part.astype(np.intp) for pairs in (same > left_out, left_out) for part in (pairs.indptr, pairs.indices)
    )
    count = len(distances)
    first, precision = np.zeros(count, np.intp), np.zeros(count)
    thread_map(
        lambda start: rank_matches(distances, *indices, start, min(start + _QUERIES_PER_CALL, count), first, precision),
        range(0, count, _QUERIES_PER_CALL),
    )
    if (first < 0).any():
        raise InputError(f"The distances of query {np.argmax(first < 0)} hold NaN. Check the embeddings.")
    return Scores(first, precision, max_rank)


def source_codes(identities: ArrayLike, cameras: ArrayLike | None, tracks: ArrayLike | None) -> list[Codes]:
    """Up to two arrays (n,) of codes. Rows with equal codes are too easy a match to count.

    That is the case for one identity under one camera, and for one track.
    """
    sources = []
    if cameras is not None and len(np.unique(np.asarray(cameras))) > 1:
        sources.append(codes_or_apart(cameras, identities))
    if tracks is not None:
        sources.append(track_codes(identities, cameras, tracks))
    return sources


def evaluate(
    distances: ArrayLike,
    query_ids: ArrayLike,
    gallery_ids: ArrayLike,
    query_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
    *,
    query_tracks: ArrayLike | None = None,
    gallery_tracks: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    max_rank: int = MAX_RANK,
) -> Scores:
    """Compute the CMC curve and mean average precision from a matrix of distances.

    Gallery images of the query's identity are ignored if they come from the query's track, or from its camera (unless
    there is only one camera). Ties count against the query.

    Parameters
    ----------
    distances : array of shape (n_queries, n_gallery)
        Smaller means more alike. NaN raises `ValueError`.
    query_ids, gallery_ids : arrays of shape (n_queries,) and (n_gallery,)
        The identities. The identity "" matches nothing.
    query_cameras, gallery_cameras, query_tracks, gallery_tracks : arrays of those shapes, optional
        The camera and the track of each image.
    exclude : boolean array of shape (n_queries, n_gallery), or integer array of shape (n_pairs, 2), optional
        More (query, gallery) pairs to ignore. Pass `np.eye(n, dtype=bool)` to score a set against itself.
    max_rank : int, default=50
        The length of the CMC curve.

    Examples
    --------
    >>> scores = crossview.evaluate([[0.1, 0.9], [0.2, 0.7]], ["ann", "bob"], ["ann", "bob"])
    >>> scores.cmc[:2].tolist(), scores.mean_ap
    ([0.5, 1.0], 0.75)
    """
    matrix = np.asarray(distances)
    matrix = np.ascontiguousarray(matrix, np.float32 if matrix.dtype == np.float32 else np.float64)
    if matrix.ndim != 2 or not matrix.size or max_rank < 1:
        raise InputError(f"Expected a (queries, gallery) matrix and max_rank >= 1, not {matrix.shape} and {max_rank}.")

    def both(name: str, query: ArrayLike | None, gallery: ArrayLike | None) -> Any:
        if query is None and gallery is None and name != "ids":
            return None
        sides = np.asarray(query), np.asarray(gallery)
        if (sides[0].shape + sides[1].shape) != matrix.shape:
            raise InputError(
                f"The distances are {matrix.shape}, so query_{name} and gallery_{name} need those lengths."
            )
        return np.concatenate(sides)

    identities = both("ids", query_ids, gallery_ids)
    sources = source_codes(
        identities, both("cameras", query_cameras, gallery_cameras), both("tracks", query_tracks, gallery_tracks)
    )
    same, *easy = (equal_pairs(*np.split(labels, [len(matrix)])) for labels in (codes_or_apart(identities), *sources))
    return join_scores([rank_queries(matrix, same, sum(easy, _excluded(exclude, matrix.shape)), max_rank)])


def _excluded(exclude: ArrayLike | None, shape: tuple[int, ...]) -> sparse.csr_array:
    pairs = np.asarray([] if exclude is None else exclude)
    if not pairs.size:
        return sparse.csr_array(shape, dtype=bool)
    if pairs.dtype == bool and pairs.shape == shape:
        return sparse.csr_array(pairs)
    if pairs.dtype.kind in "iu" and pairs.shape[1:] == (2,):
        return sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape)
    raise InputError(f"exclude must be a boolean mask of shape {shape}, or rows of (query, gallery) indices.")
