"""BLAS's own threads spin when idle, and would take a third of the time from ours."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

_lock = threading.Lock()
_holders: list[Any] = []


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is the process's, so the last holder lifts it."""
    with _lock:
        _holders.append(_holders[0] if _holders else _controller().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()


@functools.cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 (jaxlib 0.10 loads its LAPACK late, past the controller)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
