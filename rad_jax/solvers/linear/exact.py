"""The solver of linear models: the closed form, and then BFGS for any other loss."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.data import Data
from rad_jax.core.settings import part, real, setting, whole
from rad_jax.core.status import Status
from rad_jax.core.wild_rows import parse_wild_rows
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import on_cpu
from rad_jax.solvers.linear import closed_form, design, quasi_newton
from rad_jax.solvers.linear.problem import Problem
from rad_jax.solvers.report import Report
from rad_jax.solvers.watch import Watch

RISKS = ("unbiased", "nonnegative", "supervised", "upu", "nnpu")
MAX_RANK = 10_000
"""The limit on the smaller of rows and features: the solver holds square matrices of that size."""
LIGHTER_PENALTIES = 0.1, 0.01, 0.001
"""The shares of the default penalty to fall back on, where it makes a fit collapse."""


@part
class Exact:
    """Full-batch minimisation to a tolerance. docs/shallow.md says what the tolerance bounds."""

    tolerance: Any = setting(real(0, ends="()"))
    max_steps: Any = setting(whole(1))
    wild_rows: str | None = setting(parse_wild_rows, static=True)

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
        _refuse_size(recipe, data)
        data = data.tamed(self.wild_rows)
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
        rank, rows = _rank(recipe, data, len(data.x)), len(data.x)
        run_bytes = 4 * (8 * rank**2 + 8 * rows)
        # Eight columns of a narrow product cost little more than one. Always using eight gives
        # grids of every size one program, and each run the same arithmetic in all of them.
        settings = 8 if rank <= 128 else min(8, wanted.settings)
        settings = max(1, min(settings, memory // run_bytes))
        if on_cpu():
            return Batch(1, settings)
        seed_bytes = settings * run_bytes + self.split_bytes(recipe, data)
        return Batch(max(1, min(wanted.seeds, memory // seed_bytes)), settings)


def _rank(recipe: Any, data: Data, rows: int) -> int:
    """The size of the solver's square matrices, for this many rows of the data."""
    features = recipe.model.size(data)
    return min(rows, features) if recipe.penalty.l1 is None else features


def _refuse_size(recipe: Any, data: Data) -> None:
    if recipe.model.size(data) <= MAX_RANK:
        return
    rows = data.count_rows() or len(data.x)
    if _rank(recipe, data, rows) > MAX_RANK:
        raise ValueError(
            f"The data has shape {(rows, *data.x.shape[1:])}, and a shallow fit takes at most "
            f"{MAX_RANK:,} features, or with no l1 at most that many rows. Reduce the features."
        )


class _Solution(NamedTuple):
    """The outcome of solving at one L2 weight."""

    theta: Array
    value: Array
    steps: Array
    status: Array
    l2: Array


@jax.default_matmul_precision("highest")
def _solve(recipe: Any, d: design.Design, _: None) -> tuple[LinearParams, Report]:
    objective = recipe.objective.settled(d.sizes[:3])
    l2, l1 = recipe.penalty.weights(d.geometry(), objective, recipe.model)
    solve_at = partial(_solve_at, recipe, objective, d, l1)
    is_nonconvex = objective.loss.trait(lambda loss: not loss.convex)
    if recipe.penalty.is_default and is_nonconvex is not False:
        found = _with_lighter_penalties(solve_at, l2, is_nonconvex)
    else:
        found = solve_at(l2)
    details = {
        "a": jnp.asarray(objective.a),
        "l2": found.l2,
        "l1": jnp.asarray(l1),
        "collapsed": found.status == Status.COLLAPSED,
    }
    params = LinearParams(d.weights(found.theta), found.theta[-1])
    return params, Report(found.value, found.steps, found.status, details, {})


def _with_lighter_penalties(
    solve_at: Callable[[Array], _Solution], l2: Array, may_lighten: Array | bool
) -> _Solution:
    """Solve at `l2`, and for as long as the fit collapses, at each of `LIGHTER_PENALTIES` of it.

    A bounded loss pays off only at large scores, so a penalty alone can make a constant optimal.
    With a convex loss, it can't.
    """
    shares = jnp.array([1, *LIGHTER_PENALTIES], l2.dtype)

    def goes_on(state: tuple[Array, _Solution]) -> Array:
        tried, last = state
        has_more = may_lighten & (tried < len(shares))
        return (tried == 0) | (has_more & (last.status == Status.COLLAPSED))

    solve_at = jax.jit(solve_at)  # So that asking for its shapes doesn't trace it a second time.

    def attempt(state: tuple[Array, _Solution]) -> tuple[Array, _Solution]:
        tried, last = state
        found = solve_at(l2 * shares[tried])
        return tried + 1, found._replace(steps=last.steps + found.steps)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(solve_at, l2 * shares[0]))
    return jax.lax.while_loop(goes_on, attempt, (jnp.int32(0), blank))[1]


def _solve_at(recipe: Any, objective: Any, d: design.Design, l1: Array, l2: Array) -> _Solution:
    """Minimise a settled objective under these weights of the penalties."""
    sizes, solver, has_intercept = d.sizes[:3], recipe.solver, recipe.model.intercept != "none"
    plain, bracket = objective.coefficients(sizes)
    lasso = None if recipe.penalty.l1 is None else l1 * d.penalized
    parts = (plain, bracket) if objective.clipped else (plain + bracket, None)
    problem = Problem(d, objective.loss, parts[0], parts[1], 2 * l2 * d.penalized, lasso)

    # At first, the rounded L1 penalty curves as a ridge does.
    ridge = problem.ridge + (0 if lasso is None else lasso / problem.zone(quasi_newton.FIRST_WIDTH))
    start, whiten = closed_form.solve_square(d, plain + bracket, ridge, has_intercept)
    lacks_group = objective.lacks_group(sizes)
    max_steps = jnp.where(lacks_group, 0, solver.max_steps)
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
    status = jnp.where(jnp.isfinite(value), status, Status.DIVERGED)
    status = jnp.where(lacks_group, Status.MISSING_GROUP, status)
    return _Solution(theta, value, steps, status, jnp.asarray(l2))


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
    mean, spread = problem.score_moments(theta)
    level, constant_value = problem.best_constant(has_intercept, mean)
    gains_nothing = constant_value <= value + 4 * jnp.finfo(value.dtype).eps * abs(value)
    is_flat = spread < 8 * quasi_newton.finest_width(theta.dtype)
    collapsed = has_converged & (is_zero | may_be_noise & (gains_nothing | is_flat))
    constant = jnp.zeros_like(theta).at[-1].set(jnp.where(gains_nothing, level, mean))
    value = jnp.where(collapsed, jnp.minimum(value, constant_value), value)
    return jnp.where(collapsed, constant, theta), value, collapsed
