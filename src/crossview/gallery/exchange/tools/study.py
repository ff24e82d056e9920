"""What the writers for other tools share: the user's options, the sightings, and the count of what is left out."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from crossview.data import geometry
from crossview.data.paths import detections_of
from crossview.data.pictures.images import UnreadableImageError, size_and_orientation
from crossview.data.tables.cells import guarded
from crossview.data.times import as_datetime
from crossview.gallery.exchange.tools.stations import Station
from crossview.gallery.store.images import Entry
from crossview.gallery.store.paths import source_file, source_path
from crossview.runtime import defaults
from crossview.runtime.files import StrPath
from crossview.runtime.progress import counted

#: By relative path, each file's content, or a function that reads it when it is needed.
Files = dict[str, bytes | Callable[[], bytes]]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What to export for other tools. See docs/formats.md."""

    #: Any of "camtrap-dp", "wildbook" and "xmp".
    formats: str | Sequence[str] = ()
    #: Asks for capture histories: a length such as "7d", "2w" or "months", or the date on which each occasion begins.
    occasions: str | Sequence[str | date] | None = None
    #: An individual's pictures at one camera are one event until it has been away for longer than this.
    event_minutes: float = defaults.EVENT_MINUTES
    #: Leave out the identities that only the model gave.
    confirmed_only: bool = False
    #: A table of where and when each camera stood.
    cameras: StrPath | BinaryIO | None = None
    #: The scientific name, which Wildbook needs.
    species: str = ""
    #: That of the cameras' clocks, such as "Africa/Nairobi" or "+03:00", which Camtrap DP needs.
    timezone: str = ""


class Placed(NamedTuple):
    """A stored picture in its source photo."""

    entry: Entry
    file: Path
    #: The upright photo's (height, width).
    size: tuple[int, int]
    #: Its EXIF orientation.
    orientation: int
    #: (4,) the corners as fractions of the upright photo, or None for the whole of it.
    box: geometry.Floats | None


@dataclass
class Study:
    """The usable pictures of a gallery, and the cameras that took them."""

    entries: list[Entry]
    stations: dict[str, Station]
    options: Options
    #: Sentences for the user.
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        #: Each stored time as the camera's clock showed it. Guesses count here, so that the occasions stay the same.
        self.times = {text: as_datetime(text) for text in {entry.time for entry in self.entries}}
        if self.options.confirmed_only:
            others = "that only the model has named"
            self.entries = self.keep(self.entries, lambda entry: entry.decided_by != "model", "these files", others)

    def keep(self, entries: Sequence[Entry], test: Callable[[Entry], Any], output: str, others: str) -> list[Entry]:
        """The entries that pass the `test`. A note counts the `others`."""
        if len(kept := list(filter(test, entries))) < len(entries):
            self.notes.append(f"Left out of {output}: {counted(len(entries) - len(kept), 'picture')} {others}.")
        return kept

    def dated(self, entries: Sequence[Entry], output: str) -> list[Entry]:
        return self.keep(entries, lambda entry: self.times[entry.time], output, "without a date")

    def placed(self, entries: Sequence[Entry], output: str) -> list[Placed]:
        kept = self.keep(entries, lambda entry: entry.id in self._places, output, "whose photo is gone, or is a video")
        return [self._places[entry.id] for entry in kept]

    def time(self, entry: Entry) -> datetime:
        """That of a dated entry."""
        return self.times[entry.time] or datetime.min

    @cached_property
    def _places(self) -> dict[int, Placed]:
        places = {}
        for path, entry in {entry.path: entry for entry in self.entries}.items():  # a reused path shows the latest
            with suppress(UnreadableImageError):
                if (file := source_file(path)).is_absolute():
                    size, orientation = size_and_orientation(str(file))
                    places[entry.id] = Placed(entry, file, size, orientation, _box(path, size))
        return places


def _box(path: str, size: tuple[int, int]) -> geometry.Floats | None:
    """A turned box becomes the upright one around it."""
    if not (found := detections_of([source_path(path)])).is_box[0]:
        return None
    corners, angle = found.pixel_corners(0, size), math.radians(found.angles[0])
    sides = np.abs([[math.cos(angle), math.sin(angle)], [math.sin(angle), math.cos(angle)]]) @ geometry.sides(corners)
    return geometry.clipped(geometry.around(geometry.centres(corners), sides), size) / (size[::-1] * 2)


def csv_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """Plain CSV with only the given columns, as other programs need it. Text never runs as a formula."""
    cells = ([guarded(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO()).writerows(cells)
    return text.getvalue().encode(errors="backslashreplace")
