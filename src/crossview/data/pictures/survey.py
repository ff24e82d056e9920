"""Looking at every image before long work starts, for the jobs that go through their pictures several times."""

import math
import os
from collections.abc import Callable, Sequence

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.paths import file_of, photo_of
from crossview.data.pictures import hdf5
from crossview.data.pictures.decoding import batches_by_photo, decode_each, none_readable, report_unreadable
from crossview.data.pictures.images import (
    TALL,
    ImageLike,
    Picture,
    UnreadableImageError,
    content_hash,
    image_size,
)
from crossview.data.pictures.table import Pictures
from crossview.runtime.progress import task
from crossview.runtime.resources import thread_map

#: Phones append their own data to a JPEG, so its end marker is looked for in this much.
_END_BYTES = 2**16
#: A survey that is going to fail stops once it has this many unreadable images to report.
_ENOUGH_UNREADABLE = 1000
#: Boxes that were cut out are kept in memory up to this many bytes, so that their photos are decoded only once.
_KEPT_BYTES = 2**30
#: So are whole pictures of up to this many pixels, on which decoding costs as much as the quicker features do.
_SMALL_PIXELS = 128 * 128
#: But only up to this many bytes.
_KEPT_SMALL_BYTES = 2**28
_ASPECT_SAMPLE = 200
MINIATURE_SIZE = (32, 12)


def survey(dataset: Dataset, skip_unreadable: bool = False, miniatures: bool = False) -> Pictures:
    """Decode every image. Unreadable ones are named in an error, or with `skip_unreadable` dropped."""
    images = look_at(dataset, miniatures, stop_early=not skip_unreadable)
    if images.unreadable and not len(images) and skip_unreadable:
        raise none_readable(images.unreadable[0])
    report_unreadable(images.unreadable, skip_unreadable)
    return images


def look_at(dataset: Dataset, miniatures: bool = False, stop_early: bool = False) -> Pictures:
    """A survey that neither raises nor logs."""
    paths, hashes, times = dataset.paths.tolist(), [""] * len(dataset), [""] * len(dataset)
    small = np.zeros((len(paths) * miniatures, *MINIATURE_SIZE, 3), np.uint8)
    kept, kept_bytes = dict[str, Picture](), 0

    def note(row: int, picture: Picture) -> None:
        nonlocal kept_bytes
        hashes[row], times[row] = content_hash(picture), picture.time
        if miniatures:
            small[row] = picture.reduced().resized(MINIATURE_SIZE)
        area = math.prod(picture.size)
        if kept_bytes < (_KEPT_BYTES if photo_of(paths[row]) else _KEPT_SMALL_BYTES * (area <= _SMALL_PIXELS)):
            kept[paths[row]] = Picture(picture.pixels, picture.time, paths[row])
            kept_bytes += 3 * area

    problems = tuple(dict.fromkeys(unreadable_among(paths, note, stop_early)))
    return Pictures.decoded(dataset, hashes, times, miniatures=small, kept=kept, unreadable=problems)


def unreadable_among(
    images: Sequence[ImageLike], visit: Callable[[int, Picture], object] = lambda *_: None, stop_early: bool = True
) -> list[str]:
    """A message for each image that cannot be decoded. `visit(row, picture)` is called for the others."""
    problems = list[str]()

    def read(rows: list[int]) -> None:
        found = decode_each([images[row] for row in rows], lambda index, picture: visit(rows[index], picture))
        problems.extend(found.values())

    with task("Checking images", len(images)) as advance:
        for rows in batches_by_photo(images):
            read(rows)
            advance(len(rows))
            if stop_early and len(problems) >= _ENOUGH_UNREADABLE:
                break
    return problems


def refuse_cut_short(paths: Sequence[str]) -> None:
    """Refuse missing, empty and half-copied files before long work. Only those that look so are decoded."""
    files = list(dict.fromkeys(map(file_of, paths)))
    suspects = [file for file, is_whole in zip(files, thread_map(_ends_well, files), strict=True) if not is_whole]
    if suspects:
        report_unreadable(unreadable_among(suspects), skip=False)


def _ends_well(path: str) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 (Path raises for long names)
        return hdf5.is_member(path)
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            start = file.read(4)
            file.seek(max(os.fstat(file.fileno()).st_size - _END_BYTES, 0))
            end = file.read()
    except OSError:
        return False
    if start.startswith(b"\xff\xd8"):  # a JPEG's end marker follows its last scan
        return end.rfind(b"\xff\xd9") > end.rfind(b"\xff\xda")
    return (
        b"IEND" in end[-8:]
        if start == b"\x89PNG"
        else not path.lower().endswith((".jpg", ".jpeg", ".png")) and end != b""
    )


def usual_aspect(dataset: Dataset) -> float:
    """The median height over width of an even sample of the images."""

    def aspect(path: str) -> float | None:
        try:
            height, width = image_size(path)
        except UnreadableImageError:
            return None
        return height / width if width else None

    aspects = thread_map(aspect, dataset.paths[:: len(dataset) // _ASPECT_SAMPLE + 1].tolist())
    return float(np.median([value for value in aspects if value] or [TALL]))
