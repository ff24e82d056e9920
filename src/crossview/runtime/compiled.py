"""The options that all Numba kernels are compiled with."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    Kernels release the GIL and are spread by ordinary threads: Numba's own thread pool
    would compete with BLAS and PyTorch, and is not safe to enter from two threads.
    """
    return njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})(function)
