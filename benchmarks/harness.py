"""Run a function in a new process, to see its cold time and its peak memory."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Isolated(NamedTuple, Generic[T]):
    value: T
    started: float
    """`time.time()` just before the process began."""
    peak_gb: float


def isolated(function: Callable[..., T], *args: object) -> Isolated[T]:
    """Call a module-level function in a new interpreter, with no compilation cache."""
    for name in ("JAX_COMPILATION_CACHE_DIR", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    started = time.time()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        value, peak = pool.submit(_with_peak, function, *args).result()
    return Isolated(value, started, peak)


def _with_peak(function: Callable[..., T], *args: object) -> tuple[T, float]:
    value = function(*args)
    unit = 1 if sys.platform == "darwin" else 1024
    return value, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def timed(function: Callable[..., T], *args: object, **kwargs: object) -> tuple[float, T]:
    """The seconds that a call takes, and its value. The function must wait for its own results."""
    start = time.perf_counter()
    value = function(*args, **kwargs)
    return time.perf_counter() - start, value


def thread_counts() -> list[int]:
    """The thread settings to try for a peer."""
    cores = os.cpu_count() or 1
    return sorted({1, min(4, cores), cores})
