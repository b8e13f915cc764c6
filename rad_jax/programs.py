"""Keep compiled programs from using up a process's memory maps.

On a CPU, every kernel of every program that JAX has cached holds a few maps, and Linux allows about
65,000. A study of a few hundred shapes and methods would pass that, and crash inside the compiler.
"""

import contextlib
import threading
from pathlib import Path

import jax

MAPS = Path("/proc/self/maps")
LIMIT = Path("/proc/sys/vm/max_map_count")

traced = threading.Event()
"""Set when a program is traced, as only then is it worth counting again."""


def make_room() -> None:
    """Drop JAX's cached programs if three quarters of the maps are in use. They compile again."""
    if not traced.is_set():
        return
    traced.clear()
    with contextlib.suppress(OSError):  # Other systems have neither the files nor the limit.
        if MAPS.read_bytes().count(b"\n") > 0.75 * int(LIMIT.read_text()):
            jax.clear_caches()
