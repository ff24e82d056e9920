"""The prior odds that two groups are one individual, from how individuals are usually seen.

Where most have ten tracks, a lone one is probably a stray. Where nobody has more than two, two pairs are two
individuals. Where nobody passes a camera twice, two tracks from one camera are two individuals.
"""

import numpy as np
from scipy.special import ndtr

from crossview.data.labels import Rows
from crossview.matching.calibration import Floats
from crossview.matching.normalising import Sets
from crossview.matching.scenes import FEW_INDIVIDUALS
from crossview.steps.scaling import squared_norms

#: The sizes that were seen are smoothed by a deviation of their log. Leave-one-out validation picks one of these.
_BANDWIDTHS = 0.1, 0.2, 0.4, 0.8


class GroupPrior:
    """Learnt from some `groups`."""

    def __init__(self, groups: Sets) -> None:
        self._seen, self._counts = np.unique(groups.sizes, return_counts=True)
        self._bandwidth = max(_BANDWIDTHS, key=self._left_out_likelihood)
        self._same_camera, self._other_camera = _camera_ratios(groups)

    def _kernels(self, sizes: Rows, bandwidth: float) -> Floats:
        """(len(sizes), n_seen) how each size that was seen is spread over these."""
        upper, lower = (np.log((sizes[:, None] + half) / self._seen) / bandwidth for half in (0.5, -0.5))
        return np.asarray((ndtr(upper) - ndtr(lower)) / ndtr(np.log(2 * self._seen) / bandwidth))

    def _left_out_likelihood(self, bandwidth: float) -> float:
        kernels = self._kernels(self._seen, bandwidth)
        return float(self._counts @ np.log(kernels @ self._counts - kernels.diagonal() + _assumed(self._seen)))

    def _expected(self, sizes: Rows) -> tuple[Floats, Floats]:
        """How many individuals have each of these sizes; and the most that any size from there up has."""
        distinct = np.union1d(self._seen, sizes)
        counts = self._kernels(distinct, self._bandwidth) @ self._counts + _assumed(distinct)
        places = np.searchsorted(distinct, sizes)
        return counts[places], np.maximum.accumulate(counts[::-1])[::-1][places]

    def _by_size(self, first: Rows, second: Rows, unfinished: Floats | float = 0) -> Floats:
        """An individual with n tracks can be split in about n ways."""
        whole, or_larger = self._expected(both := first + second)
        unions = whole + unfinished * (or_larger - whole)
        return np.asarray(both * unions / (self._expected(first)[0] * self._expected(second)[0]))

    def unfinished(self, sizes: Rows) -> Floats:
        """(k,) for the `sizes` (k,) of all groups amid merging, the share of each one's size that must still grow."""
        return np.asarray(1 - np.minimum(self._expected(sizes)[0] / np.bincount(sizes)[sizes], 1))

    def odds(self, first: Sets, second: Sets, rows: Rows, columns: Rows, unfinished: Floats | float = 0) -> Floats:
        """For these `rows` of `first` with these `columns` of `second`, which broadcast.

        Two `unfinished` groups may be parts of a larger individual, even if nobody has their joint size.
        """
        sizes = first.sizes[rows], second.sizes[columns]
        shared = np.minimum(np.vecdot(first.cameras[rows], second.cameras[columns]) * np.maximum(*sizes), 1)
        by_camera = self._same_camera**shared * self._other_camera ** (1 - shared)
        return np.asarray(self._by_size(*sizes, unfinished) * by_camera)

    def total_odds(self, sizes: Rows, among: Rows) -> Floats:
        """For groups of these `sizes` (m,), the sum of their odds with all groups of the sizes `among`."""
        (own, places), (others, counts) = np.unique(sizes, return_inverse=True), np.unique(among, return_counts=True)
        return (self._by_size(own[:, None], others[None]) @ counts)[places]


def _assumed(sizes: Rows) -> Floats:
    """A few individuals are assumed beside those seen, and their sizes have a heavy tail."""
    return FEW_INDIVIDUALS / (sizes * (sizes + 1))


def _camera_ratios(groups: Sets) -> tuple[float, float]:
    """How much more often than any two tracks, two of one individual are from one camera; and from two cameras.

    The first is never over 1. Groups that keep to one camera may only show that the others were not recognised.
    """
    by_chance = float(np.square(np.average(groups.cameras, 0, groups.sizes)).sum()) if groups.cameras.size else 0
    if not 0 < by_chance < 1:
        return 1.0, 1.0
    sizes, shares = groups.sizes[groups.sizes > 1], groups.cameras[groups.sizes > 1]
    seen = (sizes * squared_norms(shares) - shares.sum(1)) / (sizes - 1)
    own = min(float(seen.sum() + FEW_INDIVIDUALS * by_chance) / (len(seen) + FEW_INDIVIDUALS), by_chance)
    return own / by_chance, (1 - own) / (1 - by_chance)
