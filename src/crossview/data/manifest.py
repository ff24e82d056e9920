"""CSV manifests, read as spreadsheets save them and written so that spreadsheets keep text as text."""

import csv
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from crossview.data.dataset import SPLIT_NAMES, Dataset
from crossview.data.names import clean_name, refuse_case_twins
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, atomic_path, read_text, real_path
from crossview.runtime.outputs import SEAL, Kind, sealed

SUFFIXES = (".csv", ".tsv", ".txt")
FOLDER_MANIFEST = "manifest.csv"
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
#: Header names per column, the preferred one first.
_HEADERS = {
    "paths": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "identities": ("identity", "individual", "personid", "pid"),
    "cameras": ("camera", "cameraid", "camid", "cam"),
    "tracks": ("track", "trackid"),
    "splits": ("split",),
    "times": ("time", "timestamp"),
    "spans": ("span",),
}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def read_manifest(file: Path, need_identities: bool = True) -> Dataset:
    """Paths are relative to the manifest. Only gallery rows may lack an identity, if those are needed."""
    positions, rows = _table(file)
    if need_identities and "identities" not in positions:
        raise InputError(f"{file} has no identity column. Name one 'identity' in the header.")
    columns: dict[str, list[str]] = {name: [] for name in _HEADERS}
    identity_of: dict[str, str] = {}
    for line, row in rows:
        cells = {name: _cell(row, positions.get(name)) for name in _HEADERS}
        where = f"{file}, line {line}"
        if any("\n" in cell for cell in cells.values()):
            raise InputError(f"{where} ends a value that spans lines. Look above it for a quote that is never closed.")
        if not cells["paths"]:
            raise InputError(f"{where} has no path. Fill it in or remove the row.")
        if cells["splits"] and cells["splits"].lower() not in SPLIT_NAMES:
            raise InputError(f"{where}: unknown split {cells['splits']!r}. Use train, query, gallery or test.")
        cells["splits"] = SPLIT_NAMES.get(cells["splits"].lower(), "")
        cells["paths"] = str(file.parent / cells["paths"].replace("\\", "/"))
        cells |= {name: clean_name(cells[name]) for name in ("identities", "cameras", "tracks")}
        if need_identities and not cells["identities"] and cells["splits"] != "gallery":
            raise InputError(f"{where} has no identity. Fill it in or remove the row.")
        if identity_of.setdefault(cells["paths"], cells["identities"]) != cells["identities"]:
            raise InputError(f"{where} gives {cells['paths']} a second identity. Keep one of the rows.")
        for name, value in cells.items():
            columns[name].append(value)
    if not columns["paths"]:
        raise InputError(f"{file} has a header but no rows.")
    if any(columns["splits"]) and not all(columns["splits"]):
        path = columns["paths"][columns["splits"].index("")]
        raise InputError(f"{file} gives no split for {path}. Give every row a split, or none.")
    refuse_case_twins(columns["identities"])
    refuse_case_twins(columns["cameras"], what="camera")
    return Dataset.from_columns(**columns, layout="manifest", sources=(str(file),))


def _table(file: Path) -> tuple[dict[str, int], list[tuple[int, list[str]]]]:
    """Each known column's position, and the numbered rows under the header that hold anything."""
    lines = io.StringIO(read_text(file), newline="").readlines()
    headers = [
        (len(positions), -number, separator, positions)
        for number, line in enumerate(lines[:_LINES_ABOVE_HEADER])
        for separator in _SEPARATORS
        if "paths" in (positions := _positions(next(_rows(file, [line], separator))[1]))
    ]
    if not headers:
        raise InputError(f"{file} has no header with a 'path' column. Start it with: path,identity,camera")
    _, minus_number, separator, positions = max(headers, key=lambda header: header[:2])
    (_, header), *rows = _rows(file, lines[-minus_number:], separator)
    names = [_header_key(cell) for cell in header]
    for position in positions.values():
        if names.count(names[position]) > 1:
            raise InputError(f"{file} has two columns called {header[position]!r}. Remove or rename one.")
    for line, row in rows:
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(
                f"{file}, line {line - minus_number} has more cells than the header. "
                f"Put quotes around a value that holds {separator!r}."
            )
    kept = [(line - minus_number, row) for line, row in rows if any(cell.strip() for cell in row)]
    return positions, [(line, row) for line, row in kept if _positions(row) != positions]


def _rows(file: Path, lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{file} is not a CSV table ({error}). Look for a quote that is never closed.") from error


def _header_key(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _positions(header: list[str]) -> dict[str, int]:
    keys = [_header_key(cell) for cell in header]
    return {
        column: keys.index(found[0])
        for column, names in _HEADERS.items()
        if (found := [name for name in names if name in keys])
    }


def _cell(row: list[str], position: int | None) -> str:
    text = row[position].strip() if position is not None and position < len(row) else ""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_manifest(dataset: Dataset, path: StrPath, kind: Kind) -> None:
    """Write a CSV file whose last column holds a checksum, by which an unedited manifest of that `kind` is known.

    A cell that a spreadsheet would run as a formula gets a leading apostrophe, which reading removes.
    """
    folder = real_path(path).parent
    table = {names[0]: getattr(dataset, column).tolist() for column, names in _HEADERS.items()}
    table["path"] = [Path(os.path.relpath(real_path(image), folder)).as_posix() for image in table["path"]]
    table = {name: values for name, values in table.items() if name in ("path", "identity") or any(values)}
    table["checksum"] = [SEAL if row == 0 else "" for row in range(len(dataset))]
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(table)
    for row in zip(*table.values(), strict=True):
        writer.writerow(f"'{cell}" if _FORMULA.match(cell) else cell for cell in row)
    with atomic_path(path) as temporary:
        temporary.write_bytes(sealed("\ufeff" + text.getvalue(), kind.name))  # the mark tells Excel that it is UTF-8
