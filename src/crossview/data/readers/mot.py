"""MOTChallenge text, the usual output of trackers, to and from `Detections`."""

import io
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crossview.data.detections import NOT_GIVEN, Detections
from crossview.data.geometry import Floats, around, sides
from crossview.data.pictures.images import TALL
from crossview.data.readers.classes import COCO, MOT_CHALLENGE, listed_beside, of_class
from crossview.data.readers.mot_lines import (
    BOX,
    CLASS,
    CONFIDENCE,
    FORM,
    FRAME,
    ID,
    LINE,
    VISIBILITY,
    WORLD_Z,
    read_lines,
)
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint, Message
from crossview.runtime.progress import counted, log

BOX_FORMATS = {
    "xywh": "left, top, width, height",
    "xyxy": "left, top, right, bottom",
    "cxcywh": "centre x, centre y, width, height",
}
_MAX_FRAME = 10**9
_MAX_ID = 10**15  # larger ids lose digits in a spreadsheet, and in a float
_LARGEST_COORDINATE = 1e9
_MOST_NEGATIVE = 0.01  # a Kalman filter's box can shrink past zero as its subject leaves
_PERSON_ASPECT = 2.5  # height over width
_GROUND_TRUTH_NAME = re.compile(r"(?<![a-z])(gt|ground.?truth)(?![a-z])", re.IGNORECASE)


def read_mot(file: Path, label: str | None = None, box_format: str | None = None) -> Detections:
    """In frame order, the rows of the class `label` that ground truth does not flag as to be ignored.

    `box_format` is one of `BOX_FORMATS`. Without it, the file's header decides, or else MOTChallenge's format holds.
    """
    values, stated_format, named_classes = read_lines(file)
    _check_numbers(values, file)
    if counts_from_zero := values[:, FRAME].min() == 0:
        log.info("%s counts frames from 0", file)
    corners = _corners(values[:, BOX], box_format or stated_format or _unstated_format(values, file))
    kept = _not_negative(corners, values[:, LINE], file)
    is_named = bool(_GROUND_TRUTH_NAME.search(file.stem) or _GROUND_TRUTH_NAME.fullmatch(file.absolute().parent.name))
    confidences, visibilities = _confidences_and_visibilities(values, is_named)
    # Ground truth has a flag of 0 or 1 where a tracker has its confidence, which may be rounded to the same.
    if is_ground_truth := np.isin(confidences, (0, 1)).all() and (is_named or visibilities is not None):
        kept &= _not_ignored(confidences)
    elif np.array_equal(np.unique(confidences), (0, 1)):
        log.info("Kept the rows of confidence 0. If %s is ground truth, call it gt.txt to leave them out.", file)
    if _has_classes(values):
        numbers = named_classes or listed_beside(file) or (MOT_CHALLENGE if is_ground_truth else COCO)
        kept[kept] = of_class(values[kept, CLASS], label, numbers, file)
    found = Detections.of(
        corners,
        frames=values[:, FRAME] + counts_from_zero,
        tracks=values[:, ID],
        confidences=confidences,
        visibilities=1.0 if visibilities is None else visibilities,
    )
    return found.subset(kept).in_frame_order()


def mot_text(boxes: Detections, stretch: tuple[float, float] = (1.0, 1.0)) -> str:
    """The boxes as MOTChallenge text. `stretch` is shown pixels per stored one, which are those of the text."""
    corners = boxes.corners / (stretch * 2)
    table = np.column_stack([boxes.frames, boxes.tracks, corners[:, :2], sides(corners), boxes.confidences])
    np.savetxt(text := io.StringIO(), table, "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1")
    return text.getvalue()


def _check_numbers(values: Floats, file: Path) -> None:
    frames, ids = values[:, FRAME], values[:, ID]
    for faulty, cause in (
        (
            ~((frames == np.rint(frames)) & (ids == np.rint(ids))),
            "a frame or id that is not a whole number, or has a thousands separator",
        ),
        ((frames < 0) | (frames > _MAX_FRAME), f"a frame outside the limits of 0 and {_MAX_FRAME:,}"),
        (np.abs(ids) >= _MAX_ID, "a track id over the limit of 15 digits. Number the tracks from 1"),
        (~(np.abs(values[:, BOX]).max(1) < _LARGEST_COORDINATE), "a box that is no place in a frame"),
    ):
        if faulty.any():
            raise InputError(f"{file}, line {values[faulty.argmax(), LINE]:.0f} has {cause}. Rows must be {FORM}.")


def _corners(numbers: Floats, box_format: str) -> Floats:
    if box_format not in BOX_FORMATS:
        raise InputError(f"The box format must be one of {', '.join(BOX_FORMATS)}, not {box_format!r}.")
    first, second = numbers[:, :2], numbers[:, 2:]
    if box_format == "cxcywh":
        return around(first, second)
    return np.hstack([first, second if box_format == "xyxy" else first + second])


def _unstated_format(values: Floats, file: Path) -> str:
    """MOTChallenge's, unless the numbers look more like corners."""
    starts, sizes = values[:, 2:4], values[:, 4:6]
    if (sizes > starts).all(1).mean() < 1 - _MOST_NEGATIVE or not starts.any() or sizes.max() <= 1:
        return "xywh"
    as_corners = sizes - starts
    # A subject keeps its size better than its place. If it stands still, the shape that is more like a person's wins.
    spread, corner_spread = sizes.std(0).sum(), as_corners.std(0).sum()
    (width, height), (corner_width, corner_height) = np.median(sizes, 0), np.median(as_corners, 0)
    aspects = np.array([height / max(width, 1), corner_height / max(corner_width, 1)])
    oddness, corner_oddness = np.abs(np.log(np.maximum(aspects, 1e-9) / _PERSON_ASPECT))
    doubt = Message(
        f"The boxes in {file} look like corners ({BOX_FORMATS['xyxy']}).",
        Hint("If they are", option="--box-format xyxy"),
        Hint(f"If they are {BOX_FORMATS['xywh']}", option="--box-format xywh"),
    )
    if corner_spread > 2 * spread + 1:
        return "xywh"
    if spread > 2 * corner_spread + 1 or (aspects[0] < TALL <= aspects[1] and corner_oddness < oddness):
        raise InputError(doubt)
    if aspects[0] < TALL:
        log.warning("%s", doubt)
    return "xywh"


def _confidences_and_visibilities(values: Floats, is_named_ground_truth: bool) -> tuple[Floats, Floats | None]:
    """Fractions in the last of nine columns are ground truth's visibility, or else BoxMOT's confidence.

    Other trackers put -1, 0 or an index there.
    """
    seventh, ninth, first_class = values[:, CONFIDENCE], values[:, VISIBILITY], values[:, CLASS].min()
    in_range = (values[:, WORLD_Z] == NOT_GIVEN).all() and ninth.min() >= 0 and 0 < ninth.max() <= 1
    # Zeros and ones alone could be the indices of two detections. Ground truth's classes count from 1.
    if not in_range or not (first_class >= 1 or (ninth % 1).any()):
        return seventh, None
    if not is_named_ground_truth and (seventh == 1).all() and (first_class == 0 or (ninth % 1).all()):
        return ninth, None
    return seventh, ninth


def _has_classes(values: Floats) -> bool:
    """MOTChallenge's own ten columns end in a place in the world, not in a class."""
    classes, has_place = values[:, CLASS], (values[:, [VISIBILITY, WORLD_Z]] != NOT_GIVEN).all()
    return not has_place and bool(((classes >= 0) & (classes == np.rint(classes))).all())


def _not_ignored(flags: Floats) -> NDArray[np.bool_]:
    ignored = flags == 0
    if ignored.all():  # the column is not in use
        return np.ones_like(ignored)
    if ignored.any():
        log.info("Left out %s that the ground truth flags with 0", counted(int(ignored.sum()), "row"))
    return ~ignored


def _not_negative(corners: Floats, lines: Floats, file: Path) -> NDArray[np.bool_]:
    negative = sides(corners).min(1) < 0
    first = f"{file}, line {lines[negative.argmax()]:.0f}"
    if negative.mean() > _MOST_NEGATIVE:
        raise InputError(
            f"{first} has a box of negative width or height.",
            Hint("If the boxes are in another form", option="--box-format"),
        )
    if negative.any():
        log.warning("Left out %d boxes of negative width or height: first %s", negative.sum(), first)
    return ~negative
