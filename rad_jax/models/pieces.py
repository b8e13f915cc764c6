"""Row-by-row work in bounded memory."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


def map_rows(function: Callable[[Array], Array], x: Array, most: int) -> Array:
    """`function` of the rows of `x`, in equal pieces of at most `most` rows."""
    if (count := math.ceil(len(x) / most)) == 1:
        return function(x)
    rows = jnp.arange(count * math.ceil(len(x) / count)).reshape(count, -1)
    pieces = jax.lax.map(lambda some: function(jnp.take(x, some, 0, mode="clip")), rows)
    return pieces.reshape(-1, *pieces.shape[2:])[: len(x)]
