"""The solver of linear models: the closed form, and then BFGS for any other loss."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.batching import Batch
from rad_jax.data import Data
from rad_jax.devices import on_cpu
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.settings import part, real, setting, whole
from rad_jax.solvers import closed_form, design, quasi_newton
from rad_jax.solvers.linear_problem import Problem
from rad_jax.solvers.report import Report
from rad_jax.solvers.watch import Watch
from rad_jax.status import Status

RISKS = ("unbiased", "nonnegative", "supervised", "upu", "nnpu")
MAX_RANK = 10_000
"""The limit on the smaller of rows and features: the solver holds square matrices of that size."""


@part
class Exact:
    """Full-batch minimisation to a tolerance. docs/shallow.md says what the tolerance bounds."""

    tolerance: Any = setting(real(0, ends="()"))
    max_steps: Any = setting(whole(1))

    def paired_with(self, objective: Any) -> Self:
        """Refuse a risk that only the gradient loop can minimise."""
        if objective.risk not in RISKS:
            raise ValueError(
                f"risk={objective.risk!r} needs rad.deep. Choose from: {', '.join(RISKS)}."
            )
        return self

    def prepare(
        self, recipe: Any, data: Data, key: Array, validation: Data | None = None
    ) -> tuple[LinearFeatures, design.Design]:
        """What the model needs of the training rows, and what `solve` needs."""
        model, penalty = recipe.model, recipe.penalty
        if validation is not None:
            raise ValueError("validation is for deep fits. A shallow one is solved exactly.")
        if _rank(recipe, data) > MAX_RANK:
            raise ValueError(
                f"The data has shape {data.x.shape}, and a shallow fit takes at most {MAX_RANK:,} "
                "features, or with no l1 at most that many rows. Reduce the features first."
            )
        feature_map = model.fit_map(data, key)
        layout = design.Layout(
            recipe.objective.mirrored,
            model.intercept,
            penalty.standardizes(model),
            penalty.l1 is None,
        )
        x = model.transform(feature_map, data.x)
        centre, built = design.build(x, data.groups, data.head, layout)
        return LinearFeatures(feature_map, centre), built

    def solve(
        self, recipe: Any, prepared: design.Design, batch: Batch, watch: Watch
    ) -> tuple[Any, Report]:
        """Fit a batch of runs."""
        return batch.lift(_solve)(recipe, prepared, None)

    def split_bytes(self, recipe: Any, data: Data) -> int:
        """The working memory for one split."""
        return 6 * max(data.x.nbytes, 4 * len(data.x) * recipe.model.size(data))

    def batch(self, recipe: Any, data: Data, wanted: Batch, memory: int) -> Batch:
        """The batch to use for these many seeds and settings, within `memory` bytes."""
        rank, rows = _rank(recipe, data), len(data.x)
        run_bytes = 4 * (8 * rank**2 + 8 * rows)
        # Eight columns of a narrow product cost little more than one. Always using eight gives
        # grids of every size one program, and each run the same arithmetic in all of them.
        settings = 8 if rank <= 128 else min(8, wanted.settings)
        settings = max(1, min(settings, memory // run_bytes))
        if on_cpu():
            return Batch(1, settings)
        seed_bytes = settings * run_bytes + self.split_bytes(recipe, data)
        return Batch(max(1, min(wanted.seeds, memory // seed_bytes)), settings)


def _rank(recipe: Any, data: Data) -> int:
    features = recipe.model.size(data)
    return min(len(data.x), features) if recipe.penalty.l1 is None else features


@jax.default_matmul_precision("highest")
def _solve(recipe: Any, d: design.Design, _: None) -> tuple[LinearParams, Report]:
    sizes, solver, intercept = d.sizes[:3], recipe.solver, recipe.model.intercept
    objective = recipe.objective.settled(sizes)
    l2, l1 = recipe.penalty.weights(d.geometry(), objective, recipe.model)
    plain, bracket = objective.coefficients(sizes)
    lasso = None if recipe.penalty.l1 is None else l1 * d.penalized
    parts = (plain, bracket) if objective.clipped else (plain + bracket, None)
    problem = Problem(d, objective.loss, parts[0], parts[1], 2 * l2 * d.penalized, lasso)

    # At first, the rounded L1 penalty curves as a ridge does.
    ridge = problem.ridge + (0 if lasso is None else lasso / problem.zone(quasi_newton.FIRST_WIDTH))
    start, whiten = closed_form.solve_square(d, plain + bracket, ridge, intercept != "none")
    lacks_group = objective.lacks_group(sizes)
    max_steps = jnp.where(lacks_group, 0, solver.max_steps)
    theta, width, steps, status = quasi_newton.minimize(
        problem.evaluate, start, whiten, problem.smooth, solver.tolerance, max_steps
    )
    theta = problem.zeroed(theta, width)

    may_collapse = objective.loss.trait(lambda loss: not (loss.smooth and loss.convex))
    if may_collapse is False or lasso is not None or intercept != "free":
        value, collapsed = problem.value(theta), jnp.bool_(False)
    else:
        # Where classes overlap, a constant score can be optimal, and then what is left of the
        # weights is noise. Of the points within tolerance, take one that ranks as the start does.
        faint = problem.nearly_constant(start, solver.tolerance)
        value, faint_value = jax.vmap(problem.value)(jnp.stack([theta, faint]))
        collapsed = may_collapse & (faint_value <= value + solver.tolerance / 2)
        theta, value = jnp.where(collapsed, faint, theta), jnp.where(collapsed, faint_value, value)

    if lasso is not None:
        # Kinks can hold up a runaway fit until its steps run out, so look further along its ray.
        runs_away = problem.value(1e4 * theta) < 1e3 * jnp.minimum(value, -solver.tolerance)
        status = jnp.where(runs_away, Status.UNBOUNDED, status)
    status = jnp.where(jnp.isfinite(value), status, Status.DIVERGED)
    status = jnp.where(lacks_group, Status.MISSING_GROUP, status)
    details = {
        "a": jnp.asarray(objective.a),
        "l2": jnp.asarray(l2),
        "l1": jnp.asarray(l1),
        "collapsed": collapsed,
    }
    return LinearParams(d.weights(theta), theta[-1]), Report(value, steps, status, details, {})
