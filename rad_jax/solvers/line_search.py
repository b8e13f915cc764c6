"""A line search that uses only slopes, as float32 values are too coarse near a minimum."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

MAX_TRIALS = 20
FLAT_ENOUGH = 0.5


class _Search(NamedTuple):
    step: Array  # The next to try.
    low: Array  # The longest step that was downhill, and its slope.
    low_slope: Array
    high: Array  # The shortest that was uphill, or infinity.
    high_slope: Array
    trials: Array
    done: Array


def search(slope_at: Callable[[Array], Array], slope: Array, first: Array, limit: Array) -> Array:
    """A step of at most `limit` near where the slope, which starts at `slope` < 0, crosses zero."""

    def trial(s: _Search) -> _Search:
        found = slope_at(s.step)
        downhill = found < 0  # False for NaN, which is then treated as too far.
        low, low_slope = jnp.where(downhill, s.step, s.low), jnp.where(downhill, found, s.low_slope)
        high, high_slope = (
            jnp.where(downhill, s.high, s.step),
            jnp.where(downhill, s.high_slope, found),
        )
        secant = jnp.where(found > slope, slope / (slope - found), jnp.inf)
        beyond = jnp.minimum(s.step * jnp.clip(secant, 1.1, 4), limit)
        share = jnp.clip(jnp.nan_to_num(low_slope / (low_slope - high_slope)), 0.03, 0.97)
        step = jnp.where(jnp.isinf(high), beyond, low + share * (high - low))
        done = (abs(found) <= -FLAT_ENOUGH * slope) | (low >= limit) | (s.trials + 1 >= MAX_TRIALS)
        return _Search(step, low, low_slope, high, high_slope, s.trials + 1, done)

    zero = jnp.zeros_like(slope)
    start = _Search(
        jnp.minimum(first, limit), zero, slope, zero + jnp.inf, zero, jnp.int32(0), jnp.bool_(False)
    )
    return jax.lax.while_loop(lambda s: ~s.done, trial, start).step
