"""A digest of what a function computes, made from its traced program."""

import itertools
import os
import pickle
import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
import optax
from jax import Array
from jax import ShapeDtypeStruct as Shape
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from rad_jax import losses
from rad_jax.core import checks
from rad_jax.io.fingerprints import digest
from rad_jax.runtime import derivatives, programs

_LIBRARY_FOLDERS = tuple(
    f" at {Path(file).parent}{os.sep}" for file in (jax.__file__, optax.__file__, losses.__file__)
)
_TRACE_NUMBERS = itertools.count()


def digest_of_program(
    function: Callable[..., object],
    *arguments: object,
    with_gradient: Callable[..., object] | None = None,
) -> str:
    """The digest of what a function computes now, for arguments with these shapes.

    One trace tells all, unless the user's code has inner functions, as with jit, scan or a custom
    derivative. JAX may recall those from an earlier trace, and a rule for a derivative can change
    alone. Then it is traced afresh, as `with_gradient` if that is given.
    """
    generators = _global_generators()
    program = _trace(function, arguments)
    holds_noise = any(np.size(c) > 1 and c.dtype.name.startswith("float") for c in program.consts)
    if holds_noise or generators != _global_generators():
        _refuse_chance(program, _trace(function, arguments))
    if not all(map(_is_from_a_library, programs.equations(program))):
        with programs.traced_apart(f"probe {next(_TRACE_NUMBERS)}"):
            program = _trace(with_gradient or function, arguments)
    found = list(_describe(program))
    if any(step.primitive.name == "pure_callback" for step in programs.equations(program)):
        found += _output_on_probe(function, arguments)
    return digest(found)


def _trace(function: Callable[..., object], arguments: tuple[object, ...]) -> ClosedJaxpr:
    """The new lambda keeps JAX from recalling an old trace of the function itself."""
    return jax.make_jaxpr(lambda *given: function(*given))(*arguments)


def _global_generators() -> tuple[object, ...]:
    """The states of NumPy's and Python's global random generators."""
    return pickle.dumps(np.random.get_state()), random.getstate()  # noqa: NPY002


def _refuse_chance(first: ClosedJaxpr, second: ClosedJaxpr) -> None:
    if digest(list(_describe(first))) != digest(list(_describe(second))):
        raise ValueError(
            "Your objective, model or augmentation computes something else each time that it is "
            "traced, as with numpy.random. Such numbers would be drawn once, and then fixed for "
            "the whole fit. Draw them with jax.random, from step.key or the key that it is given."
        )


def _is_from_a_library(equation: JaxprEqn) -> bool:
    """Whether an equation has no inner program, or calls a function of JAX, Optax or rad_jax."""
    inner = list(programs.inner_programs(equation))
    if not inner:
        return True
    source = getattr(inner[0], "jaxpr", inner[0]).debug_info.func_src_info
    is_call = equation.primitive.name in ("jit", "custom_jvp_call")
    return is_call and any(folder in source for folder in _LIBRARY_FOLDERS)


def _output_on_probe(function: Callable[..., object], arguments: tuple[object, ...]) -> list[str]:
    """What a function gives for made-up arguments, as its Python callbacks can't be traced."""

    def made_up(like: Shape) -> object:
        if jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key):
            return jax.random.key(0)
        return np.sin(np.arange(like.size) ** 2.0).reshape(like.shape).astype(like.dtype)

    given = jax.tree.map(lambda leaf: made_up(leaf) if isinstance(leaf, Shape) else leaf, arguments)
    leaves = [leaf for leaf in jax.tree.leaves(function(*given)) if not checks.is_traced(leaf)]
    return [f"{np.abs(np.asarray(leaf, float)).sum():.5g}" for leaf in leaves]


def _describe(program: Jaxpr | ClosedJaxpr) -> Iterator[object]:
    """Everything that a program computes with, and nothing that differs between processes."""
    yield from map(_as_array, getattr(program, "consts", ()))
    body = getattr(program, "jaxpr", program)
    numbers: dict[object, int] = {}

    def named(variables: list) -> list[object]:
        return [
            _as_array(v.val) if isinstance(v, Literal) else numbers.setdefault(v, len(numbers))
            for v in variables
        ]

    yield named([*body.constvars, *body.invars])
    for equation in body.eqns:
        yield equation.primitive.name, named([*equation.invars, *equation.outvars])
        yield str([variable.aval for variable in equation.outvars])
        for name, value in sorted(equation.params.items()):
            for item in value if type(value) is tuple else [value]:
                if programs.is_program(item):
                    yield from _describe(item)
                elif name == "callback":  # Python that runs later, and can't be traced.
                    yield item
                elif name != "name" and not name.endswith(("_fun", "_thunk", "bwd")):
                    yield name, re.sub(r" at 0x\w+", "", repr(item))
    yield named(body.outvars)


def _as_array(value: Array | np.ndarray | float) -> Array | np.ndarray | None:
    if checks.is_traced(value):  # The user's code holds a value of an enclosing jit, vmap or grad.
        derivatives.refused(value)
        return None
    return value if isinstance(value, jax.Array) else np.asarray(value)
