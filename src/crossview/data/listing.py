"""The files under a folder, without what operating systems and archivers leave behind."""

import os
from pathlib import Path

from crossview.data.images import SUFFIXES

Parts = tuple[str, ...]


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def list_files(root: Path) -> list[Parts]:
    """Sorted paths relative to `root`. Links are followed, except back to a folder above them."""

    def walk(folder: str, parts: Parts, above: frozenset[str]) -> list[Parts]:
        real = os.path.realpath(folder)
        if real in above:
            return []
        found = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_litter(entry.name):
                    continue
                if entry.is_dir():
                    found += walk(entry.path, (*parts, entry.name), above | {real})
                else:
                    found.append((*parts, entry.name))
        return found

    return sorted(walk(str(root), (), frozenset()))


def is_image(parts: Parts) -> bool:
    return "." + parts[-1].rpartition(".")[2].lower() in SUFFIXES


def join(root: Path, files: list[Parts]) -> list[str]:
    prefix = () if root == Path() else (str(root).rstrip(os.sep),)
    return [os.sep.join((*prefix, *parts)) for parts in files]  # noqa: PTH118 (Path is ten times slower)
