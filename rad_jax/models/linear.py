"""The linear model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.settings import part


class LinearParams(NamedTuple):
    """score = <weights, x - centre> + offset. Centring keeps large offsets from costing digits."""

    weights: Array
    offset: Array


@part
class Linear:
    """score = <w, x> + b, with a free intercept. Rows of any shape are flattened."""

    def apply(self, centre: Array, params: LinearParams, x: Array) -> Array:
        """The scores of the rows of `x`."""
        centred = x.reshape(len(x), len(centre)) - centre
        return (
            jnp.inner(params.weights, centred, precision=jax.lax.Precision.HIGHEST) + params.offset
        )
