"""Solve any objective of a linear model, from its values and gradients alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.arrays import Number
from rad_jax.core.data import Data
from rad_jax.core.interfaces import LinearInMeans, Objective, Terms
from rad_jax.core.status import Status
from rad_jax.core.step import Step
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.objectives.rad_risks import UNBIASED
from rad_jax.risks import UNBIASED_A, settle_a
from rad_jax.solvers import frozen
from rad_jax.solvers.linear import closed_form, nonsmooth
from rad_jax.solvers.linear.design import Design
from rad_jax.solvers.linear.solution import ShallowRecipe, Solution

assert UNBIASED.linear_form is not None
GUIDE: LinearInMeans = UNBIASED.linear_form
"""R2, whose closed form under the square loss gives any objective a start and a sense of scale."""
GUIDE_PRIOR = 0.2
SMALL_EFFECTS = 1e-5, 1e-4, 1e-3, 1e-2
"""With an L1 penalty, weights that move the scores by less than each of these are tried at zero."""
USUAL_CONSTANTS = -16, -1, 1, 16
"""Losses have their kinks at margins of ±1, and bounded ones are flat by ±16."""


class Rows(NamedTuple):
    """What an objective is shown of one split.

    Attributes:
        data: The training data.
        features: What the model keeps of it.
        centred: Shape (n, D - 1): φ of each row, less the features' centre.
        key: For the objective, at every evaluation.
    """

    data: Data
    features: LinearFeatures
    centred: Array
    key: Array


def solve(
    recipe: ShallowRecipe, objective: Objective, design: Design, rows: Rows, l1: Number, l2: Array
) -> Solution:
    """Minimise a settled objective under these weights of the penalties."""
    solver, has_intercept = recipe.solver, recipe.model.has_intercept

    @jax.jit  # So that the user's function is traced once, however often it is used below.
    def risk(theta: Array) -> tuple[Array, Terms]:
        params = LinearParams(theta[:-1], theta[-1])
        step = Step.on(
            rows.data,
            rows.centred @ params.weights + params.offset,
            lambda x, train=True: recipe.model.apply(rows.features, params, x),
            key=rows.key,
            params=params,
            sizes=design.sizes,
            features=rows.centred + rows.features.centre,
        )
        return objective.evaluate(step)

    def penalised(theta: Array) -> tuple[Array, Terms]:
        value, terms = risk(theta)
        return value + design.penalized @ (l2 * theta**2 + l1 * abs(theta)), terms

    numbers = {"a": settle_a(None, UNBIASED_A, design.sizes), "anomaly_prior": GUIDE_PRIOR}
    ridge = 2 * (l2 + l1) * design.penalized
    plain, bracket = design.coefficients(GUIDE, numbers)
    start, whiten = closed_form.solve_square(design, plain + bracket, ridge, has_intercept)
    reached = frozen.Reached()
    jax.eval_shape(jax.grad(lambda theta: risk(reached.watch(theta))[0]), start)
    reached.refuse_none(objective.name)
    max_steps = jnp.where(jnp.stack(objective.lacks(design.sizes)).any(), 0, solver.max_steps)
    theta, tolerance, steps, status = nonsmooth.minimize(
        lambda theta: penalised(theta)[0], start, whiten, solver.tolerance, max_steps
    )

    # The first candidate is the point that was found. Take the simplest that is about as good.
    sparser, constants = _sparser(recipe, design, theta), _constants(recipe, design, theta)
    candidates = jnp.stack([theta, *sparser, *constants])
    values, terms = jax.lax.map(penalised, candidates)
    first_constant = 1 + len(sparser)
    constant = first_constant + jnp.nanargmin(values[first_constant:])
    is_as_good = values[:first_constant] <= values[0] + tolerance / 4
    best = jnp.where(is_as_good, jnp.arange(first_constant), 0).max()
    best = jnp.where(values[constant] <= values[0] + tolerance / 1000, constant, best)
    best = jnp.where(status == Status.CONVERGED, best, 0)
    theta = candidates[best]
    is_constant = (status == Status.CONVERGED) & (theta[:-1] == 0).all()
    status = jnp.where(is_constant, Status.COLLAPSED, status)
    found = {name: column[best] for name, column in terms.items()}
    return Solution(theta, values[best], steps, status, jnp.asarray(l2), found)


def _sparser(recipe: ShallowRecipe, design: Design, theta: Array) -> list[Array]:
    """θ with ever more of its small weights at zero, as a descent only nears L1's kink."""
    if recipe.penalty.l1 is None:
        return []
    effects = jnp.where(design.penalized > 0, abs(theta) * design.coordinate_sizes, jnp.inf)
    return [jnp.where(effects < small, 0, theta) for small in SMALL_EFFECTS]


def _constants(recipe: ShallowRecipe, design: Design, theta: Array) -> list[Array]:
    """Models that give all rows one score. If one is optimal, θ's ranking is only noise."""
    mean = design.score_moments(theta)[0]
    levels = mean, (8 * mean).round() / 8, *USUAL_CONSTANTS
    return [jnp.zeros_like(theta).at[-1].set(one * recipe.model.has_intercept) for one in levels]
