"""Refuse a derivative through a fit, for which a solver's loop would give NaN or noise."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core import checks

T = TypeVar("T")


def refused(tree: T) -> T:
    """The same values, through which it is an error to differentiate."""
    if not checks.is_traced(tree):
        return tree
    return jax.tree.map(lambda leaf: _same(leaf) if is_traced_float(leaf) else leaf, tree)


def is_traced_float(leaf: Array) -> bool:
    """Whether a value could carry a derivative."""
    return checks.is_traced(leaf) and jnp.issubdtype(leaf.dtype, jnp.floating)


@jax.custom_jvp
def _same(value: Array) -> Array:
    return value


@_same.defjvp
def _refuse(*_: object) -> tuple[Array, Array]:
    raise TypeError(
        "A fit can't be differentiated. Differentiate a risk or rad.score instead, or put "
        "jax.lax.stop_gradient on what goes into the fit."
    )
