"""The options that all Numba kernels are compiled with, and where their compiled code is kept."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import config, njit
from numba.core import event
from numpy.typing import NDArray

from crossview.runtime.caches import cache_roots, can_write
from crossview.runtime.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])
Floats = NDArray[np.float32]

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from crossview([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


class _FirstCompile(event.Listener):
    """Logs one message when compilation first starts, to explain the delay."""

    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("crossview."):
            self.told = True
            log.info("Compiling for this processor. That takes up to a minute, and happens only once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompile())


def _add_sources(file: Path, sources: dict[Path, str]) -> None:
    """Add the text of `file`, and of every crossview module that it imports at the top, directly or not."""
    if file in sources or not file.is_file():
        return
    sources[file] = file.read_text(encoding="utf-8")
    for module, names in _IMPORT.findall(sources[file]):
        place = _PACKAGE.joinpath(*module.split("."))
        for imported in [place / name for name in re.findall(r"\w+", names)] if place.is_dir() else [place]:
            _add_sources(imported.with_suffix(".py"), sources)


@cache
def _sources_hash(file: Path) -> str:
    """Changes with any code or constant that a kernel in `file` can have compiled into it."""
    _add_sources(file, sources := dict[Path, str]())
    return hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:8]


@cache
def _cache_folder(source_folder: Path) -> str | None:
    """Numba's CACHE_DIR for kernels from that folder: "" for beside their source, or None if nowhere is writable."""
    if config.CACHE_DIR and can_write(Path(config.CACHE_DIR)):
        return config.CACHE_DIR
    if can_write(source_folder / "__pycache__"):
        return ""
    return next((str(folder) for root in cache_roots() if can_write(folder := root / "crossview-kernels")), None)


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    Kernels release the GIL and are run in parallel by Python threads: Numba's own thread pool
    would compete with BLAS and PyTorch, and is not safe to enter from two threads.
    Kernels are inlined into their callers. Otherwise a freshly compiled kernel and a cached one could
    call differently optimised copies of a helper, and their sums would round differently.
    """
    file = Path(function.__code__.co_filename)
    # Numba notices changes only in a kernel's own file, but it names what it keeps after the function.
    function.__qualname__ += f"_{_sources_hash(file)}"
    options = {"nogil": True, "forceinline": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
    folder, callers_folder = _cache_folder(file.parent), config.CACHE_DIR
    config.CACHE_DIR = folder  # Numba reads it here, and not when it compiles
    try:
        return njit(cache=folder is not None, **options)(function)
    finally:
        config.CACHE_DIR = callers_folder
