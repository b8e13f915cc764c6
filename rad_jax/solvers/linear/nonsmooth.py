"""BFGS for an objective whose kinks are unknown, and so can't be rounded.

With a line search that asks only the weak Wolfe conditions, BFGS learns a kink as very high
curvature, and goes on converging (Lewis and Overton, Mathematical Programming, 2013). As in
`quasi_newton`, it works in whitened coordinates, in one flat loop with one gradient a turn.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.arrays import Number
from rad_jax.core.status import Status
from rad_jax.solvers.linear.quasi_newton import FARTHEST, bfgs_update

ENOUGH_DECREASE = 1e-4
FLAT_ENOUGH = 0.9
"""These two are the usual constants of the Wolfe conditions."""
MAX_TRIALS = 24
"""After this many halvings, a float32 step has no digits left, and the curvature is forgotten."""
PATIENCE = 100
STALL_PER_TOLERANCE = 0.01
"""At a kink the gradient never vanishes. So a fit also ends once `PATIENCE` gradients, and four
more for each coordinate, have together gained less than this share of the tolerance."""


class _Search(NamedTuple):
    """A bisection for a step: the next to try, the longest too short, and the shortest too long."""

    step: Array
    low: Array
    high: Array
    trials: Array


class _State(NamedTuple):
    theta: Array
    value: Array
    gradient: Array
    inverse_hessian: Array
    direction: Array
    search: _Search
    travelled: Array
    scale: Array
    """What the tolerance is multiplied by: 1, unless the objective starts tiny and flat."""
    milestone: Array
    """The value at the last gain worth the name."""
    milestone_step: Array
    steps: Array
    status: Array
    """STEP_LIMIT until something else is known."""


def minimize(
    function: Callable[[Array], Array],
    start: Array,
    whiten: Array,
    tolerance: Number,
    max_steps: Array,
) -> tuple[Array, Array, Array, Array]:
    """Find a stationary point.

    Args:
        function: θ -> the objective, which must be differentiable almost everywhere.
        start: The first θ, of shape (D,).
        whiten: W, with WᵀW a guess at the inverse Hessian.
        tolerance: The bound on the whitened gradient's norm. See `STALL_PER_TOLERANCE` too.
        max_steps: The most trial points after the first.

    Returns:
        θ; the tolerance, which is tightened for an objective of a small scale; the number of trial
        points after the first; and the status.
    """
    zero, identity = jnp.zeros((), start.dtype), jnp.eye(len(start), dtype=start.dtype)
    eps, patience = jnp.finfo(start.dtype).eps, PATIENCE + 4 * len(start)

    def longest(direction: Array, travelled: Array) -> Array:
        """A step's limit, which keeps a bounded loss from leaping onto its plateau."""
        return (1 + travelled) * jax.lax.rsqrt(direction @ direction)

    def searching(state: _State, inverse_hessian: Array) -> _State:
        """The state with a new direction, and a search that begins at the full step."""
        direction = -inverse_hessian @ state.gradient
        direction = jnp.where(direction @ state.gradient < 0, direction, -state.gradient)
        step = jnp.minimum(1, longest(direction, state.travelled))
        search = _Search(step, zero, zero + jnp.inf, zero)
        return state._replace(inverse_hessian=inverse_hessian, direction=direction, search=search)

    def turn(s: _State) -> _State:
        step, low, high, trials = s.search
        moved, is_first = step * s.direction, s.steps < 0
        theta = s.theta + moved @ whiten
        value, gradient = jax.value_and_grad(function)(theta)
        gradient, slope = whiten @ gradient, s.gradient @ s.direction
        limit = longest(s.direction, s.travelled)
        descends = value <= s.value + ENOUGH_DECREASE * step * slope + 2 * eps * abs(s.value)
        descends &= jnp.isfinite(gradient).all()
        is_far_enough = (gradient @ s.direction >= FLAT_ENOUGH * slope) | (step >= limit)
        accept = is_first | (descends & (is_far_enough | (trials >= MAX_TRIALS)))

        travelled = s.travelled + jnp.sqrt(moved @ moved)
        taken = s._replace(theta=theta, value=value, gradient=gradient, travelled=travelled)
        taken = searching(
            taken, bfgs_update(s.inverse_hessian, moved, gradient - s.gradient, accept)
        )
        low, high = jnp.where(descends, step, low), jnp.where(descends, high, step)
        step = jnp.where(jnp.isinf(high), jnp.minimum(4 * step, limit), (low + high) / 2)
        refused = s._replace(search=_Search(step, low, high, trials + 1))
        refused = _either(trials >= MAX_TRIALS, searching(s, identity), refused)
        s = _either(accept, taken, refused)._replace(steps=s.steps + 1)

        steepness = jnp.sqrt(s.gradient @ s.gradient)
        scale = jnp.minimum(10 * jnp.maximum(abs(s.value), steepness), 1)
        s = s._replace(scale=jnp.where(is_first, scale, s.scale))
        least_gain = jnp.maximum(STALL_PER_TOLERANCE * tolerance * s.scale, 4 * eps * abs(s.value))
        s = _either(
            s.value < s.milestone - least_gain,
            s._replace(milestone=s.value, milestone_step=s.steps),
            s,
        )
        status = jnp.select(
            [
                (s.travelled >= FARTHEST) | (s.value == -jnp.inf),
                ~jnp.isfinite(steepness + s.value),
                (steepness <= tolerance * s.scale) | (s.steps - s.milestone_step >= patience),
            ],
            [Status.UNBOUNDED, Status.DIVERGED, Status.CONVERGED],
            Status.STEP_LIMIT,
        )
        return s._replace(status=status)

    initial = _State(
        theta=start,
        value=zero + jnp.inf,
        gradient=jnp.zeros_like(start),
        inverse_hessian=identity,
        direction=jnp.zeros_like(start),
        search=_Search(zero, zero, zero, zero),
        travelled=zero,
        scale=zero + 1,
        milestone=zero + jnp.inf,
        milestone_step=jnp.int32(0),
        steps=jnp.int32(-1),
        status=jnp.asarray(int(Status.STEP_LIMIT)),
    )
    end = jax.lax.while_loop(
        lambda s: (s.status == Status.STEP_LIMIT) & (s.steps < max_steps), turn, initial
    )
    return end.theta, tolerance * end.scale, end.steps, end.status


def _either(condition: Array, if_true: _State, if_false: _State) -> _State:
    return jax.tree.map(partial(jnp.where, condition), if_true, if_false)
