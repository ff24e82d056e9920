"""RootSIFT descriptors of a body: at its keypoints, and on a grid."""

import numpy as np
from kornia_rs import imgproc
from scipy import ndimage

from crossview.marks.body import Floats

#: The square root of the body's area, in pixels, when it is described.
BODY_SIZE = 160

_MAX_KEYPOINTS = 300
_MAX_GRID_POINTS = 640
_CONTRAST_THRESHOLD = 0.02
#: Twice SIFT's usual value, since the fork of a stripe is nearly an edge.
_EDGE_THRESHOLD = 20.0
#: The first blur. SIFT's usual 1.6 on a larger cut-out finds the same marks, in three times as long.
_SIGMA = 1.1
_GRID_STEP = 7
_CELL = 6
_CELL_BLUR = 0.6
_BINS = 8


def unit(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


def at_keypoints(levels: Floats, mask: Floats) -> tuple[Floats, Floats]:
    """Frames (n, 4) of x, y, size and angle, and descriptors (n, 128). They turn and scale with the animal."""
    sift = imgproc.Sift(
        contrast_threshold=_CONTRAST_THRESHOLD, edge_threshold=_EDGE_THRESHOLD, sigma=_SIGMA, upsample=False
    )
    found, descriptors = sift.detect_and_compute(np.ascontiguousarray(levels[..., None]))
    frames = np.array([(one.x, one.y, one.size, np.radians(one.angle)) for one in found], np.float32).reshape(-1, 4)
    strongest = np.argsort([-one.response for one in found], kind="stable")
    on_body = ndimage.map_coordinates(mask, frames[strongest, 1::-1].T, order=0) > 0.5
    kept = strongest[on_body][:_MAX_KEYPOINTS]
    return frames[kept], unit(np.sqrt(np.asarray(descriptors, np.float32).reshape(-1, 128)[kept]))


def on_grid(levels: Floats, mask: Floats) -> tuple[Floats, Floats]:
    """The same at evenly spaced points, all upright. They describe thin lines and faint marks, without keypoints."""
    down, across = np.gradient(ndimage.gaussian_filter(levels, 1.0))
    turn = np.arctan2(down, across) * np.float32(_BINS / (2 * np.pi)) % _BINS
    apart = np.abs(turn - np.arange(_BINS, dtype=np.float32)[:, None, None])
    votes = np.maximum(1 - np.minimum(apart, _BINS - apart), 0) * (np.hypot(down, across) * mask)
    cells = ndimage.gaussian_filter(votes, _CELL_BLUR * _CELL, truncate=2.5, axes=(1, 2))
    points = np.argwhere(mask[::_GRID_STEP, ::_GRID_STEP] > 0.5)[:_MAX_GRID_POINTS] * _GRID_STEP
    offsets = np.arange(-3, 4, 2) * _CELL // 2
    rows, columns = (np.clip(points[:, [axis]] + offsets, 0, mask.shape[axis] - 1) for axis in range(2))
    descriptors = cells.transpose(1, 2, 0)[rows[:, :, None], columns[:, None]].reshape(-1, 128)
    frames = np.column_stack([points[:, ::-1], np.ones(len(points)), np.zeros(len(points))])
    return frames.astype(np.float32), unit(np.sqrt(descriptors))
