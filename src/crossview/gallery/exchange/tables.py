"""Reading a gallery's exported tables, as they were written or after someone has edited them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crossview.data.dataset import Dataset
from crossview.data.readers.manifest import SUFFIXES
from crossview.data.tables.cells import cell_text, plain_number
from crossview.data.tables.row_keys import Key, as_meant
from crossview.data.tables.rows import header_key, open_table
from crossview.gallery.exchange.box_table import BOX_COLUMNS, BOXES, read_boxes
from crossview.gallery.exchange.exporting import ANSWERS, exported_crop
from crossview.runtime.errors import InputError

_RESTORED = ("path", "key", "id", "unusable", "waiting", "source", "photo", "side_guessed")
_FLAGS = dict.fromkeys(["yes", "y", "true", "1", "1.0", "x"], True) | dict.fromkeys(
    ["", "no", "n", "false", "0", "0.0"], False
)


@dataclass(frozen=True)
class Row:
    """A row's line number, and its cells by column. The columns that the table lacks are absent."""

    line: int
    cells: dict[str, str]
    key: Key

    def flag(self, column: str) -> bool:
        if (text := self.cells.get(column, "")).lower() not in _FLAGS:
            raise InputError(f"The column {column} holds {text[:40]!r}. Write yes, or leave it empty.")
        return _FLAGS[text.lower()]


def read_rows(file: Path, columns: Sequence[str], in_use: Mapping[str, Iterable[str]] | None = None) -> list[Row]:
    """These `columns` of a CSV or Excel table, as `as_meant` reads them. It adds "decided_by" to those of a row."""
    names = {header_key(name): name for name in columns}
    with open_table(file, lambda cells: len(names.keys() & map(header_key, cells))) as table:
        header = [names.get(header_key(cell)) for cell in table.header or ()]
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{file} has two columns called {twice[0]!r}. Remove or rename one.")
        positions = {name: position for position, name in enumerate(header) if name}
        rows = []
        for line, cells in as_meant(file, table.rows if positions else (), positions, in_use):
            with at_line(file, line):
                texts = {name: cell_text(cells[position]) for name, position in positions.items()}
            if "identity" in texts or "decided_by" in texts:
                texts["decided_by"] = cells[-1]
            rows.append(Row(line, texts, Key.read(texts.get("key", ""))))
        return rows


@contextmanager
def at_line(file: Path, line: int) -> Iterator[None]:
    """Say where in the table an error in the block lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}, line {line}:", error) from None


def row_path(file: Path, row: Row) -> str:
    """The absolute form of the row's path, which starts from the table's folder."""
    return os.path.abspath(file.parent / row.cells["path"].replace("\\", "/"))  # noqa: PTH100


@dataclass
class Restored:
    """What the manifests of exports know beyond a `Dataset`'s columns, by the absolute path of each crop."""

    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The two hashes and the answer.
    answers: list[tuple[str, str, str]] = field(default_factory=list)

    @classmethod
    def of(cls, dataset: Dataset) -> "Restored":
        restored = cls()
        for file in map(Path, dataset.sources):
            if file.suffix.lower() in SUFFIXES and file.is_file():
                restored._read(file, dataset)
        return restored

    def _read(self, file: Path, dataset: Dataset) -> None:
        with open_table(file, lambda cells: {"key", "source"} <= set(map(header_key, cells))) as table:
            if table.header is None:
                return
        identities = dict(zip(dataset.with_absolute_paths().paths.tolist(), dataset.identities.tolist(), strict=True))
        hashes, has_boxes = {}, (box_file := file.with_name(BOXES)).is_file()
        boxes = read_boxes(row.cells for row in read_rows(box_file, BOX_COLUMNS)) if has_boxes else {}
        boxes = {plain_id(image): content for image, content in boxes.items()}
        for row in read_rows(file, _RESTORED):
            if not row.key.hash or "path" not in row.cells or (path := row_path(file, row)) not in identities:
                continue
            with at_line(file, row.line):
                fields: dict[str, Any] = {name: row.flag(name) for name in ("unusable", "side_guessed")}
                fields["waiting"] = row.flag("waiting") and not identities[path]
            if exported_crop(Path(path)):
                hashes[image := plain_id(row.cells.get("id", ""))] = fields["hash"] = row.key.hash
                fields["boxes"] = boxes.get(image)
                fields |= {"path": row.cells.get("source") or path, "photo": row.cells.get("photo", "")}
            self.fields[path] = fields
        if hashes and (answers := file.with_name(ANSWERS)).is_file():
            for row in read_rows(answers, ["first", "second", "answer"]):
                with suppress(KeyError):  # an image that was left out
                    first, second = (hashes[plain_id(row.cells[side])] for side in ("first", "second"))
                    self.answers.append((first, second, row.cells["answer"]))


def plain_id(text: str) -> str:
    """An id without the separators and decimals that a spreadsheet may give it."""
    return re.sub(r"\.0+$|,", "", plain_number(text))
