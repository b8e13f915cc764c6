"""A line search that uses only slopes, as float32 values are too coarse near a minimum.

It is a state and an update, not a loop of its own. So in a batch, a run that has found its step
moves on while the others still search.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

MAX_TRIALS = 20
FLAT_ENOUGH = 0.9


class Search(NamedTuple):
    """A search for a step of at most `limit` where the slope is flatter than at the start."""

    step: Array
    """The next to try."""
    limit: Array
    slope: Array
    """At the start, where it is negative."""
    low: Array
    """The longest step that was downhill."""
    low_slope: Array
    high: Array
    """The shortest step that was uphill, or infinity."""
    high_slope: Array
    trials: Array


def begin(step: Array, limit: Array, slope: Array) -> Search:
    """A search that tries `step` first."""
    zero = jnp.zeros_like(slope)
    return Search(jnp.minimum(step, limit), limit, slope, zero, slope, zero + jnp.inf, zero, zero)


def accepts(s: Search, found: Array) -> Array:
    """Whether to take the step just tried, at which the slope was `found`."""
    at_limit = (found < 0) & (s.step >= s.limit)
    return (abs(found) <= -FLAT_ENOUGH * s.slope) | at_limit | (s.trials >= MAX_TRIALS)


def refine(s: Search, found: Array) -> Search:
    """The search after a refused step: a secant step toward slope zero, kept inside the bracket."""
    downhill = found < 0  # False for NaN, which is then treated as too far.
    low, low_slope = jnp.where(downhill, s.step, s.low), jnp.where(downhill, found, s.low_slope)
    high, high_slope = jnp.where(downhill, s.high, s.step), jnp.where(downhill, s.high_slope, found)
    share = jnp.fmin(jnp.fmax(low_slope / (low_slope - high_slope), 0.1), 0.9)
    step = jnp.where(jnp.isinf(high), jnp.minimum(4 * s.step, s.limit), low + share * (high - low))
    return Search(step, s.limit, s.slope, low, low_slope, high, high_slope, s.trials + 1)
