"""Which few boxes of a track are worth keeping."""

import numpy as np
from numpy.typing import NDArray

from crossview.data.images import Size
from crossview.video.tracks import Boxes

MIN_SIDE = 8
_EDGE_MARGIN, _EDGE_PENALTY = (2, 0.5)  # a box that touches the frame's side has usually lost part of its subject
_WORST_KEPT = 0.4  # of the quality of the track's best box


def visible_corners(boxes: Boxes, size: Size) -> NDArray[np.float64]:
    return np.clip(boxes.corners, 0, [size[1], size[0]] * 2)


def areas(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum(corners[..., 2:] - corners[..., :2], 0).prod(-1)


def quality(boxes: Boxes, size: Size) -> NDArray[np.float64]:
    """Higher for boxes that are large, confident, whole and not overlapped; zero for useless ones."""
    visible = visible_corners(boxes, size)
    area = np.maximum(areas(visible), 1e-9)
    covered = np.zeros(len(area))
    for frame in np.unique(boxes.frames):
        if len(rows := boxes.in_frame(frame)) > 1:
            a, b = visible[rows, None], visible[rows]
            shared = areas(np.concatenate([np.maximum(a, b)[..., :2], np.minimum(a, b)[..., 2:]], -1))
            np.fill_diagonal(shared, 0)
            covered[rows] = shared.max(1) / area[rows]
    at_edge = (visible[:, 0] < _EDGE_MARGIN) | (visible[:, 2] > size[1] - _EDGE_MARGIN)
    confidence = np.where(boxes.confidences > 0, np.minimum(boxes.confidences, 1), 1)  # -1 means not given
    whole = area / np.maximum(areas(boxes.corners), area)
    usable = (visible[:, 2:] - visible[:, :2]).min(1) >= MIN_SIDE
    return usable * np.sqrt(area) * confidence * whole * (1 - 0.9 * covered) * np.where(at_edge, _EDGE_PENALTY, 1)


def choose(boxes: Boxes, size: Size, per_track: int) -> NDArray[np.intp]:
    """Rows in frame order: the best box from each of `per_track` stretches of a track, so that poses differ."""
    scores, chosen = quality(boxes, size), []
    by_track = np.argsort(boxes.ids, kind="stable")
    for rows in np.split(by_track, np.flatnonzero(np.diff(boxes.ids[by_track])) + 1):
        good = rows[scores[rows] > _WORST_KEPT * scores[rows].max(initial=0)]
        chosen += [stretch[np.argmax(scores[stretch])] for stretch in np.array_split(good, per_track) if len(stretch)]
    return np.sort(np.array(chosen, np.intp))
