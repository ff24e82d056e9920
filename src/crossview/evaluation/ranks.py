"""The ranks of each query's true matches, found by counting instead of sorting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Rows
from crossview.runtime.compiled import kernel

#: With more true matches than this, sorting the row once is faster than one pass over it for each match.
_SORT_ABOVE = 256


@kernel
def _count_up_to(row: NDArray[Any], limit: float) -> int:
    count = np.int32(0)
    for i in range(len(row)):
        count = np.int32(count + np.int32(row[i] <= limit))
    return int(count)


@kernel
def rank_matches(
    distances: NDArray[Any], match_starts: Rows, matches: Rows, skip_starts: Rows, skipped: Rows,
    start: int, stop: int, first: NDArray[np.intp], precision: NDArray[np.float64],
) -> None:  # fmt: skip
    """For the queries start..stop of `distances` (n_queries, n_gallery), fill `first` and `precision` (n_queries,).

    `first` gets the rank of the first true match: 0 if there is none, and -1 if a distance is NaN. `precision` gets the
    average precision. The true matches and the pairs to skip, which do not overlap, are each given as the row starts
    and column indices of a CSR matrix.
    """
    for query in range(start, stop):
        row = distances[query]
        if _count_up_to(row, row.dtype.type(np.inf)) < len(row):
            first[query] = -1
            continue
        found = np.sort(row[matches[match_starts[query] : match_starts[query + 1]]])
        left_out = np.sort(row[skipped[skip_starts[query] : skip_starts[query + 1]]])
        if len(found) > _SORT_ABOVE:
            nearer = np.searchsorted(np.sort(row), found, side="right")
        else:
            nearer = np.array([np.intp(_count_up_to(row, limit)) for limit in found])
        # A wrong image at the same distance counts as nearer: ties go against the query.
        wrong = nearer - np.searchsorted(found, found, side="right") - np.searchsorted(left_out, found, side="right")
        for k in range(len(found)):
            precision[query] += (k + 1) / (wrong[k] + k + 1) / len(found)
        first[query] = wrong[0] + 1 if len(found) else 0
