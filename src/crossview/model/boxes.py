"""Crops from a frame and a tracker's boxes."""

import numpy as np
from numpy.typing import ArrayLike

from crossview.data.images import ImageLike, Pixels, crop, read_image
from crossview.runtime.errors import InputError


def crop_boxes(frame: ImageLike, boxes: ArrayLike, channels: str) -> list[Pixels]:
    if channels.lower() not in ("rgb", "bgr"):
        raise InputError(f"channels must be 'rgb' or 'bgr' (OpenCV's order), not {channels!r}.")
    if channels.lower() == "bgr" and not isinstance(frame, np.ndarray):
        raise InputError("Only arrays can be BGR. Files and PIL images are RGB.")
    pixels = read_image(frame)[..., :: -1 if channels.lower() == "bgr" else 1]
    corners = np.asarray(boxes, float)
    if corners.size and (corners.ndim != 2 or corners.shape[1] != 4 or not np.isfinite(corners).all()):
        raise InputError(f"boxes must be finite rows of (left, top, right, bottom), not of shape {corners.shape}.")
    crops = [crop(pixels, box) for box in corners.reshape(-1, 4)]
    for row, piece in enumerate(crops):
        if not piece.size:
            raise InputError(
                f"Box {row}, {corners[row].tolist()}, covers no pixel of the {pixels.shape[1]}x{pixels.shape[0]} "
                "frame. Boxes are (left, top, right, bottom), in pixels."
            )
    return crops
