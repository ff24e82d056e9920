"""A recording as it is stored: a video file, or a folder with a picture for each frame."""

import configparser
import hashlib
import math
import re
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from crossview.data.files.listing import is_image
from crossview.data.pictures.images import read_image
from crossview.runtime.errors import InputError
from crossview.runtime.files import read_text
from crossview.runtime.messages import Hint
from crossview.runtime.progress import log, task
from crossview.video.frames import USUAL_FPS, Frame, read_frames

_SEQUENCE_INFO = "seqinfo.ini"
_LARGEST_NUMBER = 10**7  # a larger number in a name is a time, not a frame
_PLAIN_FOLDER_NAMES = ("img1", "img", "images", "frames")  # these say less than the name of the folder above


def digest(files: Iterable[Path]) -> bytes:
    """A hash of the files' contents. A file that cannot be read adds nothing: decoding it will name the cause."""
    total = hashlib.sha256()
    for file in files:
        try:
            if file.is_file():
                with file.open("rb") as opened:
                    total.update(hashlib.file_digest(opened, "sha256").digest())
        except OSError:
            continue
    return total.digest()


@dataclass(frozen=True)
class Footage:
    path: Path
    name: str
    #: For a folder, the picture of each frame number, in order. Empty for a video file.
    pictures: dict[int, Path]
    #: Frames a second. None leaves a video file its own timestamps.
    fps: float | None

    @classmethod
    def open(cls, path: Path, fps: float | None = None) -> "Footage":
        """A folder's frame rate is `fps`, or else that in MOTChallenge's seqinfo.ini."""
        if not (fps is None or 0 < fps < math.inf):
            raise InputError(f"The frames per second must be a positive, finite number, not {fps}.")
        if not path.is_dir():
            return cls(path, path.stem, {}, fps)
        info = _sequence_info(path)
        inner = path / info.get("imdir", _PLAIN_FOLDER_NAMES[0])
        pictures, place = _numbered_pictures(inner if inner.is_dir() else path), path.resolve()
        if fps is None and "framerate" not in info:
            log.warning("Times assume %g frames a second. %s", USUAL_FPS, Hint("If that is wrong", option="--fps"))
        name = place.parent.name if place.name in _PLAIN_FOLDER_NAMES else place.name
        return cls(path, name, pictures, fps or float(info.get("framerate", USUAL_FPS)))

    @property
    def files(self) -> list[Path]:
        return list(self.pictures.values()) or [self.path]

    def numbered_for(self, first: int, last: int) -> "Footage":
        """With its pictures counted from 1, if a tracker's first and last frame fit that and not their names."""
        if self.pictures and first < min(self.pictures) and last <= len(self.pictures):
            return replace(self, pictures=dict(enumerate(self.pictures.values(), 1)))
        return self

    def frames(self, description: str) -> Generator[Frame, None, None]:
        """Each frame in turn, under a progress bar called `description`."""
        for frame in self._picture_frames(description) if self.pictures else read_frames(self.path, description):
            first = next(iter(self.pictures), 1)
            yield frame if self.fps is None else replace(frame, seconds=(frame.number - first) / self.fps)

    def first_frame(self) -> Frame:
        with closing(self.frames("Opening")) as frames:
            return next(frames)

    def _picture_frames(self, description: str) -> Generator[Frame, None, None]:
        with task(description, len(self.pictures)) as advance:
            for number, file in self.pictures.items():
                yield Frame(number, 0.0, partial(read_image, file))
                advance()


def is_sequence(folder: Path) -> bool:
    """Whether a seqinfo.ini says that the folder holds a video's frames."""
    return bool(_sequence_info(folder))


def _sequence_info(folder: Path) -> dict[str, str]:
    for file in (folder / _SEQUENCE_INFO, folder.resolve().parent / _SEQUENCE_INFO):
        if file.is_file():
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            try:
                parser.read_string(read_text(file))
                info = {key: value for section in parser.values() for key, value in section.items()}
                if not 0 < float(info.get("framerate", USUAL_FPS)) < math.inf:
                    raise ValueError
            except (configparser.Error, ValueError):
                raise InputError(f"{file} is not valid. Write [Sequence], then a line such as frameRate=25.") from None
            return info
    return {}


def _numbered_pictures(folder: Path) -> dict[int, Path]:
    """Pictures whose names differ only in a number keep it, so that a missing frame shifts nothing."""

    def parts(file: Path) -> list[str | int]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", file.stem))]

    files = sorted((file for file in folder.iterdir() if file.name[0] != "." and is_image((file.name,))), key=parts)
    if not files:
        raise InputError(f"{folder} holds no pictures. Give a video, or the folder of its frames.")
    varying = [column for column in zip(*map(parts, files), strict=False) if len(set(column)) > 1]
    numbers = [number for number in varying[0] if isinstance(number, int)] if len(varying) == 1 else []
    if len(set(numbers)) < len(files) or numbers[-1] > _LARGEST_NUMBER:
        return dict(enumerate(files, 1))
    return {number + (numbers[0] == 0): file for number, file in zip(numbers, files, strict=True)}
