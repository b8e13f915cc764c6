"""Read traced programs, and keep compiled ones from using up a process's memory maps.

On a CPU, every kernel of every program that JAX has cached holds a few maps, and Linux allows about
65,000. A study of a few hundred shapes and methods would pass that, and crash inside the compiler.
"""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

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


def is_program(value: object) -> bool:
    """Whether an equation's parameter is a program of its own, such as a loop's body."""
    return isinstance(value, Jaxpr | ClosedJaxpr)


def equations(program: Jaxpr | ClosedJaxpr) -> Iterator[JaxprEqn]:
    """Every equation of a traced program, and of the programs inside it."""
    for equation in program.eqns:
        yield equation
        for value in equation.params.values():
            for inner in filter(is_program, value if isinstance(value, tuple) else [value]):
                yield from equations(inner)
