"""Writing a gallery out as crops and tables. `tables.py` reads them again."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from crossview.data.files.listing import is_image, list_files
from crossview.data.pictures.stored_crops import crop_suffix
from crossview.data.readers.manifest import EXPORTED, FOLDER_MANIFEST
from crossview.data.tables.row_keys import KEYED, row_keys
from crossview.data.times import is_clock_time, moment
from crossview.data.writing import Table, table_bytes, workbook_bytes
from crossview.gallery.exchange.box_table import BOXES, box_table
from crossview.gallery.exchange.count_table import HEADCOUNT, count_table
from crossview.gallery.exchange.visit_tables import VISIT_TABLES
from crossview.gallery.search.visits import visits_of
from crossview.gallery.store import history
from crossview.gallery.store.folder import Folder
from crossview.gallery.store.images import Entry
from crossview.gallery.store.recordings import stretches_of
from crossview.runtime.errors import InputError
from crossview.runtime.files import atomic_path, remove_leftovers
from crossview.runtime.messages import Hint
from crossview.runtime.outputs import check_outputs, check_outside_gallery
from crossview.runtime.progress import log, task
from crossview.runtime.resources import batches

SIGHTINGS, INDIVIDUALS, ANSWERS, _CROPS = "sightings.csv", "individuals.csv", "answers.csv", "crops"
#: The columns that a person may edit.
EDITABLE = ("identity", "camera", "track", "time", "decided_by", "unusable", "side")
_SIGHTING_COLUMNS = ("id", "identity", "time", "camera", "track", "decided_by", "source", "side", "side_guessed")
_MANIFEST_COLUMNS = ("path", *EDITABLE, "span", "waiting", "id", "source", "photo", "side_guessed")
#: Workbooks are made in memory, so that no temporary file holds names. A larger gallery gets CSV alone.
_MAX_WORKBOOK_ROWS = 200_000
_CROP_NAME = re.compile(r"\d+-([0-9a-f]{8})\.(png|jpg)")
_WRITERS = 16


@dataclass(frozen=True)
class Exported:
    """What an export wrote. `crops` is less than `images` if some were stored as vectors only."""

    images: int
    crops: int
    files: tuple[Path, ...]
    #: Sentences on what the files for other tools hold and leave out.
    notes: tuple[str, ...] = ()


def cell(entry: Entry, column: str) -> str:
    """One of an image's fields as a table shows it."""
    value = getattr(entry, "path" if column == "source" else column)
    return "yes" * value if isinstance(value, bool) else str(value)


def exported_crop(file: Path) -> bytes | None:
    """The content of a crop that an export wrote and nobody has changed, or None."""
    with suppress(OSError):
        if (found := _CROP_NAME.fullmatch(file.name)) and file.is_file():
            return content if zlib.crc32(content := file.read_bytes()) == int(found[1], 16) else None
    return None


def _time_order(text: str) -> tuple[int, float]:
    """Dates come first, then seconds into a video, then images without a time."""
    with suppress(InputError):
        return (0 if is_clock_time(text) else 1, moment(text)) if text else (2, 0)
    return 2, 0


def _individuals(sightings: Sequence[Entry], order: dict[str, tuple[int, float]]) -> dict[str, list[str | int]]:
    """A row per individual. The `sightings` are sorted by `order`, which has a key for each time."""
    seen = defaultdict[str, list[Entry]](list)
    for entry in sightings:
        seen[entry.identity].append(entry)
    names = ("identity", "first_seen", "last_seen", "sightings", "confirmed", "cameras")
    individuals: dict[str, list[str | int]] = {name: [] for name in names}
    for identity in sorted(seen.keys() - {""}):
        own = seen[identity]
        times = [entry.time for entry in own if order[entry.time][0] == order[own[0].time][0]]
        cameras = "; ".join(sorted({entry.camera for entry in own} - {""}))
        confirmed = sum(entry.decided_by == "person" for entry in own)
        row: tuple[str | int, ...] = identity, times[0], times[-1], len(own), confirmed, cameras
        for name, value in zip(names, row, strict=True):
            individuals[name].append(value)
    return individuals


def _earlier_crops(out: Path, overwrite: bool, extras: set[Path]) -> set[Path]:
    images = [out.joinpath(*parts) for parts in list_files(out) if is_image(parts)] if out.is_dir() else []
    own = {file for file in images if file.parent == out / _CROPS and exported_crop(file)}
    if (others := set(images) - own - extras) and not overwrite:
        raise InputError(
            f"{out} holds images that no export wrote, or that were edited, such as {min(others)}. A manifest there "
            "would hide them from other commands. Choose an empty folder.",
            Hint("To use this one anyway", option="--overwrite"),
        )
    return own


def _crops(folder: Folder, ids: list[int]) -> Iterator[tuple[int, str, bytes]]:
    for part in batches(len(ids)):
        with folder.read() as record:
            pictures = {image_id: content for image_id in ids[part] if (content := record.picture(image_id))}
        for image_id, content in pictures.items():
            yield image_id, f"{_CROPS}/{image_id:06}-{zlib.crc32(content):08x}{crop_suffix(content)}", content


class Snapshot:
    """A gallery's labels and answers at one moment, as the files of an export."""

    def __init__(self, folder: Folder, crops: bool) -> None:
        self._folder, self._with_crops = folder, crops
        with folder.read() as record:
            self.entries, self._answers = record.entries(), history.answers(record)
            self._hashes = record.hashes([entry.id for entry in self.entries])
            self._visits = visits_of(record, self.entries)
            self._stretches = list(stretches_of(record, list(self._hashes) if crops else []))
        self._crop_paths = dict[int, str]()

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each file's relative path and content. The tables come last."""
        for image_id, name, content in _crops(self._folder, [entry.id for entry in self.entries if self._with_crops]):
            self._crop_paths[image_id] = name
            yield name, content
        if not (with_workbooks := len(self.entries) <= _MAX_WORKBOOK_ROWS):
            log.warning("There are no .xlsx files for more than %s images.", f"{_MAX_WORKBOOK_ROWS:,}")
        for name in _table_names(self._with_crops):
            if with_workbooks or name.endswith(".csv"):
                yield name, self.table(name)

    def table(self, name: str) -> bytes:
        """The content of one of the tables."""
        if name not in (names := _table_names(self._with_crops)):
            raise InputError(f"An export has no table {name!r}. Choose from {', '.join(names)}.")
        file = Path(name)
        columns = self._columns(file.with_suffix(".csv").name, is_workbook := file.suffix == ".xlsx")
        if is_workbook:
            return workbook_bytes(columns, file.stem, EXPORTED)
        return table_bytes({header: list(map(str, cells)) for header, cells in columns.items()}, EXPORTED)

    def _columns(self, name: str, is_workbook: bool) -> Table:
        if name in VISIT_TABLES:
            return VISIT_TABLES[name](self._visits)
        if name == BOXES:
            return box_table(self._stretches)
        if name == HEADCOUNT:
            return count_table(self._folder, self.entries)
        if name == ANSWERS:
            kept = [one for one in self._answers if one.first in self._crop_paths and one.second in self._crop_paths]
            return {field: [getattr(one, field) for one in kept] for field in history.PairAnswer._fields}
        if name == FOLDER_MANIFEST:
            listed = [entry for entry in self.entries if entry.id in self._crop_paths]
            return self._image_table(listed, _MANIFEST_COLUMNS, is_workbook)
        order = {text: _time_order(text) for text in {entry.time for entry in self.entries}}
        usable = sorted((entry for entry in self.entries if not entry.unusable), key=lambda entry: order[entry.time])
        if name == INDIVIDUALS:
            return _individuals(usable, order)
        return self._image_table(usable, _SIGHTING_COLUMNS, is_workbook)

    def _image_table(self, entries: Sequence[Entry], columns: Sequence[str], is_workbook: bool) -> Table:
        texts = {column: [cell(entry, column) for entry in entries] for column in (*KEYED, "waiting", "side_guessed")}
        keys = row_keys(texts, [self._hashes[entry.id] for entry in entries], is_workbook)
        ids = [entry.id for entry in entries]
        table: Table = {**texts, "id": ids, "path": [self._crop_paths.get(image_id, "") for image_id in ids]}
        return {column: table[column] for column in columns} | {"key": keys}


def _table_names(crops: bool) -> list[str]:
    tables = [SIGHTINGS, INDIVIDUALS, *[FOLDER_MANIFEST] * crops]
    workbooks = [name.replace(".csv", ".xlsx") for name in tables]
    return [*workbooks, HEADCOUNT, *VISIT_TABLES, *[ANSWERS, BOXES] * crops, *tables]


def _write_files(out: Path, files: Iterator[tuple[str, bytes]], kept: set[Path]) -> Iterator[Path]:
    """Yield each file once it is written. A folder's files are written side by side, as each waits for the disk."""

    def write(name: str, content: bytes) -> Path:
        if (file := out / name) not in kept:
            with atomic_path(file) as temporary:
                temporary.write_bytes(content)
        return file

    with ThreadPoolExecutor(_WRITERS) as pool:
        for _, in_folder in groupby(files, lambda item: Path(item[0]).parent):
            while part := dict(islice(in_folder, 8 * _WRITERS)):
                yield from pool.map(write, part, part.values())


def export(folder: Folder, out: Path, crops: bool, overwrite: bool, extras: set[Path]) -> Exported:
    """Write the tables, and with `crops` the pictures, manifest and answers. An earlier export wrote the `extras`."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and an export is a folder. Give a folder.")
    check_outside_gallery(out / _CROPS)
    tables = [out / name for name in _table_names(crops)]
    check_outputs([(file, EXPORTED) for file in tables], overwrite=overwrite)
    earlier = _earlier_crops(out, overwrite, extras) if crops else set()
    snapshot, written = Snapshot(folder, crops), set[Path]()
    out.mkdir(0o700, parents=True, exist_ok=True)
    if crops:
        remove_leftovers(out / _CROPS)
    with task("Exporting", len(snapshot.entries) * crops + len(tables)) as advance:
        for file in _write_files(out, snapshot.files(), earlier):
            written.add(file)
            advance()
    for file in {*earlier, *tables} - written:  # they may show someone who has been erased since
        file.unlink(missing_ok=True)
    return Exported(len(snapshot.entries), len(written - {*tables}), tuple(filter(written.__contains__, tables)))
