"""The solver of linear models: the closed form, and then BFGS for any other loss."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.batching import Batch
from rad_jax.data import Data
from rad_jax.devices import on_cpu
from rad_jax.models.linear import LinearParams
from rad_jax.settings import part, real, setting, whole
from rad_jax.solvers import closed_form, design, quasi_newton
from rad_jax.solvers.linear_problem import Problem
from rad_jax.solvers.report import Report
from rad_jax.status import Status

MAX_RANK = 10_000
"""The limit on the smaller of rows and features: the solver holds square matrices of that size."""


@part
class Exact:
    """Full-batch minimisation to a tolerance. docs/shallow.md says what the tolerance bounds."""

    tolerance: Any = setting(real(0, ends="()"))
    max_steps: Any = setting(whole(1))

    def prepare(
        self, recipe: Any, data: Data, key: Array, validation: Data | None = None
    ) -> tuple[Array, design.Design]:
        """What the model needs of the training rows, and what `solve` needs."""
        if validation is not None:
            raise ValueError("validation is for deep fits. A shallow one is solved exactly.")
        if _rank(data) > MAX_RANK:
            raise ValueError(
                f"The data has shape {data.x.shape}, and a shallow fit takes at most {MAX_RANK:,} "
                "features or else at most that many rows. Reduce the features first."
            )
        return design.build(data, recipe.penalty.standardizes)

    def solve(
        self, recipe: Any, prepared: design.Design, batch: Batch, progress: bool = False
    ) -> tuple[Any, Report]:
        """Fit a batch of runs."""
        return batch.lift(_solve)(recipe, prepared, None)

    def batch(self, recipe: Any, data: Data, wanted: Batch, memory: int) -> Batch:
        """The batch to use for these many seeds and settings, within `memory` bytes."""
        rank, rows = _rank(data), len(data.x)
        run_bytes = 4 * (8 * rank**2 + 8 * rows)
        # Eight columns of a narrow product cost little more than one. Always using eight gives
        # grids of every size one program, and each run the same arithmetic in all of them.
        settings = 8 if rank <= 128 else min(8, wanted.settings)
        settings = max(1, min(settings, memory // run_bytes))
        if on_cpu():
            return Batch(1, settings)
        seed_bytes = settings * run_bytes + 6 * data.x.nbytes
        return Batch(max(1, min(wanted.seeds, memory // seed_bytes)), settings)


def _rank(data: Data) -> int:
    return min(len(data.x), math.prod(data.x.shape[1:]))


@jax.default_matmul_precision("highest")
def _solve(recipe: Any, d: design.Design, _: None) -> tuple[LinearParams, Report]:
    objective, solver = recipe.objective.settled(d.sizes), recipe.solver
    l2 = recipe.penalty.strength(d.varying, objective.loss)
    ridge, coefficients = 2 * l2 * d.penalized, objective.coefficients()
    problem = Problem(d, coefficients, ridge, objective.loss)

    start, whiten = closed_form.solve_square(d, coefficients, ridge)
    lacks_group = objective.lacks_group(d.sizes)
    theta, steps, status = quasi_newton.minimize(
        problem.evaluate,
        start,
        whiten,
        smooth=objective.loss.trait(lambda loss: loss.smooth),
        tolerance=solver.tolerance,
        max_steps=jnp.where(lacks_group, 0, solver.max_steps),
    )

    may_collapse = objective.loss.trait(lambda loss: not (loss.smooth and loss.convex))
    if may_collapse is False:
        value, collapsed = problem.value(theta), jnp.bool_(False)
    else:
        # Where classes overlap, a constant score can be optimal, and then what is left of the
        # weights is noise. Of the points within tolerance, take one that ranks as the start does.
        faint = problem.nearly_constant(start, solver.tolerance)
        value, faint_value = jax.vmap(problem.value)(jnp.stack([theta, faint]))
        collapsed = may_collapse & (faint_value <= value + solver.tolerance / 2)
        theta, value = jnp.where(collapsed, faint, theta), jnp.where(collapsed, faint_value, value)

    status = jnp.where(jnp.isfinite(value), status, Status.DIVERGED)
    status = jnp.where(lacks_group, Status.MISSING_GROUP, status)
    details = {"a": jnp.asarray(objective.a), "l2": jnp.asarray(l2), "collapsed": collapsed}
    return LinearParams(d.weights(theta), theta[-1]), Report(value, steps, status, details, {})
