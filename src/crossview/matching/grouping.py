"""Grouping the vectors of unlabelled tracks into individuals."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from crossview.data.boxes import split_box
from crossview.data.dataset import Dataset
from crossview.data.labels import Codes, codes
from crossview.data.names import made_up_origin
from crossview.data.times import is_clock_time, is_instant, moment
from crossview.evaluation.distances import pool, squared_distances
from crossview.matching.calibration import Calibration

MAX_TRACKS = 20_000  # the linkage holds every pair
#: The farthest tenth of a pile's pairs are taken for strangers, to see whether the scene makes everyone look alike.
#: The threshold shrinks by half at most, so that a pile of one individual is not cut to pieces.
_CROWD_SAMPLE, _STRANGER_QUANTILE, _MOST_TIGHTENING = 500, 0.9, 0.5
_NEVER = 1e30  # any average that includes this distance stays over every threshold


def seen_together(dataset: Dataset, tracks: Codes, exif_timed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """(n_tracks, n_tracks): whether two tracks share a photo, or one camera saw both at the same moment.

    Equal times prove nothing for whole photos (`exif_timed`, or with boxes): a burst takes several in a second.
    Nor do equal seconds into two videos. The names that `crops` makes up tell which photo or video a crop is from.
    """
    count, photos = tracks.max() + 1, [split_box(path) for path in dataset.paths.tolist()]
    first, last, cameras = np.full(count, np.inf), np.full(count, -np.inf), np.zeros(count, np.intp)
    views = zip(dataset.cameras.tolist(), dataset.tracks.tolist(), dataset.times.tolist(), strict=True)
    cameras[tracks] = codes(
        np.array(
            [
                video if (video := made_up_origin(name)) and not is_clock_time(at) else camera
                for camera, name, at in views
            ]
        )
    )
    tracks_in: dict[str, list[int]] = {}
    for row, (track, (photo, box)) in enumerate(zip(tracks, photos, strict=True)):
        whole_photo = photo if box is not None else "" if dataset.spans[row] else made_up_origin(Path(photo).stem)
        if whole_photo:
            tracks_in.setdefault(whole_photo, []).append(track)
        own_time = not whole_photo and not exif_timed[row] and (dataset.cameras[row] or dataset.tracks[row])
        for text in filter(None, [*dataset.spans[row].split("/"), dataset.times[row] if own_time else ""]):
            if dataset.spans[row] or is_instant(text):
                first[track], last[track] = min(first[track], moment(text)), max(last[track], moment(text))
    together = (cameras[:, None] == cameras) & (first[:, None] <= last) & (first <= last[:, None])
    for members in tracks_in.values():
        together[np.ix_(members, members)] = True
    return together


def group_tracks(
    vectors: NDArray[np.float32],
    tracks: Codes,
    calibration: Calibration,
    false_alarm: float,
    apart: NDArray[np.bool_] | None = None,
) -> Codes:
    """A group number for each track, from `vectors` (n, dimensions) and their `tracks` (n,), by average linkage.

    Merging stops at the distance within which an individual has a `false_alarm` chance of finding a stranger. That
    depends on the number of individuals, so the two are found together. Tracks marked `apart` are never merged.
    """
    pooled, spreads = pool(vectors, tracks)
    if (count := len(pooled)) == 1:
        return np.zeros(1, np.intp)
    # The calibration is for single images, so two tracks are as far apart as their images are on average.
    distances = squared_distances(pooled, pooled)
    distances += spreads
    distances += spreads[:, None]
    some = slice(None, None, -(-count // _CROWD_SAMPLE))
    calibration = calibration.tightened(
        squareform(distances[some, some], checks=False), _STRANGER_QUANTILE, _MOST_TIGHTENING
    )
    if apart is not None:
        distances[apart] = _NEVER
    tree = hierarchy.linkage(squareform(distances, checks=False), "average")
    while True:
        cutoff = calibration.pair_cutoff(false_alarm / max(count - 1, 1)).distance
        groups = hierarchy.fcluster(tree, cutoff, "distance")
        if groups.max() >= count:
            return codes(groups)
        count = int(groups.max())
