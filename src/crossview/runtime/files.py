"""Reading the text files that users save, and writes that leave either the old file or the whole new one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crossview.runtime.errors import InputError

StrPath = str | os.PathLike[str]


def check_writable(path: StrPath) -> Path:
    """Make the parent folder and refuse a target that cannot be written. Call it before long work."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give a file name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{target.parent} is not writable. Choose another place for {target.name}.")
    return target


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block ends without an error."""
    target = check_writable(path)
    if target.exists() and not target.is_file():  # /dev/stdout or a pipe must not be replaced
        yield target
        return
    target = target.resolve()
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def read_text(path: StrPath) -> str:
    """A UTF-8 file that a user saved, with or without a byte-order mark."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in a spreadsheet).") from error
