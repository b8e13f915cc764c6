"""The library's compiled programs: how they are made, read, and kept from piling up.

On a CPU, every kernel of every program that JAX has cached holds a few memory maps, and Linux
allows about 65,000. A study of a few hundred shapes and methods would pass that, and crash.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MAPS = Path("/proc/self/maps")
LIMIT = Path("/proc/sys/vm/max_map_count")

has_traced = threading.Event()
"""Set when a program is traced, as only then is it worth counting the maps again."""
_forgetters: list[Callable[[], None]] = []


def jit(
    function: Callable[Arguments, Result], static_argnames: str | tuple[str, ...] = ()
) -> Callable[Arguments, Result]:
    """`jax.jit`, for a long-lived function whose programs `make_room` may drop."""

    @functools.wraps(function)
    def noted(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        has_traced.set()
        return function(*args, **kwargs)

    compiled = jax.jit(noted, static_argnames=static_argnames)
    _forgetters.append(compiled.clear_cache)  # type: ignore[attr-defined]
    return cast(Callable[Arguments, Result], compiled)


def make_room() -> None:
    """Drop the library's own programs if three quarters of the maps are in use.

    They compile again when they are needed. Other code's programs are left alone.
    """
    if not has_traced.is_set():
        return
    has_traced.clear()
    with contextlib.suppress(OSError):  # Other systems have neither the files nor the limit.
        if MAPS.read_bytes().count(b"\n") > 0.75 * int(LIMIT.read_text()):
            for forget in _forgetters:
                forget()


def traced_apart(label: str | None) -> contextlib.AbstractContextManager[object]:
    """A block that reuses only traces made under the same label. None shares those of all code.

    JAX recalls the trace of any inner function of jit, scan or cond by its identity, even if a
    global that it reads has changed. XLA metadata is part of that key, and changes no result.
    """
    return contextlib.nullcontext() if label is None else set_xla_metadata(rad_jax_code=label)


def is_program(value: object) -> bool:
    """Whether an equation's parameter is a program of its own, such as a loop's body."""
    return isinstance(value, Jaxpr | ClosedJaxpr)


def inner_programs(equation: JaxprEqn) -> Iterator[Jaxpr | ClosedJaxpr]:
    """The programs among an equation's parameters."""
    for value in equation.params.values():
        yield from filter(is_program, value if isinstance(value, tuple) else [value])


def equations(program: Jaxpr | ClosedJaxpr) -> Iterator[JaxprEqn]:
    """Every equation of a traced program, and of the programs inside it."""
    for equation in program.eqns:
        yield equation
        for inner in inner_programs(equation):
            yield from equations(inner)
