"""A digest of what a function computes, made from its traced program."""

import re
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax import Array
from jax import ShapeDtypeStruct as Shape
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from rad_jax.core import checks
from rad_jax.io.fingerprints import digest
from rad_jax.runtime import derivatives, programs


def digest_of_program(function: Callable[..., object], *arguments: object) -> str:
    """The digest of a function's program. The new lambda keeps JAX from recalling an old one."""
    program = jax.make_jaxpr(lambda *given: function(*given))(*arguments)
    found = list(_describe(program))
    if any(step.primitive.name == "pure_callback" for step in programs.equations(program)):
        found += _output_on_probe(function, arguments)
    return digest(found)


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
