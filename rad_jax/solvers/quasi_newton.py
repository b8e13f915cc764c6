"""BFGS for a weighted sum of losses of linear margins, plus a ridge.

It works in coordinates that make the square loss's Hessian the identity, so that neither the
features' units nor their correlations slow it. Margins are cached, so a step costs two matrix
products however long its line search is. Kinks are rounded, ever more finely, until the rounding
costs less than the tolerance.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses
from rad_jax.solvers import line_search, smoothing
from rad_jax.status import Status

FIRST_WIDTH = 0.5
NARROWING = 4.0
FARTHEST = 1e6
"""A path longer than this, in units of the scores' spread, counts as unbounded."""


class Problem(NamedTuple):
    """Minimise Σ costs × loss(θ @ signed) + θ·(ridge θ) / 2."""

    signed: Array
    costs: Array
    ridge: Array
    loss: losses.Choice

    def value(self, theta: Array) -> Array:
        """The objective, with no rounding."""
        margins = theta @ self.signed
        risk = self.loss.switch(lambda loss: _total(self.costs * loss(margins)))
        return risk + self.ridge @ theta**2 / 2

    def pull(self, loss: losses.Loss, margins: Array, width: Array) -> Array:
        """The rounded risk's derivative in each margin."""
        return self.costs * smoothing.slope(loss, margins, width)


class _State(NamedTuple):
    theta: Array
    inverse_hessian: Array
    travelled: Array
    steps: Array


class _Point(NamedTuple):
    state: _State
    margins: Array
    gradient: Array
    trial_step: Array


class _Stage(NamedTuple):
    state: _State
    width: Array
    is_last: Array
    converged: Array
    finite: Array


def minimize(
    problem: Problem, start: Array, whiten: Array, tolerance: Any, max_steps: Any
) -> tuple[Array, Array, Array]:
    """θ, the number of steps, and the status. `whiten` comes from `solve_square`."""
    smooth = problem.loss.trait(lambda loss: loss.smooth)

    def may_go_on(state: _State) -> Array:
        return (state.steps < max_steps) & (state.travelled < FARTHEST)

    def stage(s: _Stage) -> _Stage:
        def gradient_at(theta: Array, margins: Array) -> Array:
            pull = problem.loss.switch(lambda loss: problem.pull(loss, margins, s.width))
            # The barrier keeps XLA from swapping the product's sides, which halves its CPU speed.
            of_risk = jax.lax.optimization_barrier(problem.signed @ pull)
            return whiten @ (of_risk + problem.ridge * theta)

        # A margin's last digit moves a rounded slope by eps / width: no gradient is finer.
        noise = jnp.where(smooth, 0, jnp.finfo(start.dtype).eps / s.width)
        goal = jnp.maximum(jnp.where(s.is_last, tolerance, s.width / 10), noise)

        def is_steep(p: _Point) -> Array:
            return p.gradient @ p.gradient > goal**2

        def step(p: _Point) -> _Point:
            theta, inverse_hessian, travelled, steps = p.state
            direction = -inverse_hessian @ p.gradient
            descends = direction @ p.gradient < 0
            direction = jnp.where(descends, direction, -p.gradient)
            along, length = direction @ whiten, jnp.sqrt(direction @ direction)
            shift = along @ problem.signed
            ridge_slope, ridge_curve = problem.ridge * along @ theta, problem.ridge * along @ along

            def slope_at(t: Array) -> Array:
                risk_slope = problem.loss.switch(
                    lambda loss: _total(shift * problem.pull(loss, p.margins + t * shift, s.width))
                )
                return risk_slope + ridge_slope + t * ridge_curve

            # The limit keeps a bounded loss from leaping onto its plateau.
            limit = (1 + travelled) / length
            t = line_search.search(slope_at, direction @ p.gradient, p.trial_step, limit)
            theta, margins = theta + t * along, p.margins + t * shift
            gradient = gradient_at(theta, margins)
            inverse_hessian = jnp.where(descends, inverse_hessian, identity)
            inverse_hessian = _update(inverse_hessian, t * direction, gradient - p.gradient)
            state = _State(theta, inverse_hessian, travelled + t * length, steps + 1)
            return _Point(state, margins, gradient, jnp.clip(2 * t, 0.01, 1))

        margins = s.state.theta @ problem.signed
        first_step = jnp.where(smooth, 1, 1 / NARROWING).astype(start.dtype)
        point = _Point(s.state, margins, gradient_at(s.state.theta, margins), first_step)
        point = jax.lax.while_loop(lambda p: is_steep(p) & may_go_on(p.state), step, point)

        gap = problem.loss.switch(
            lambda loss: _total(abs(problem.costs) * smoothing.error(loss, point.margins, s.width))
        )
        fine = gap <= tolerance / 2
        return _Stage(
            point.state,
            width=jnp.where(fine, s.width, s.width / NARROWING),
            is_last=fine,
            converged=s.is_last & fine & ~is_steep(point),
            finite=jnp.isfinite(gap + point.gradient.sum()),
        )

    identity = jnp.eye(len(start), dtype=start.dtype)
    zero = jnp.zeros((), start.dtype)
    first = _State(start, identity, zero, jnp.int32(0))
    end = jax.lax.while_loop(
        lambda s: ~s.converged & s.finite & may_go_on(s.state),
        stage,
        _Stage(first, zero + FIRST_WIDTH, jnp.bool_(smooth), jnp.bool_(False), jnp.bool_(True)),
    )
    status = jnp.where(end.converged, Status.CONVERGED, Status.STEP_LIMIT)
    status = jnp.where(end.finite, status, Status.DIVERGED)
    status = jnp.where(end.state.travelled >= FARTHEST, Status.UNBOUNDED, status)
    return end.state.theta, end.state.steps, status


def _total(values: Array) -> Array:
    """A sum, as a product: before a sum, XLA's CPU backend cuts the arithmetic into many passes."""
    return values @ jnp.ones_like(values)


def _update(inverse_hessian: Array, moved: Array, change: Array) -> Array:
    """The BFGS update, skipped where the objective curved the wrong way."""
    curvature = moved @ change
    rho = jnp.where(curvature > 0, 1 / curvature, 0)
    mapped = inverse_hessian @ change
    u = rho * ((1 + rho * (change @ mapped)) / 2 * moved - mapped)
    return inverse_hessian + jnp.outer(u, moved) + jnp.outer(moved, u)
