"""BFGS for an objective whose kinks can be rounded.

It works in whitened coordinates, so that neither the features' units nor their correlations slow
it. Kinks are rounded ever more finely, until the rounding costs less than the tolerance, and little
beside what the weights gain over a constant score. The line search, the steps and the rounding
advance in one flat loop with one gradient a turn, which keeps the program small and a batch's runs
from waiting on each other.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from rad_jax.core.arrays import Flag, Number
from rad_jax.core.status import Status
from rad_jax.solvers.linear import line_search

FIRST_WIDTH = 0.5
NARROWING = 8.0
"""Kinks are rounded over `FIRST_WIDTH` of a margin, and then each time this much more finely."""
FARTHEST = 1e6
"""A path longer than this, in units of the scores' spread, counts as unbounded."""
ROUNDING_PER_GAIN = 0.05
"""Where the weights gain less than the tolerance, coarser rounding than this would decide them."""


def finest_width(dtype: DTypeLike) -> float:
    """The narrowest rounding worth trying for the sake of faint weights, in this float type."""
    return max(20 * float(jnp.finfo(dtype).eps), 1e-9)


class _State(NamedTuple):
    theta: Array
    gradient: Array
    inverse_hessian: Array
    direction: Array
    search: line_search.Search
    width: Array
    travelled: Array
    steps: Array
    status: Array
    """STEP_LIMIT until something else is known."""


def minimize(
    evaluate: Callable[[Array, Array], tuple[Array, Array, Array]],
    start: Array,
    whiten: Array,
    smooth: Flag,
    tolerance: Number,
    max_steps: Array,
) -> tuple[Array, Array, Array, Array]:
    """Find a stationary point.

    Args:
        evaluate: (θ, width) -> the rounded objective's gradient, what the rounding may cost, and
            roughly what θ gains over a constant score.
        start: The first θ.
        whiten: W, with WᵀW a guess at the inverse Hessian.
        smooth: Whether the objective has no kinks to round.
        tolerance: The bound on the whitened gradient's norm, and twice that on the rounding's cost.
        max_steps: The most trial points after the first.

    Returns:
        θ, the last width, the number of trial points after the first, and the status.
    """

    def turn(s: _State) -> _State:
        moved = s.search.step * s.direction
        theta = s.theta + moved @ whiten
        gradient, rounding, gain = evaluate(theta, s.width)
        gradient = whiten @ gradient
        slope, steepness = gradient @ s.direction, jnp.sqrt(gradient @ gradient)
        accept = (s.search.step == 0) | line_search.accepts(s.search, slope)

        # A margin's last digit moves a slope by eps / width: no gradient is finer. Far from the
        # start, margins are sums of large numbers and have fewer digits.
        travelled = s.travelled + jnp.sqrt(moved @ moved)
        noise = jnp.finfo(start.dtype).eps / s.width
        noise = jnp.maximum(noise, jnp.minimum(noise * travelled, 10 * tolerance))
        resolved = (rounding <= ROUNDING_PER_GAIN * gain) | (s.width <= finest_width(start.dtype))
        fine = resolved & (rounding <= tolerance / 2)
        flat = steepness <= jnp.maximum(jnp.where(fine, tolerance, s.width / 4), noise)
        narrow = flat & ~fine

        inverse_hessian = bfgs_update(s.inverse_hessian, moved, gradient - s.gradient, accept)
        direction = -inverse_hessian @ gradient
        direction = jnp.where(direction @ gradient < 0, direction, -gradient)
        # After narrowing, a step of zero fetches the new gradient. The limit keeps a bounded loss
        # from leaping onto its plateau.
        first = jnp.where(s.search.step == 0, jnp.where(smooth, 1, 0.25), 1.5 * s.search.step)
        search = line_search.begin(
            jnp.where(narrow, 0, jnp.clip(first, 0.01, 1)),
            (1 + travelled) * jax.lax.rsqrt(direction @ direction),
            direction @ gradient,
        )
        status = jnp.select(
            [travelled >= FARTHEST, ~jnp.isfinite(steepness), flat & fine],
            [Status.UNBOUNDED, Status.DIVERGED, Status.CONVERGED],
            Status.STEP_LIMIT,
        )
        width = jnp.where(narrow, s.width / NARROWING, s.width)
        both = s._replace(inverse_hessian=inverse_hessian, steps=s.steps + 1)
        taken = _State(
            theta,
            gradient,
            inverse_hessian,
            direction,
            search,
            width,
            travelled,
            both.steps,
            status,
        )
        refused = both._replace(search=line_search.refine(s.search, slope))
        return jax.tree.map(partial(jnp.where, accept), taken, refused)

    zero, zeros = jnp.zeros((), start.dtype), jnp.zeros_like(start)
    initial = _State(
        theta=start,
        gradient=zeros,
        inverse_hessian=jnp.eye(len(start), dtype=start.dtype),
        direction=zeros,
        search=line_search.begin(zero, zero, zero),
        width=zero + FIRST_WIDTH,
        travelled=zero,
        steps=jnp.int32(-1),
        status=jnp.asarray(int(Status.STEP_LIMIT)),
    )
    end = jax.lax.while_loop(
        lambda s: (s.status == Status.STEP_LIMIT) & (s.steps < max_steps), turn, initial
    )
    return end.theta, end.width, end.steps, end.status


def bfgs_update(inverse_hessian: Array, moved: Array, change: Array, accept: Array) -> Array:
    """The BFGS update, skipped where the objective curved the wrong way."""
    curvature = moved @ change
    rho = 1 / curvature
    mapped = inverse_hessian @ change
    u = rho * ((1 + rho * (change @ mapped)) / 2 * moved - mapped)
    u = jnp.where(accept & (curvature > 0), u, 0)
    return inverse_hessian + jnp.outer(u, moved) + jnp.outer(moved, u)
