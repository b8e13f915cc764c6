"""Solve an objective that is linear in group means: the closed form, and then BFGS from it."""

import jax.numpy as jnp
from jax import Array

from rad_jax.core.arrays import Number
from rad_jax.core.interfaces import Objective
from rad_jax.core.status import Status
from rad_jax.solvers.linear import closed_form, quasi_newton
from rad_jax.solvers.linear.design import Design
from rad_jax.solvers.linear.problem import Problem
from rad_jax.solvers.linear.solution import ShallowRecipe, Solution


def solve(
    recipe: ShallowRecipe, objective: Objective, design: Design, l1: Number, l2: Array
) -> Solution:
    """Minimise a settled objective under these weights of the penalties."""
    form, numbers = objective.linear_form, objective.arguments
    assert form is not None
    loss, solver, has_intercept = numbers.pop("loss"), recipe.solver, recipe.model.has_intercept
    plain, bracket = design.coefficients(form, numbers)
    lasso = None if recipe.penalty.l1 is None else l1 * design.penalized
    unclipped, clipped = (plain, bracket) if form.is_clipped else (plain + bracket, None)
    problem = Problem(design, loss, unclipped, clipped, 2 * l2 * design.penalized, lasso)

    # At first, the rounded L1 penalty curves as a ridge does.
    ridge = problem.ridge + (0 if lasso is None else lasso / problem.zone(quasi_newton.FIRST_WIDTH))
    start, whiten = closed_form.solve_square(design, plain + bracket, ridge, has_intercept)
    max_steps = jnp.where(jnp.stack(objective.lacks(design.sizes)).any(), 0, solver.max_steps)
    theta, width, steps, status = quasi_newton.minimize(
        problem.evaluate, start, whiten, problem.smooth, solver.tolerance, max_steps
    )
    theta = problem.zeroed(theta, width)
    theta, value, collapsed = _constant_if_collapsed(problem, theta, status, has_intercept)
    status = jnp.where(collapsed, Status.COLLAPSED, status)

    if lasso is not None:
        # Kinks can hold up a runaway fit until its steps run out, so look further along its ray.
        runs_away = problem.value(1e4 * theta) < 1e3 * jnp.minimum(value, -solver.tolerance)
        status = jnp.where(runs_away, Status.UNBOUNDED, status)
    return Solution(theta, value, steps, status, jnp.asarray(l2), {})


def _constant_if_collapsed(
    problem: Problem, theta: Array, status: Array, has_intercept: bool
) -> tuple[Array, Array, Array]:
    """The solution, its objective, and whether it is a constant score.

    Where classes overlap, a constant can be optimal. What is then left of the weights is rounding
    noise, whose ranking says nothing of this loss, so they are set to zero.
    """
    value, has_converged = problem.value(theta), status == Status.CONVERGED
    is_zero = (theta[:-1] == 0).all()
    may_be_noise = problem.loss.trait(lambda loss: not (loss.smooth and loss.convex))
    if may_be_noise is False:
        return theta, value, has_converged & is_zero
    mean, spread = problem.design.score_moments(theta)
    level, constant_value = problem.best_constant(has_intercept, mean)
    gains_nothing = constant_value <= value + 4 * jnp.finfo(value.dtype).eps * abs(value)
    is_flat = spread < 8 * quasi_newton.finest_width(theta.dtype)
    collapsed = has_converged & (is_zero | may_be_noise & (gains_nothing | is_flat))
    constant = jnp.zeros_like(theta).at[-1].set(jnp.where(gains_nothing, level, mean))
    value = jnp.where(collapsed, jnp.minimum(value, constant_value), value)
    return jnp.where(collapsed, constant, theta), value, collapsed
