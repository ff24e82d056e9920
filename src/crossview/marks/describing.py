"""Describing the marks on a body. See docs/matching.md."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from crossview.marks.body import Body, Floats
from crossview.marks.descriptors import GRID_SIZE, KEYPOINT_SIZE, at_keypoints, on_grid, unit
from crossview.marks.layout import LENGTH, MARK, WORDS


@cache
def _learnt() -> tuple[Floats, ...]:
    """For each kind, the mean, the whitening and the words that `benchmarks/marks_whitening.py` writes."""
    with (files("crossview.marks") / "whitening.npz").open("rb") as file, np.load(file) as stored:
        return tuple(stored[name].astype(np.float32) for name in ("means", "projections", "words"))


def describe(body: Body) -> bytes:
    """The marks on a body."""
    kinds = []
    for descriptors, size in ((at_keypoints, KEYPOINT_SIZE), (on_grid, GRID_SIZE)):
        levels, mask = body.cut_out(size)
        kinds.append((*descriptors(levels, mask), levels.shape))
    return encode(body.box, kinds)


def encode(box: NDArray[np.float64], kinds: Sequence[tuple[Floats, Floats, tuple[int, ...]]]) -> bytes:
    """From the body's `box`, and for each kind its frames, its descriptors and the shape of its cut-out."""
    sketches, tables = [], []
    for kind, ((frames, descriptors, shape), mean, projection, words) in enumerate(zip(kinds, *_learnt(), strict=True)):
        whitened = unit((descriptors - mean) @ projection) * descriptors.any(1, keepdims=True)
        similarities = whitened @ words.T
        residuals = whitened - words[nearest := similarities.argmax(1)] * similarities.max(1, keepdims=True)
        sketches.append(np.packbits(np.eye(WORDS)[nearest].T @ residuals > 0))
        tables.append(table := np.empty(len(frames), MARK))
        table["kind"], table["frame"], table["descriptor"] = kind, frames, np.rint(LENGTH * whitened)
        table["place"] = box[0] + (frames[:, :2] + 0.5) / shape[::-1] * (box[1] - box[0])
    return b"".join(part.tobytes() for part in (*sketches, *tables))
