"""Describing the marks on a body. See docs/matching.md."""

import numpy as np

from crossview.marks.body import Body
from crossview.marks.descriptors import BODY_SIZE, at_keypoints, on_grid, unit
from crossview.marks.layout import KEYPOINTS, LENGTH, MARK, Marks, shipped
from crossview.marks.sketches import sketch_of


def describe(body: Body) -> bytes:
    """The marks on a body, in the `layout`."""
    box, (levels, mask), tables = body.box, body.cut_out(BODY_SIZE), []
    for kind, method in enumerate((at_keypoints, on_grid)):
        frames, descriptors = method(levels, mask)
        whitened = unit((descriptors - shipped("means")[kind]) @ shipped("projections")[kind])
        tables.append(table := np.empty(len(frames), MARK))
        table["kind"], table["frame"] = kind, frames
        table["descriptor"] = np.rint(LENGTH * whitened * descriptors.any(1, keepdims=True))
        table["place"] = box[0] + (frames[:, :2] + 0.5) / levels.shape[::-1] * (box[1] - box[0])
    return sketch_of(Marks.of(tables[KEYPOINTS])) + np.concatenate(tables).tobytes()
