"""How many threads, how much memory and which device the work may use."""

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Lock
from typing import Any, TypeVar

from crossview.runtime.cgroups import core_quota, memory_quota
from crossview.runtime.errors import InputError
from crossview.runtime.extras import check_extras, has_extra
from crossview.runtime.messages import Hint

Item = TypeVar("Item")
Result = TypeVar("Result")

DEVICES = ("auto", "cpu", "cuda")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

BATCH_IMAGES = 256


@dataclass
class _Settings:
    jobs: int | None = None
    device: str = "auto"


_settings = _Settings()
_blas_limited = Lock()


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # honours CPU affinity

    return int(min(cpu_count(), core_quota()))


def job_count() -> int:
    return _settings.jobs or _usable_cores()


def configure(jobs: int | None = None, device: str = "auto") -> None:
    """Set the number of threads of every numerical library, and the device, for this process.

    `jobs=None` uses every core that the process may use. `device` is "auto", "cpu" or "cuda".

    >>> crossview.configure(jobs=1, device="cpu")
    >>> crossview.configure()  # back to the defaults
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}.")
    if device not in DEVICES:
        raise InputError(f"Unknown device {device!r}. Choose from {', '.join(DEVICES)}.")
    from threadpoolctl import threadpool_limits

    _settings.jobs, _settings.device = jobs, device
    threads = job_count()
    # Libraries that load later read the variables; those already loaded are told directly.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    threadpool_limits(threads)
    # After that call, threadpoolctl ignores OpenBLAS limits from other threads until this one has left a `with` block.
    with threadpool_limits():
        pass
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    if device == "cuda":
        torch_device()


def configuration() -> tuple[int | None, str]:
    """The arguments with which `configure` sets up another process as this one."""
    return _settings.jobs, _settings.device


def torch_device() -> str:
    """The device for PyTorch work. "cpu" is answered without asking CUDA anything."""
    if _settings.device == "cpu" or (_settings.device == "auto" and not has_extra("torch")):
        return "cpu"
    check_extras(["torch"], "A GPU")
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if _settings.device == "cuda":
        raise InputError(
            "PyTorch finds no CUDA device. Install a CUDA build of torch.", Hint("To do without", option="--device cpu")
        )
    return "cpu"


def batches(count: int, size: int = BATCH_IMAGES) -> Iterator[slice]:
    """Slices that cover range(count), `size` at a time. The default suits a batch of images."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


@lru_cache(maxsize=1)
def _blas_libraries(imported_modules: int) -> Any:
    """Finding them takes milliseconds, so it is done again only when another module has been imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas(wait: bool = False) -> Iterator[None]:
    """Keep BLAS from starting threads, as inside worker threads.

    If callers overlap, the limit ends with the first. One that needs it for longer must `wait` for its turn.
    """
    if not _blas_limited.acquire(blocking=wait):
        yield
        return
    try:
        with _blas_libraries(len(sys.modules)).limit(limits=1):
            yield
    finally:
        _blas_limited.release()


def thread_runs(function: Callable[[slice], Result], count: int, per_thread: int = 4) -> list[Result]:
    """Call `function` in threads, on slices that cover range(count), and return the results in order.

    It is for work that releases the GIL, such as decoding and Numba kernels. Each thread gets about `per_thread`
    slices, which balances the load without the overhead of one future per item.
    """
    workers = min(job_count(), count)
    if workers <= 1:
        return [function(slice(0, count))]
    length = -(-count // (per_thread * workers))
    with single_threaded_blas(), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, batches(count, length)))


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Call `function` on each item in threads, and return the results in order."""
    runs = thread_runs(lambda run: [function(item) for item in items[run]], len(items))
    return [result for run in runs for result in run]


def memory_limit() -> int:
    """Bytes of memory in this machine, or what its container or job may use if that is less."""
    import psutil

    return int(min(psutil.virtual_memory().total, memory_quota()))


def release_memory() -> None:
    """Return unused memory to the operating system. Call it before allocating large arrays."""
    # Importing PyTorch leaves reference cycles that keep the callers' stack frames alive, and their feature matrices.
    gc.collect()
    # glibc keeps the small blocks that it has freed, which large arrays cannot use.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def check_memory(needed: float, work: str, fix: str) -> None:
    limit = memory_limit()
    if needed > limit:
        raise InputError(f"{work} needs about {needed / 1e9:.1f} GB; the limit is {limit / 1e9:.1f} GB. {fix}")


def cuda_in_use() -> bool:
    """Whether work that NumPy could do should run on the GPU instead: only if PyTorch is already imported."""
    return "torch" in sys.modules and torch_device() == "cuda"
