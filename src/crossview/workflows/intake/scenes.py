"""Whole scenes among a job's pictures, each replaced by a row for everyone in it."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.Image import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from crossview.data.dataset import Dataset, text_column
from crossview.data.detections import Detections
from crossview.data.labels import Rows
from crossview.data.names import made_up_name
from crossview.data.paths import paths_of
from crossview.data.pictures.images import (
    MAX_SIDE,
    ImageLike,
    Picture,
    Size,
    UnreadableImageError,
    content_hash,
    decode,
    image_size,
)
from crossview.data.pictures.scenes import are_whole_frames, may_be_whole_frame
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint, Message
from crossview.runtime.progress import counted, log, task
from crossview.runtime.resources import batches, job_count, thread_map
from crossview.workflows.intake.listing import Sources
from crossview.workflows.intake.tracking import Looking

#: A picture that is lower or narrower than this (height, width) is a crop.
_SMALLEST_SCENE = (176, 320)
_HEADER_READERS: dict[str, Callable[[str], Image]] = {
    "jpg": JpegImageFile,
    "jpeg": JpegImageFile,
    "png": PngImageFile,
    "bmp": BmpImageFile,
}
#: A large photo is shrunk for the detector with no side under this, from which the detector gains no more.
_DETECTED_SIDE = 960
#: After this many crops in a row, only pictures of a camera's shape are still shown to the detector.
_CROPS_IN_A_ROW = 20
_SENSOR_SHAPES = (4 / 3, 16 / 9, 3 / 2, 5 / 4, 11 / 9)
_FEW = 3
_NAMED = 3


class _Seen(NamedTuple):
    """A picture that was decoded for the detector."""

    row: int
    picture: Picture
    #: Those of the individuals, or None for a crop.
    boxes: Detections | None


@dataclass
class SceneSearch:
    """With `scenes` True every whole picture is a scene, and with False none is. With None, the detector decides."""

    sources: Sources
    looking: Looking
    scenes: bool | None
    #: The rows that have been decoded. Unreadable pictures are left out, to be reported with the rest.
    seen: list[int] = field(default_factory=list)
    #: Those of them that are scenes with nobody in them. It is complete only at the end.
    empty: list[int] = field(default_factory=list)

    def parts(self) -> Iterator[tuple[Rows, Dataset, list[Picture]]]:
        """A few pictures at a time, with boxes in place of scenes: their rows in `sources`, labels and pixels."""
        scenes = individuals = 0
        for some in self._detected() if self.scenes is not False else ():
            self.seen += [one.row for one in some]
            counts = [len(one.boxes) for one in some if one.boxes is not None]
            scenes, individuals = scenes + sum(map(bool, counts)), individuals + sum(counts)
            if cut := [(one.row, *part) for one in some for part in self._cut(one)]:
                rows, paths, pictures = zip(*cut, strict=True)
                yield np.array(rows), _relabelled(self.sources.pictures, np.array(rows), paths), list(pictures)
        self.empty.sort()
        if scenes or self.empty:
            self._report(scenes + len(self.empty), individuals)

    def _cut(self, seen: _Seen) -> list[tuple[str, Picture]]:
        path = str(self.sources.pictures.paths[seen.row])
        if seen.boxes is None:
            return [(path, seen.picture)]
        if self.sources.in_memory is not None:  # boxes that share a name are in one photo, and uploads often share one
            path = made_up_name(path, content_hash(seen.picture).encode())
        names = paths_of(seen.boxes.with_columns(files=path))
        return [(name, seen.picture.cut(seen.boxes, row, name)) for row, name in enumerate(names)]

    def _detected(self) -> Iterator[list[_Seen]]:
        sources, forced = self.sources, bool(self.scenes)
        paths: list[str] = sources.pictures.paths.tolist()
        images = paths if sources.in_memory is None else sources.in_memory
        whole = np.flatnonzero((sources.is_loose | forced) & ~sources.pictures.detections.is_box)
        sizes = _sizes(images, whole.tolist(), forced)
        large = [row for row, size in sizes.items() if forced or not _is_small(size)]
        crop_size = self.looking.model.encoder.extractors[0].size
        possible = {row for row in large if may_be_whole_frame(sizes[row], crop_size)}
        if not large or not self._has_detector(bool(possible)):
            return
        alike = _from_one_camera(paths, sizes)
        frames = set(large) if forced else alike | {row for row in possible if _has_sensor_shape(sizes[row])}
        large.sort(key=lambda row: -sizes[row][0] * sizes[row][1])
        crops, in_a_row, doubtful = 0, 0, list[int]()
        with task("Looking for scenes", len(large)) as advance:
            for part in batches(len(large), job_count()):
                rows, some = [row for row in large[part] if row in frames or in_a_row < _CROPS_IN_A_ROW], []
                for row, picture in zip(rows, thread_map(_readable, [images[row] for row in rows]), strict=True):
                    if picture is None or (row not in frames and in_a_row >= _CROPS_IN_A_ROW):
                        continue
                    boxes = self._boxes(picture, sizes[row], row in alike)
                    if boxes is not None and (len(boxes) or row in frames):
                        self.empty += [row] * (not len(boxes))
                        in_a_row = 0
                    else:  # a close-up in which the detector fails is no empty scene
                        doubtful += [row] * (boxes is not None and row in possible)
                        crops, in_a_row, boxes = crops + (boxes is None), in_a_row + 1, None
                    some.append(_Seen(row, picture, boxes))
                yield some
                advance(part.stop - part.start)
        if crops < _FEW and in_a_row < _CROPS_IN_A_ROW:
            self.empty += doubtful

    def _has_detector(self, may_have_frames: bool) -> bool:
        try:
            return self.looking.detector is not None
        except InputError as error:
            if self.scenes or self.looking.detector_name or self.looking.label:
                raise
            if may_have_frames:
                hint = Hint("If all the pictures are crops, which need no detector", option="--crops")
                raise InputError(error, hint) from None
            log.warning("%s No picture has the shape of a camera's frame, so all are taken for crops.", error)
            return False

    def _boxes(self, picture: Picture, size: Size, from_one_camera: bool) -> Detections | None:
        """From left to right in a picture of that `size`, or None if it is a crop."""
        from crossview.video.scenes import individuals, scene_boxes  # it imports SciPy, which small crops do without

        detector, pixels = self.looking.detector, picture.reduced(_DETECTED_SIDE).pixels
        boxes = (
            individuals(detector(pixels), detector, pixels)
            if self.scenes
            else scene_boxes(pixels, detector, from_one_camera)
        )
        if boxes is None:
            return None
        corners = boxes.corners * np.tile(np.divide(size, pixels.shape[:2])[::-1], 2)
        return Detections.of(np.rint(corners[np.argsort(corners[:, 0])]))

    def _report(self, count: int, individuals: int) -> None:
        hint = None if self.scenes else Hint("If they are crops", option="--crops")
        found = f"Took {counted(count, 'picture')} for whole scenes, with {individuals:,} in view."
        log.info("%s", Message(found, hint))
        if names := self.sources.pictures.paths[self.empty].tolist():
            more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
            log.warning("Found no %s in %s%s.", self.looking.subject, ", ".join(names[:_NAMED]), more)


def _relabelled(dataset: Dataset, origins: Rows, paths: Sequence[str]) -> Dataset:
    """The rows `origins` under other `paths`. A row that comes several times is a scene with as many individuals."""
    rows = dataset.subset(origins)
    is_shared = (origins[:, None] == origins).sum(1) > 1
    tracks = np.where(is_shared, "", rows.tracks)  # nothing says which of several a burst's track is
    boxes = replace(rows, paths=text_column(paths), tracks=tracks, photos=np.empty(0, str))
    return replace(boxes, photos=np.where(boxes.photos != "", boxes.photos, rows.photos))


def _decoded(image: ImageLike) -> Picture:
    """An open file is left where it was, since it may be read again."""
    try:
        return decode(image)
    finally:
        if hasattr(image, "read") and hasattr(image, "seek"):
            image.seek(0)


def _readable(image: ImageLike) -> Picture | None:
    with suppress(UnreadableImageError):
        return _decoded(image)
    return None


def _from_one_camera(paths: Sequence[str], sizes: dict[int, Size]) -> set[int]:
    """The rows that have a frame's shape, and exactly the size of most pictures in their folder."""
    places = {row: (os.path.dirname(paths[row]), size) for row, size in sizes.items()}  # noqa: PTH120 (Path is slow)
    in_folder = Counter(folder for folder, _ in places.values())
    usual = {
        (folder, size)
        for (folder, size), count in Counter(places.values()).items()
        if count >= max(_FEW, in_folder[folder] / 2) and are_whole_frames([size] * count)
    }
    return {row for row, place in places.items() if place in usual}


def _has_sensor_shape(size: Size) -> bool:
    return any(abs(max(size) - shape * min(size)) <= 1 for shape in _SENSOR_SHAPES)


def _sizes(images: Sequence[ImageLike], rows: list[int], forced: bool) -> dict[int, Size]:
    """Of the whole, readable pictures among the `rows`. Unless it is `forced`, small files are left out."""
    sizes = {}
    for row in rows:
        with suppress(InputError):
            if isinstance(image := images[row], str):
                if os.path.isfile(image) and (forced or not _is_small(_stored_size(image))):  # noqa: PTH113
                    sizes[row] = image_size(image)
            elif not getattr(image, "box", None) and getattr(image, "seekable", lambda: True)():
                height, width, _ = _decoded(image).pixels.shape
                sizes[row] = height, width
    return sizes


def _stored_size(file: str) -> Size:
    """Ten times as quick as `image_size`, but only for the usual formats, and without turning it upright."""
    if reader := _HEADER_READERS.get(file.rpartition(".")[2].lower()):
        with suppress(OSError, ValueError, SyntaxError), reader(file) as opened:
            return opened.height, opened.width
    return MAX_SIDE, MAX_SIDE


def _is_small(size: Size) -> bool:
    return size[0] < _SMALLEST_SCENE[0] or size[1] < _SMALLEST_SCENE[1]
