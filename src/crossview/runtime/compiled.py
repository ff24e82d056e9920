"""The options that all Numba kernels are compiled with."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numba.core import event
from numpy.typing import NDArray

from crossview.runtime.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])
Floats = NDArray[np.float32]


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


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    Kernels release the GIL and are run in parallel by Python threads: Numba's own thread pool
    would compete with BLAS and PyTorch, and is not safe to enter from two threads.
    Kernels are inlined into their callers. Otherwise a freshly compiled kernel and a cached one could
    call differently optimised copies of a helper, and their sums would round differently.
    """
    fastmath = {"contract", "reassoc", "nsz"}
    return njit(cache=True, nogil=True, forceinline=True, error_model="numpy", fastmath=fastmath)(function)
