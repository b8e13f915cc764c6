"""The one gradient loop: pure functions of a single run, in the form that `Batch.lift` takes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rad_jax import metrics
from rad_jax.core.data import Data, Groups
from rad_jax.core.sampling import BatchSize, RowIndex, stream
from rad_jax.core.status import Status
from rad_jax.models.adapters import Variables
from rad_jax.runtime.devices import Team
from rad_jax.solvers.gradient import convolutions, frozen, statistics
from rad_jax.solvers.report import Report

ROUND = 64
"""How many steps' batches are drawn at once."""
CALIBRATION_BATCHES = 8


@jax.tree_util.register_static
@dataclass(frozen=True)
class Drawn:
    """How batches are drawn: a number of shuffled rows, or a count from each group."""

    size: BatchSize


class Prepared(NamedTuple):
    """What all the settings on one split share."""

    x: Array
    rows: RowIndex
    scaling: Any
    validation: Data | None
    rates: Array
    """The schedule's multiplier at each step. Its length is the number of steps."""
    key: Array
    drawn: Drawn
    team: Team | None = None
    """The devices that share out each batch's rows, in a data-parallel fit."""


class Best(NamedTuple):
    """Early stopping's memory."""

    variables: Variables
    auroc: Array
    risk: Array
    step: Array
    stale: Array
    """The number of checks since the best."""
    curve: Array
    """The validation AUROC at each step; NaN between checks."""
    stopped_at: Array
    """0 while the run goes on."""


class State(NamedTuple):
    """What is carried from step to step."""

    variables: Variables
    optimizer: optax.OptState
    average: Any
    history: Array
    best: Best | None


def begin(recipe: Any, p: Prepared, _: None) -> State:
    """The state before the first step."""
    variables = recipe.model.centred(
        p.scaling, recipe.model.init(stream(p.key, 0), p.x[:2]), p.x, p.rows
    )
    optimizer = recipe.solver.transformation(p.rates.max()).init(variables.params)
    history = jnp.full((len(p.rates), len(recipe.objective.records)), jnp.nan, p.x.dtype)
    best = None
    if p.validation is not None:
        worst, zero = jnp.array(-jnp.inf, p.x.dtype), jnp.int32(0)
        best = Best(variables, worst, -worst, zero, zero, history[:, 0], zero)
    average = variables.params if recipe.solver.average else None
    return State(variables, optimizer, average, history, best)


def _draw(p: Prepared, steps: Array) -> tuple[Array, Array, Array]:
    """For each of these steps: its rows, their groups, and keys for augmentation and dropout."""
    rows, group = p.rows.batches(p.drawn.size, stream(p.key, 1), steps)
    keys = jax.vmap(lambda step: jax.random.split(jax.random.fold_in(stream(p.key, 2), step)))(
        steps
    )
    return rows, group, keys


def _inputs(recipe: Any, p: Prepared, rows: Array, key: Array) -> Array:
    x = jnp.take(p.x, rows, 0, mode="clip")
    augment = recipe.solver.augmentation(recipe.model, x.shape[1:])
    augmented = x if augment is None else augment(key, x)
    if augmented.shape != x.shape:
        raise ValueError(
            f"augment must keep a batch's shape {x.shape}, but gave {augmented.shape}."
        )
    # All else is written for the whole batch, so XLA sums statistics and risks across devices.
    return jax.lax.with_sharding_constraint(augmented, p.team.shared_out) if p.team else augmented


def advance(recipe: Any, p: Prepared, state: State, first: Array, last: Array) -> State:
    """Take the steps from `first` up to `last`."""
    objective, solver = recipe.objective.settled(p.rows.sizes), recipe.solver
    is_shuffled = isinstance(p.drawn.size, int)

    def step(at: Array, state: State, rows: Array, group: Array, keys: Array) -> State:
        params = state.variables.params
        x, groups = _inputs(recipe, p, rows, keys[0]), Groups(*(group == g for g in range(3)))

        reached = frozen.Reached()

        def descended(params: Any) -> tuple[Array, Any]:
            # All groups go through in one call, or batch norm would erase their difference.
            scores, moved = recipe.model.forward(
                p.scaling, state.variables._replace(params=reached.watch(params)), x, keys[1]
            )
            target, record = objective.on_batch(scores, groups, p.rows.sizes, is_shuffled)
            return target + recipe.penalty.value(params), (moved, record)

        (value, (others, record)), gradient = convolutions.fast_on_cpu(
            lambda: jax.value_and_grad(descended, has_aux=True)(params)
        )
        gradient = reached.pick(gradient, optax.tree.zeros_like(gradient))
        transformation = solver.transformation(p.rates[at])
        updates, optimizer = transformation.update(
            gradient,
            _with_hyperparameters(state.optimizer, transformation.init(params)),
            params,
            value=value,
            grad=gradient,
            value_fn=lambda w: descended(w)[0],
        )
        params = reached.pick(optax.apply_updates(params, updates), params)
        average = state.average
        if average is not None:
            # A mean that weighs step t by t², in which the start soon counts for nothing.
            average = reached.pick(optax.incremental_update(params, average, 3 / (at + 3)), average)
        history = state.history.at[at].set(record)
        return State(
            state.variables._replace(params=params, state=others),
            optimizer,
            average,
            history,
            state.best,
        )

    def one_round(number: Array, state: State) -> State:
        start = first + number * ROUND
        drawn = _draw(p, start + jnp.arange(ROUND))

        def body(i: Array, state: State) -> State:
            return step(start + i, state, *(part[i] for part in drawn))

        return jax.lax.fori_loop(0, jnp.minimum(ROUND, last - start), body, state)

    state = jax.lax.fori_loop(0, -((first - last) // ROUND), one_round, state)
    return jax.lax.with_sharding_constraint(state, p.team.copied) if p.team else state


def _with_hyperparameters(state: optax.OptState, fresh: optax.OptState) -> optax.OptState:
    """`optax.inject_hyperparams` keeps the rate in the state, where it must follow the schedule."""

    def holds_them(node: Any) -> bool:
        return hasattr(node, "hyperparams")

    def refresh(old: Any, new: Any) -> Any:
        return old._replace(hyperparams=new.hyperparams) if holds_them(old) else old

    return jax.tree.map(refresh, state, fresh, is_leaf=holds_them)


def _current(recipe: Any, p: Prepared, state: State) -> Variables:
    """The model as it would be returned now."""
    if state.average is None:
        return state.variables

    averaged = state.variables._replace(params=state.average)

    # Batch norm's statistics belong to the latest weights, so they are measured again.
    def measure(drawn: tuple[Array, Array, Array]) -> Any:
        rows, _, keys = drawn
        x = _inputs(recipe, p, rows, keys[0])

        def training_pass(others: Any) -> Any:
            return recipe.model.forward(p.scaling, averaged._replace(state=others), x, keys[1])[1]

        return statistics.of_batch(training_pass, averaged.state)

    found = jax.lax.map(measure, _draw(p, jnp.arange(CALIBRATION_BATCHES)))
    return averaged._replace(state=statistics.pooled(found, averaged.state))


def validate(recipe: Any, p: Prepared, state: State, done: Array) -> State:
    """Check the model after `done` steps, and remember it if it is the best so far.

    The measure is the AUROC of checked anomalies against all other validation rows, which ranks
    models as the true AUROC does. The risk breaks ties, which are common with few anomalies.
    """
    assert p.validation is not None
    assert state.best is not None
    best, groups, variables = state.best, p.validation.groups, _current(recipe, p, state)
    scores = recipe.model.apply(p.scaling, variables, p.validation.x)
    masks = jnp.stack(groups)
    auroc = metrics.auroc(scores, groups.anomaly, masks.any(0))
    risk = recipe.objective.settled(p.rows.sizes).on_batch(scores, groups, p.rows.sizes)[1][0]

    better = (auroc > best.auroc) | ((auroc == best.auroc) & (risk < best.risk))
    new = Best(variables, auroc, risk, done, jnp.int32(0), best.curve, best.stopped_at)
    new = optax.tree.where(better, new, best._replace(stale=best.stale + 1))
    new = new._replace(
        curve=best.curve.at[done - 1].set(auroc),
        stopped_at=jnp.where(
            (new.stale >= recipe.solver.patience) & (done < len(p.rates)), done, 0
        ),
    )
    return state._replace(best=optax.tree.where(best.stopped_at > 0, best, new))


def finish(recipe: Any, p: Prepared, state: State) -> tuple[Variables, Report]:
    """The model and the report."""
    objective, total = recipe.objective.settled(p.rows.sizes), len(p.rates)
    details = {"a": jnp.asarray(objective.a)}
    history = dict(zip(objective.records, state.history.T, strict=True))
    if state.best is None:
        variables, steps, kept = _current(recipe, p, state), jnp.int32(total), jnp.int32(total)
    else:
        variables, kept = state.best.variables, state.best.step
        steps = jnp.where(state.best.stopped_at > 0, state.best.stopped_at, total)
        details |= {"best_step": kept, "validation_auroc": state.best.auroc}
        history["validation_auroc"] = state.best.curve
    history = {
        name: jnp.where(jnp.arange(total) < steps, v, jnp.nan) for name, v in history.items()
    }

    value = history["risk"][kept - 1] + recipe.penalty.value(variables.params)
    numbers = [v for v in jax.tree.leaves(variables) if jnp.issubdtype(v.dtype, jnp.floating)]
    finite = jnp.stack([jnp.isfinite(v).all() for v in (value, *numbers)]).all() & (kept > 0)
    status = jnp.select(
        [objective.lacks_group(p.rows.sizes), ~finite, steps < total],
        [Status.MISSING_GROUP, Status.DIVERGED, Status.STOPPED_EARLY],
        Status.FINISHED,
    )
    return variables, Report(value, steps, status, details, history)
