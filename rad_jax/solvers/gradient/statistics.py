"""Batch norm's statistics, read from outside any module and whatever its momentum."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.arrays import PyTree

LARGE = 2.0**60
"""A starting value that no batch's own statistic can drown in rounding."""


def _each(function: Callable[..., PyTree], state: PyTree, *others: PyTree) -> PyTree:
    """Map over a state's running means and variances, and keep the rest of it."""

    def visit(path: tuple[object, ...], old: Array, *rest: Array) -> PyTree:
        names = {getattr(key, "key", None) for key in path[-2:]}
        return function(old, *rest) if names & {"mean", "var"} else old

    return jax.tree.map_with_path(visit, state, *others)


def of_batch(training_pass: Callable[[PyTree], PyTree], state: PyTree) -> PyTree:
    """`state` with one batch's own statistics, given a pass that maps state to state.

    A pass takes a statistic s to m s + (1 - m) b, so passes from two starts give the batch's b.
    A frozen layer, with m = 1, keeps what it had.
    """

    def solve(old: Array, new: Array, low: Array, high: Array) -> Array:
        return jnp.where((old == new).all(), old, low / (1 - (high - low) / LARGE))

    moved = training_pass(state)

    def from_start(value: float) -> PyTree:
        # Later layers depend on a frozen one's statistics, so those must stay.
        start = _each(lambda old, new: jnp.where((old == new).all(), old, value), state, moved)
        return training_pass(start)

    low, high = from_start(0.0), from_start(LARGE)
    return _each(solve, state, moved, low, high)


def pooled(stacked: PyTree, state: PyTree) -> PyTree:
    """`state` with the mean of several batches' statistics."""
    return _each(lambda _, values: values.mean(0), state, stacked)
