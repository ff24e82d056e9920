"""Where caches go, also for a user without a home."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def can_write(folder: Path) -> bool:
    """Whether files can be made in `folder`, which is created. It tries, since `os.access` is wrong on Windows."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (probe := folder / f".probe-{os.urandom(8).hex()}").touch()
        probe.unlink()
    except OSError:
        return False
    return True


def cache_roots() -> Iterator[Path]:
    """The best place first: CROSSVIEW_CACHE, the user's cache folder, a private folder among the temporary files."""
    if given := os.environ.get("CROSSVIEW_CACHE"):
        yield Path(given)
    with suppress(RuntimeError):  # with no home, platformdirs raises or leaves the "~", depending on its version
        if (own := user_cache_path("crossview")).is_absolute() and (os.path.isdir(own) or can_write(own)):  # noqa: PTH112
            yield own
    with suppress(OSError):
        yield _private_temporary_folder()


def cache_root() -> Path:
    """The folder that holds the caches. If there is none, it is a path that every write fails on."""
    return next(cache_roots(), Path(os.devnull))


def _private_temporary_folder() -> Path:
    if sys.platform == "win32":  # each user has their own temporary folder
        return Path(tempfile.gettempdir(), "crossview-cache")
    (folder := Path(tempfile.gettempdir(), f"crossview-cache-{os.getuid()}")).mkdir(0o700, exist_ok=True)
    # Compiled code is loaded from it, so it must not be one that another user has prepared.
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private")
    return folder
