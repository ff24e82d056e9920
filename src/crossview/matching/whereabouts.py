"""What time and place say about two tracks, as `Evidence` for the scorer.

That nobody is in two places of one view at once is certain, so it is a constraint: see `together`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from crossview.data.geometry import centres, sides
from crossview.data.labels import Codes, codes
from crossview.matching.calibration import Floats
from crossview.matching.scenes import FEW_INDIVIDUALS
from crossview.matching.thresholds import MAX_RATIO
from crossview.matching.tracks import Tracks

#: In body lengths a second.
_SPRINT = 3.0
#: A track may continue one that ended up to this many seconds before.
_BRIEF_GAP = 2.0
#: The log-likelihood ratio of a track that begins just after another ended, within a body length of it.
_CONTINUES = 2.0

#: Travel times are counted in bins that are a fixed share of their length, up to a day or two either way.
_EDGES = np.sinh(np.linspace(-12, 12, 121))


def within_view(first: Tracks, second: Tracks) -> Floats:
    """For pairs of one camera's tracks with boxes: whether one could have walked from the first to the second."""
    is_first = (first.spans[:, 0] <= second.spans[:, 0])[:, None]
    end = np.where(is_first, first.boxes[:, 1], second.boxes[:, 1])
    start = np.where(is_first, second.boxes[:, 0], first.boxes[:, 0])
    gaps = np.maximum(second.spans[:, 0] - first.spans[:, 1], first.spans[:, 0] - second.spans[:, 1])
    # The farther end sets the scale, since a change of size is a way in depth too.
    lengths = np.minimum(sides(end).max(1), sides(start).max(1)).clip(1)
    ways = np.linalg.norm(centres(start) - centres(end), axis=1) / lengths
    continues, is_too_far = (gaps <= _BRIEF_GAP) & (ways <= 1), ways > 1 + _SPRINT * gaps
    return (_CONTINUES * continues - MAX_RATIO * is_too_far) * ((first.cameras == second.cameras) & (gaps > 0))


@dataclass(frozen=True)
class TravelTimes:
    """How much likelier each delay between two cameras is for one individual than for any two."""

    #: For two cameras in sorted order, a log-likelihood ratio for each bin of the second's start less the first's.
    log_ratios: dict[tuple[str, str], Floats]

    @classmethod
    def learn(cls, tracks: Tracks, groups: Codes) -> Self:
        """From the moves between the successive tracks of each of the `groups` (n,), which appearance has made."""
        rows = np.flatnonzero(np.isfinite(tracks.spans[:, 0]) & (tracks.cameras != ""))
        rows = rows[np.lexsort((tracks.spans[rows, 0], groups[rows]))]
        cameras, starts = tracks.cameras[rows], tracks.spans[rows, 0]
        moves = np.flatnonzero((np.diff(groups[rows]) == 0) & (cameras[1:] != cameras[:-1]))
        routes, delays = _routes(cameras[moves], cameras[moves + 1], starts[moves + 1] - starts[moves])
        log_ratios = {}
        for route, own in routes.items():
            seen = np.histogram(delays[own], _EDGES)[0]
            # A pair may be one of the moves itself, and must not vouch for itself.
            others = gaussian_filter1d(seen.astype(float), 1) - gaussian_filter1d(np.eye(9)[4], 1).max()
            chance = gaussian_filter1d(_delay_shares(*(np.sort(starts[cameras == camera]) for camera in route)), 1)
            ratios = (others.clip(0) / chance.clip(1e-9) + FEW_INDIVIDUALS) / (len(own) + FEW_INDIVIDUALS)
            log_ratios[route] = np.log((1 + ratios) / 2)  # as often as not, the individual was elsewhere in between
        return cls(log_ratios)

    def __call__(self, first: Tracks, second: Tracks) -> Floats:
        routes, delays = _routes(first.cameras, second.cameras, second.spans[:, 0] - first.spans[:, 0])
        bins, found = np.searchsorted(_EDGES, delays, "right") - 1, np.zeros(len(delays))
        for route in routes.keys() & self.log_ratios.keys():
            rows = routes[route][np.abs(delays[routes[route]]) < _EDGES[-1]]
            found[rows] = self.log_ratios[route][bins[rows]]
        return found


def _routes(origins: np.ndarray, ends: np.ndarray, delays: Floats) -> tuple[dict[tuple[str, str], np.ndarray], Floats]:
    """The rows of each pair of cameras in sorted order, and the `delays` as seen from the first of the pair."""
    is_reversed = origins > ends
    firsts, seconds = np.where(is_reversed, ends, origins), np.where(is_reversed, origins, ends)
    order = np.argsort(kinds := codes(firsts, seconds), kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1) if len(order) else []
    return {(firsts[rows[0]], seconds[rows[0]]): rows for rows in parts}, np.where(is_reversed, -delays, delays)


def _delay_shares(first: Floats, second: Floats) -> Floats:
    """The share of all pairs of two cameras' sorted starts whose delay falls in each bin."""
    below = [np.searchsorted(second, first + edge).sum() for edge in _EDGES]
    return np.diff(below) / (len(first) * len(second))
