"""Rounding the kinks of any loss, from its values alone.

A loss with kinks is replaced by its average over a window of half-width `width`. That average's
slope is the loss's difference quotient across the window. A smooth loss is left as it is.
"""

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.losses import Loss


def _with_slope(loss: Loss, margins: Array) -> tuple[Array, Array]:
    return jax.jvp(loss, (margins,), (jnp.ones_like(margins),))


def slope(loss: Loss, margins: Array, width: Array) -> Array:
    """The derivative of the rounded loss."""
    if loss.smooth:
        return _with_slope(loss, margins)[1]
    low, low_slope = _with_slope(loss, margins - width)
    high, high_slope = _with_slope(loss, margins + width)
    # The clip makes the quotient exact on straight pieces, where it would be noisy.
    bounds = jnp.minimum(low_slope, high_slope), jnp.maximum(low_slope, high_slope)
    return jnp.clip((high - low) * (0.5 / width), *bounds)


def error(loss: Loss, margins: Array, width: Array) -> Array:
    """How far below the loss, at most, lies the supporting line that has the rounded slope.

    Summed over rows it is the rounding's part of the duality gap. It is zero away from kinks.
    """
    jump = _with_slope(loss, margins + width)[1] - _with_slope(loss, margins - width)[1]
    return abs(jump) * width / 8
