"""The solver of linear and kernel models, which minimises to a tolerance.

An objective that is linear in group means goes to `structured`, and any other to `general`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core import checks
from rad_jax.core.arrays import Flag, Number
from rad_jax.core.data import Data
from rad_jax.core.interfaces import Demands, Model, Objective, Penalty, Report
from rad_jax.core.sampling import Purpose, stream
from rad_jax.core.settings import WithSettings, pytree, real, setting, whole
from rad_jax.core.status import Status
from rad_jax.core.wild_rows import parse_wild_rows
from rad_jax.models.linear import Linear, LinearFeatures, LinearParams
from rad_jax.penalties import ElasticNet
from rad_jax.runtime import programs
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import on_cpu
from rad_jax.runtime.watch import Watch
from rad_jax.solvers.linear import closed_form, design, general, structured
from rad_jax.solvers.linear.design import Design
from rad_jax.solvers.linear.solution import ShallowRecipe, Solution

MAX_RANK = 10_000
"""The limit on the smaller of rows and features: the solver holds square matrices of that size."""
LIGHTER_PENALTIES = 0.1, 0.01, 0.001
"""The shares of the default penalty to fall back on, where it makes a fit collapse."""
NARROW_BATCH = 8
NARROW_RANK = 128
"""Up to this rank, a product with eight columns costs little more than with one. Always using eight
gives grids of every size one program, and each run the same arithmetic in all of them."""


class Prepared(NamedTuple):
    """What all the settings on one split share. Only `general` needs the rows themselves."""

    design: Design
    rows: general.Rows | None


@pytree
class Exact(WithSettings):
    """Meets `interfaces.Solver`. docs/shallow.md says what the tolerance bounds."""

    tolerance: Number = setting(real(0, ends="()"))
    max_steps: int | Array = setting(whole(1))
    wild_rows: str | None = setting(parse_wild_rows, static=True)

    takes_steps = False

    def check_parts(
        self, objective: Objective | None, model: Model, penalty: Penalty | None
    ) -> None:
        """Refuse other models and penalties, and a risk that only a network's training suits."""
        if objective is None or not (isinstance(model, Linear) and isinstance(penalty, ElasticNet)):
            raise ValueError("The exact solver needs an objective, a linear model, and l2 and l1.")
        if objective.is_deep_only:
            raise ValueError(
                f"risk={objective.name!r} needs rad.deep. For a linear model, give that "
                "rad.networks.MLP(())."
            )

    def arrange(self, data: Data) -> Data:
        """The rows padded to a standard size, so that like tables share programs."""
        return data.bucketed()

    def prepare(
        self, recipe: ShallowRecipe, data: Data, key: Array, validation: Data | None = None
    ) -> tuple[LinearFeatures, Prepared]:
        """What the model keeps of the training rows, and what `solve` needs."""
        model, form = recipe.model, recipe.objective.linear_form
        if validation is not None:
            raise ValueError("validation is for deep fits. A shallow one is solved exactly.")
        _refuse_size(recipe, data)
        data = data.without_wild_rows(self.wild_rows)
        feature_map = model.fit_map(data, key)
        standardizes, means = recipe.penalty.standardizes(model), (form or general.GUIDE).means
        layout = design.Layout(means, model.intercept, standardizes, _may_rotate(recipe))
        phi = model.transform(feature_map, data.x)
        centre, built = design.build(phi, data.groups, data.weights, data.head, layout)
        features = LinearFeatures(feature_map, centre)
        if form is not None:
            return features, Prepared(built, None)
        # The user's own objective may take a plain mean over rows, so it is shown no padding.
        shown = data if data.full or checks.is_traced(data) else jax.device_get(data)
        rows = _rows(model, features, shown.without_padding(), key)
        return features, Prepared(built._replace(blocks=None), rows)

    def solve(
        self, recipe: ShallowRecipe, prepared: Prepared, batch: Batch, watch: Watch
    ) -> tuple[LinearParams, Report]:
        """Fit a batch of runs."""
        return batch.lift(_solve)(recipe, prepared, None)

    def demands(self, recipe: ShallowRecipe, data: Data) -> Demands:
        """A split needs several copies of its features."""
        size = recipe.model.size(data.x.shape[1:])
        is_large = bool(recipe.model.features) or size >= closed_form.LARGEST_ON_ONE_THREAD
        return Demands(6 * max(data.x.nbytes, 4 * len(data.x) * size), calls_lapack=is_large)

    def batch(self, recipe: ShallowRecipe, data: Data, wanted: Batch, memory: int) -> Batch:
        """The batch to use for these many seeds and settings, within `memory` bytes."""
        rank, rows = _rank(recipe, data, len(data.x)), len(data.x)
        run_bytes = 4 * (8 * rank**2 + 8 * rows)
        is_narrow = rank <= NARROW_RANK and recipe.objective.linear_form is not None
        settings = NARROW_BATCH if is_narrow else min(NARROW_BATCH, wanted.settings)
        settings = max(1, min(settings, memory // run_bytes))
        if on_cpu():
            return Batch(1, settings)
        seed_bytes = settings * run_bytes + self.demands(recipe, data).split_bytes
        return Batch(max(1, min(wanted.seeds, memory // seed_bytes)), settings)


def _may_rotate(recipe: ShallowRecipe) -> bool:
    """Whether the solution lies in the rows' span, so that few rows make a small problem."""
    return recipe.penalty.l1 is None and recipe.objective.linear_form is not None


def _rank(recipe: ShallowRecipe, data: Data, rows: int) -> int:
    """The size of the solver's square matrices, for this many rows of the data."""
    features = recipe.model.size(data.x.shape[1:])
    return min(rows, features) if _may_rotate(recipe) else features


def _refuse_size(recipe: ShallowRecipe, data: Data) -> None:
    if recipe.model.size(data.x.shape[1:]) <= MAX_RANK:
        return
    rows = data.count_rows() or len(data.x)
    if _rank(recipe, data, rows) > MAX_RANK:
        raise ValueError(
            f"The data has shape {(rows, *data.x.shape[1:])}, and a shallow fit takes at most "
            f"{MAX_RANK:,} features, or with a built-in risk and no l1, at most that many rows. "
            "Reduce the features."
        )


@programs.jit
def _rows(model: Linear, features: LinearFeatures, data: Data, key: Array) -> general.Rows:
    centred = model.transform(features.kernel, data.x) - features.centre
    return general.Rows(data, features, centred, stream(key, Purpose.WHOLE_DATA))


@jax.default_matmul_precision("highest")
def _solve(recipe: ShallowRecipe, prepared: Prepared, _: None) -> tuple[LinearParams, Report]:
    built, rows = prepared
    objective, decided = recipe.objective.settled(built.sizes)
    l2, l1 = recipe.penalty.weights(built.geometry(), objective, recipe.model)
    may_be_nonconvex: Flag = True
    if rows is None:
        solve_at = partial(structured.solve, recipe, objective, built, l1)
        may_be_nonconvex = objective.arguments["loss"].trait(lambda loss: not loss.convex)
    else:
        solve_at = partial(general.solve, recipe, objective, built, rows, l1)
    if recipe.penalty.is_default and may_be_nonconvex is not False:
        found = _with_lighter_penalties(solve_at, jnp.asarray(l2), may_be_nonconvex)
    else:
        found = solve_at(jnp.asarray(l2))
    status = jnp.where(jnp.isfinite(found.value), found.status, Status.DIVERGED)
    status = jnp.where(jnp.stack(objective.lacks(built.sizes)).any(), Status.MISSING_GROUP, status)
    numbers = {**decided, "l2": found.l2, "l1": l1, "collapsed": status == Status.COLLAPSED}
    details = {name: jnp.asarray(value) for name, value in numbers.items()}
    history = {name: value[None] for name, value in found.terms.items()}
    params = LinearParams(built.weights(found.theta), found.theta[-1])
    return params, Report(found.value, found.steps, status, details, history)


def _with_lighter_penalties(
    solve_at: Callable[[Array], Solution], l2: Array, may_lighten: Flag
) -> Solution:
    """Solve at `l2`, and for as long as the fit collapses, at each of `LIGHTER_PENALTIES` of it.

    A bounded loss pays off only at large scores, so a penalty alone can make a constant optimal.
    With a convex loss, it can't.
    """
    shares = jnp.array([1, *LIGHTER_PENALTIES], l2.dtype)

    def goes_on(state: tuple[Array, Solution]) -> Array:
        tried, last = state
        has_more = may_lighten & (tried < len(shares))
        return (tried == 0) | (has_more & (last.status == Status.COLLAPSED))

    solve_at = jax.jit(solve_at)  # So that asking for its shapes doesn't trace it a second time.

    def attempt(state: tuple[Array, Solution]) -> tuple[Array, Solution]:
        tried, last = state
        found = solve_at(l2 * shares[tried])
        return tried + 1, found._replace(steps=last.steps + found.steps)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(solve_at, l2 * shares[0]))
    return jax.lax.while_loop(goes_on, attempt, (jnp.int32(0), blank))[1]
