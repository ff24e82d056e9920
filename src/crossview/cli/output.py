"""Results go to stdout; everything else goes to stderr."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from crossview.runtime.files import atomic_path
from crossview.runtime.outputs import MAX_TEXT_BYTES, Kind
from crossview.runtime.text import printable

_STDOUT = Path("-")


def _json_text(document: Any) -> str:
    return json.dumps(document, indent=2) + "\n"


def json_output(path: Path | None, *keys: str) -> tuple[Path | None, Kind]:
    """A --json option as `check_outputs` takes it. An earlier output is known by its `keys` and its exact spacing."""

    def recognises(file: Path) -> bool:
        try:
            document = json.loads(text := file.read_text() if file.stat().st_size <= MAX_TEXT_BYTES else "")
        except (ValueError, RecursionError):
            return False
        entries = document if isinstance(document, list) else [document]
        return text == _json_text(document) and all(isinstance(one, dict) and one.keys() >= {*keys} for one in entries)

    return None if path == _STDOUT else path, Kind("JSON result of this command", recognises)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """A table whose first `left` columns are flush left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if i < left else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def show(lines: Iterable[str], json_file: Path | None = None, document: Any = None) -> None:
    if json_file == _STDOUT:
        print(_json_text(document), end="")
        return
    for line in lines:
        print(printable(line))
    if json_file is not None:
        with atomic_path(json_file) as temporary:
            temporary.write_text(_json_text(document))
