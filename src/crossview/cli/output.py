"""Results go to stdout; everything else goes to stderr."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from crossview.runtime.errors import InputError
from crossview.runtime.files import atomic_path, check_writable

_STDOUT = Path("-")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def check_outputs(*outputs: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    """Before long work: each output can be written, and would not replace an input."""
    sources = {path.resolve() for path in inputs if path is not None}
    for path in outputs:
        if path is not None and path != _STDOUT and check_writable(path).resolve() in sources:
            raise InputError(f"{path} is also an input of this command, and would be overwritten. Choose another name.")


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
        print(json.dumps(document, indent=2))
        return
    for line in lines:
        # A name must not be able to steer the terminal.
        print(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], line))
    if json_file is not None:
        with atomic_path(json_file) as temporary:
            temporary.write_text(json.dumps(document, indent=2) + "\n")
