"""Keep BLAS to one thread while the library's own threads factorise matrices.

Its threads spin for a while after each call, and would take half of the time from ours. BLAS has no
limit for one thread alone, so this is used only where none of the user's Python is running.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController, threadpool_limits

_lock = threading.Lock()
_holders: list["threadpool_limits"] = []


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
def _controller() -> "ThreadpoolController":
    import scipy.linalg  # noqa: F401 (jaxlib 0.10 loads its LAPACK late, past the controller)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
