"""Slow features kept on disk, by image content and extractor settings."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from crossview.features.base import Extractor, Vectors
from crossview.runtime.caches import cache_root
from crossview.runtime.errors import InputError

#: Part of every cache key. Increase it when an extractor's output changes.
_REVISION = 1
DEFAULT_GIGABYTES = 4


def _default_folder() -> Path:
    return cache_root() / "crossview-features"


def _default_limit() -> float:
    text = os.environ.get("CROSSVIEW_CACHE_GB") or DEFAULT_GIGABYTES
    try:
        return float(text) * 1e9
    except ValueError as error:
        raise InputError(f"CROSSVIEW_CACHE_GB must be a number such as 4 or 0.5, not {text!r}.") from error


@dataclass(frozen=True)
class FeatureCache:
    """The disk cache of features that are slow to compute, with one file per image and extractor.

    `folder` is by default inside CROSSVIEW_CACHE, or else the user's cache folder. `limit` is in bytes, and by default
    CROSSVIEW_CACHE_GB, or else 4 GB. Above it, the least recently used files are deleted first.

    >>> cache = crossview.FeatureCache()
    >>> cache.clear()
    >>> cache.size()
    0
    """

    folder: Path = field(default_factory=_default_folder)
    limit: float = field(default_factory=_default_limit)

    def _file(self, extractor: Extractor, image: str) -> Path:
        return self.folder / f"{image}.{hashlib.sha256(repr((_REVISION, extractor)).encode()).hexdigest()[:16]}"

    def _entries(self) -> list[os.DirEntry[str]]:
        return list(os.scandir(self.folder)) if self.folder.is_dir() else []

    def get(self, extractor: Extractor, image: str) -> Vectors | None:
        """The cached vector (extractor.length,) of the image whose content hash is `image`, or None."""
        file = self._file(extractor, image)
        with suppress(OSError):
            content = file.read_bytes()
            if len(content) == 4 * extractor.length:  # an interrupted write is shorter
                os.utime(file)
                return np.frombuffer(content, "<f4")
        return None

    def put(self, extractor: Extractor, image: str, vector: Vectors) -> None:
        """Store `vector` (extractor.length,) under the content hash `image`. A full or read-only disk is ignored."""
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self._file(extractor, image).write_bytes(vector.astype("<f4").tobytes())

    def size(self) -> int:
        """The bytes that the cache holds."""
        return sum(entry.stat().st_size for entry in self._entries())

    def trim(self) -> None:
        """Delete the least recently used files until the cache is within its `limit`."""
        room = self.limit
        with suppress(FileNotFoundError):  # another process is trimming
            for entry in sorted(self._entries(), key=lambda entry: -entry.stat().st_mtime):
                if (room := room - entry.stat().st_size) < 0:
                    Path(entry).unlink()

    def forget(self, images: Iterable[str]) -> None:
        """Delete all features of the images with these content hashes."""
        hashes = set(images)
        for entry in self._entries():
            if entry.name.partition(".")[0] in hashes:
                Path(entry).unlink(missing_ok=True)

    def clear(self) -> None:
        """Delete the cache's folder and everything in it."""
        if self.folder.is_dir():
            shutil.rmtree(self.folder)
