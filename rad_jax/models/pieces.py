"""Row-by-row work in bounded memory."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Rows = TypeVar("Rows")


def map_rows(function: Callable[[Array], Rows], x: Array, most: int) -> Rows:
    """`function` of the rows of `x`, in equal pieces of at most `most`. It may give a pytree."""
    if (count := math.ceil(len(x) / most)) == 1:
        return function(x)
    rows = jnp.arange(count * math.ceil(len(x) / count)).reshape(count, -1)
    pieces = jax.lax.map(lambda some: function(jnp.take(x, some, 0, mode="clip")), rows)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[: len(x)], pieces)
