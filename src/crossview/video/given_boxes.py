"""The boxes that another program found in a recording: read, and checked against its frames."""

from pathlib import Path

import numpy as np

from crossview.data.detections import NOT_GIVEN, Detections
from crossview.data.geometry import areas, clipped
from crossview.data.readers.mot import read_mot
from crossview.data.readers.yolo_frames import read_yolo_frames
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.messages import Hint
from crossview.runtime.progress import counted, log
from crossview.video.footage import Footage
from crossview.video.frames import DamagedVideoError, Frame
from crossview.video.stride import check_stride

MAX_BOXES_PER_FRAME = 2000
_MOST_OUTSIDE = 0.2  # the share of boxes that may lie mostly outside the frame


def given_boxes(
    file: Path, footage: Footage, label: str | None = None, box_format: str | None = None, stride: int | None = None
) -> tuple[Detections, Footage]:
    """The boxes of a MOTChallenge file or a folder of YOLO labels, and the footage numbered as they number it.

    The boxes are in frame order, and in the pixels that a player shows. With a `stride` of 5, the file's frames
    1 and 2 are the recording's 5 and 10.
    """
    if stride is not None and not 1 <= stride <= 10**6:
        raise InputError(f"The stride must be a whole number of frames from 1 to a million, not {stride}.")
    first = footage.first_frame()
    if not file.is_dir():
        boxes = _fitted(read_mot(file, label, box_format), first, file, footage.path)
    elif box_format is None:
        numbers = {picture.stem: number for number, picture in footage.pictures.items()}
        boxes = read_yolo_frames(file, footage.name, numbers, label)
        boxes = boxes.with_columns(corners=boxes.corners * (first.size[::-1] * 2), fractions=False)
    else:
        raise InputError("YOLO labels have one form of box, so leave out the box format.")
    boxes = _one_box_per_id(_tracked(boxes), file)
    boxes = boxes.with_columns(frames=boxes.frames * (stride or 1))
    footage = footage.numbered_for(*boxes.frames[[0, -1]])
    if stride is None and not footage.pictures:
        check_stride(boxes, footage.path, file)
    return boxes, footage


def are_tracked(boxes: Detections) -> bool:
    """Whether the given boxes have track ids. If not, they are plain detections."""
    return bool(boxes.tracks[0] != NOT_GIVEN)


def past_the_end(boxes: Detections, last_frame: int, file: StrPath | None, video: Path) -> InputError | None:
    """The error for tracks that go on after the video's `last_frame`, if they do."""
    if last_frame >= boxes.frames[-1]:
        return None
    return DamagedVideoError(
        f"{file} goes on to frame {boxes.frames[-1]}, but {video} ends at {last_frame}. Is it for another video?"
    )


def _fitted(boxes: Detections, frame: Frame, file: Path, video: Path) -> Detections:
    """Refuses the boxes of another video. Where pixels are not square, most trackers see the stored picture."""
    least_inside = 0.25 if frame.stretch == (1, 1) else 0.6
    for corners in (boxes.corners * (frame.stretch * 2), boxes.corners):
        outside = (areas(clipped(corners, frame.size)) < areas(corners) * least_inside).mean()
        if outside <= _MOST_OUTSIDE:
            return boxes.with_columns(corners=corners)
    raise InputError(
        f"{outside:.0%} of the boxes in {file} lie outside the {frame.size[1]}x{frame.size[0]} frames of {video}. "
        "It seems to be the track file of another video or of a resized copy.",
        Hint("If its boxes are in another form", option="--box-format"),
    )


def _tracked(boxes: Detections) -> Detections:
    """Where no row has a track, they are plain detections, and all stay."""
    untracked = boxes.tracks == NOT_GIVEN
    if untracked.all():
        return boxes
    if untracked.any():
        log.info("Left out %s without a track id", counted(int(untracked.sum()), "row"))
    return boxes.subset(~untracked)


def _one_box_per_id(boxes: Detections, file: Path) -> Detections:
    """Drops repeated rows, and refuses an id that is in two places at once."""
    repeated = (np.diff(boxes.frames) == 0) & (np.diff(boxes.tracks) == 0) & (boxes.tracks[1:] != NOT_GIVEN)
    if (twice := repeated & np.diff(boxes.corners, axis=0).any(1)).any():
        raise InputError(
            f"{file} gives id {boxes.tracks[twice.argmax()]} to two boxes in frame {boxes.frames[twice.argmax()]}, so "
            "that track would mix two individuals. Correct the ids.",
            Hint("If each class has its own ids", option="--label"),
        )
    boxes = boxes.subset(np.append(~repeated, True))
    if (crowd := np.unique(boxes.frames, return_counts=True)[1].max()) > MAX_BOXES_PER_FRAME:
        raise InputError(
            f"{file} has {crowd:,} boxes in one frame, over the limit of {MAX_BOXES_PER_FRAME:,}. "
            "Check that its first column is the frame."
        )
    return boxes
