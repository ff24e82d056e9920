"""Writing tables, so that spreadsheets keep text as text and crossview knows an unedited one."""

import csv
import io
import os
import posixpath
import zipfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path

from crossview.data.dataset import Dataset
from crossview.data.paths import decimal_text
from crossview.data.tables.cells import guarded
from crossview.data.tables.row_keys import row_keys
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, atomic_path, real_path
from crossview.runtime.outputs import SEAL, Kind, sealed, sealed_bytes

Table = Mapping[str, Sequence[str | int]]

_WIDEST_COLUMN = 40
_ROWS_IN_A_SHEET = 2**20
#: The header of each column of a `Dataset` that is written as it is.
_HEADERS = {
    "identities": "identity",
    "cameras": "camera",
    "tracks": "track",
    "sides": "side",
    "splits": "split",
    "times": "time",
    "spans": "span",
    "decided_by": "decided_by",
}


def write_manifest(dataset: Dataset, path: StrPath, kind: Kind) -> None:
    """Write a dataset with `write_with_keys`. Its paths start from the file's folder."""
    places = dataset.detections
    table = {"path": _relative_paths(places.files.tolist(), real_path(path).parent)}
    table |= {header: getattr(dataset, column).tolist() for column, header in _HEADERS.items()}
    boxes = zip(places.xywh.tolist(), is_box := places.is_box.tolist(), strict=True)
    table["bbox"] = [f"[{', '.join(decimal_text(side, 6) for side in box)}]" if given else "" for box, given in boxes]
    table["rotation"] = [decimal_text(angle) if angle else "" for angle in places.angles.tolist()]
    table["frame"] = [str(frame or "") for frame in places.frames.tolist()]
    table["cut_from"] = ["" if given else photo for photo, given in zip(dataset.photos.tolist(), is_box, strict=True)]
    table = {name: values for name, values in table.items() if name in ("path", "identity") or any(values)}
    write_with_keys(table, path, kind)


def write_with_keys(table: dict[str, list[str]], path: StrPath, kind: Kind) -> None:
    """Write a table that a person may edit and give back: as a workbook if `path` ends in .xlsx, and else as CSV."""
    if Path(path).suffix.lower() != ".xlsx":
        write_table(table | {"key": row_keys(table)}, path, kind)
        return
    with atomic_path(path) as temporary:
        temporary.write_bytes(workbook_bytes(table | {"key": row_keys(table, workbook=True)}, "pictures", kind))


def _relative_paths(files: list[str], folder: Path) -> list[str]:
    """From `folder`, with links followed. That is slow, so it is done once for all the plain files of a folder."""

    @cache
    def relative(place: str) -> str:
        try:
            return Path(os.path.relpath(real_path(place), folder)).as_posix()
        except ValueError:  # on Windows, no relative path leads to another drive
            return real_path(place).as_posix()

    return [
        relative(file) if os.path.islink(file) else posixpath.normpath(posixpath.join(relative(parent), name))  # noqa: PTH114
        for file, (parent, name) in zip(files, map(os.path.split, files), strict=True)
    ]


def write_table(table: dict[str, list[str]], path: StrPath, kind: Kind) -> None:
    """Write `table_bytes` to a file."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(table_bytes(table, kind))


def table_bytes(table: dict[str, list[str]], kind: Kind) -> bytes:
    """Columns as CSV, with a last one for the checksum by which an unedited table of that `kind` is known.

    A cell that a spreadsheet would run as a formula gets a leading apostrophe, which reading removes.
    """
    rows = len(next(iter(table.values())))
    table = table | {"checksum" if rows else SEAL: [SEAL if row == 0 else "" for row in range(rows)]}
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(table)
    for row in zip(*table.values(), strict=True):
        writer.writerow(map(guarded, row))
    return sealed("\ufeff" + text.getvalue(), kind.name)  # the mark tells Excel that it is UTF-8


def workbook_bytes(table: Table, title: str, kind: Kind) -> bytes:
    """One sheet, sealed as that `kind`. Cells are text, so a spreadsheet converts neither them nor what is typed there.

    Only whole numbers are stored as numbers.
    """
    from xlsxwriter import Workbook

    if (rows := max(map(len, table.values()))) >= _ROWS_IN_A_SHEET:
        raise InputError(f"A workbook cannot hold {rows:,} rows. Write the table as .csv.")
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # so that equal tables give equal files
        sheet, as_text = book.add_worksheet(title), book.add_format({"num_format": "@"})
        as_number = book.add_format({"num_format": "0"})
        for column, (name, cells) in enumerate(table.items()):
            width = min(max(len(str(cell)) for cell in (name, *cells)), _WIDEST_COLUMN) + 4
            sheet.set_column(column, column, width, as_text)
            for row, cell in enumerate((name, *cells)):
                if isinstance(cell, int):
                    sheet.write_number(row, column, cell, as_number)
                else:  # text never runs here, but reading would take a name's own apostrophe for a guard
                    text = guarded(cell) if cell.startswith("'") else cell
                    sheet.write_string(row, column, text.encode(errors="backslashreplace").decode(), as_text)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, rows, len(table) - 1)
        sheet.ignore_errors({"number_stored_as_text": "A:XFD"})  # or Excel would offer to convert them
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = SEAL.encode()
    return sealed_bytes(content.getvalue(), kind.name)
