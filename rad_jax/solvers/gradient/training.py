"""The one gradient loop: pure functions of a single run, in the form that `Batch.lift` takes.

A fit is `begin`, any number of calls of `advance` with `early_stopping.validate` between them, and
`finish`. All randomness is keyed by the step's number, so where the calls divide doesn't matter.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rad_jax.core.arrays import PyTree
from rad_jax.core.data import Data
from rad_jax.core.groups import GroupSizes
from rad_jax.core.interfaces import Report, Terms
from rad_jax.core.sampling import Purpose, stream
from rad_jax.core.status import Status
from rad_jax.core.step import Step
from rad_jax.models.network import Scaling
from rad_jax.models.variables import Variables
from rad_jax.solvers import frozen
from rad_jax.solvers.gradient import convolutions, statistics
from rad_jax.solvers.gradient.batches import Draw, Prepared
from rad_jax.solvers.gradient.state import Best, DeepRecipe, History, State

STEPS_PER_DRAW = 64
"""How many steps' batches are drawn at once, as a draw costs more than a small network's step."""
FIRST_OBJECTIVE_KEY = 1 << 20
"""The objective's keys are numbered from here, clear of the small numbers that models fold in."""
CALIBRATION_BATCHES = 8
"""How many batches measure batch norm's statistics for the averaged weights."""


def begin(recipe: DeepRecipe, prepared: Prepared, _: None, sample: Data | None) -> State:
    """The state before the first step, where `_` is the state that there isn't yet.

    A streamed fit gives a `sample` of its rows, for the network and its head to start from.
    """
    model, rows = recipe.model, sample or prepared.rows
    variables = model.init(stream(prepared.key, Purpose.MODEL), rows.x[:2])
    variables = model.with_head(prepared.scaling, variables, rows.x, rows.live_weights)
    trained = model.trained_part(variables.params)
    optimizer = recipe.solver.transformation(prepared.rates.max()).init(trained)

    def first_terms() -> Terms:
        draw = jax.tree.map(lambda drawn: drawn[0], prepared.draw(jnp.arange(1)))
        return _objective_at(recipe, prepared, draw)(variables)[1][1]

    history = History.blank(tuple(jax.eval_shape(first_terms)), len(prepared.rates))
    best = None if prepared.validation is None else Best.blank(variables, len(prepared.rates))
    return State(variables, optimizer, trained if recipe.solver.average else None, history, best)


def advance(
    recipe: DeepRecipe, prepared: Prepared, state: State, first: Array, last: Array
) -> State:
    """Take the steps from `first` up to `last`."""

    def one_round(number: Array, state: State) -> State:
        start = first + number * STEPS_PER_DRAW
        draws = prepared.draw(start + jnp.arange(STEPS_PER_DRAW))

        def one_step(place: Array, state: State) -> State:
            return _step(recipe, prepared, state, jax.tree.map(lambda drawn: drawn[place], draws))

        return jax.lax.fori_loop(0, jnp.minimum(STEPS_PER_DRAW, last - start), one_step, state)

    state = jax.lax.fori_loop(0, -((first - last) // STEPS_PER_DRAW), one_round, state)
    mesh = prepared.mesh
    return jax.lax.with_sharding_constraint(state, mesh.replicated) if mesh else state


def _step(recipe: DeepRecipe, prepared: Prepared, state: State, draw: Draw) -> State:
    model, reached = recipe.model, frozen.Reached()
    loss = _objective_at(recipe, prepared, draw)
    trained = model.trained_part(state.variables.params)

    def descended(trained: PyTree) -> tuple[Array, tuple[PyTree, Terms]]:
        value, found = loss(model.with_trained_part(state.variables, reached.watch(trained)))
        return value + recipe.penalty.value(trained), found

    (value, (network_state, terms)), gradient = convolutions.fast_on_cpu(
        lambda: jax.value_and_grad(descended, has_aux=True)(trained)
    )
    reached.refuse_none(recipe.objective.name)
    gradient = reached.pick(gradient, optax.tree.zeros_like(gradient))
    transformation = recipe.solver.transformation(prepared.rates[draw.step])
    updates, optimizer = transformation.update(
        gradient,
        _with_hyperparameters(state.optimizer, transformation.init(trained)),
        trained,
        value=value,
        grad=gradient,
        value_fn=lambda other: descended(other)[0],
    )
    trained, average = reached.pick(optax.apply_updates(trained, updates), trained), state.average
    if average is not None:
        # A mean that weighs step t by t², in which the start soon counts for nothing.
        moved = optax.incremental_update(trained, average, 3 / (draw.step + 3))
        average = reached.pick(optax.tree.cast_like(moved, average), average)
    variables = model.with_trained_part(state.variables, trained)._replace(state=network_state)
    return State(
        variables, optimizer, average, state.history.with_row(draw.step, terms), state.best
    )


def _objective_at(
    recipe: DeepRecipe, prepared: Prepared, draw: Draw
) -> partial[tuple[Array, tuple[PyTree, Terms]]]:
    """The objective on one step's batch, as a function of the network's variables."""
    batch = _augmented_batch(recipe, prepared, draw)
    progress = draw.step / jnp.array(max(len(prepared.rates) - 1, 1), batch.x.dtype)
    context = prepared.scaling, prepared.sizes, prepared.presence(batch), draw.model_key, progress
    return partial(_objective_on_batch, recipe, batch, *context)


# `begin` traces this to learn the terms' names, and `advance` then reuses that trace.
@partial(jax.jit, inline=True)
def _objective_on_batch(
    recipe: DeepRecipe,
    batch: Data,
    scaling: Scaling,
    sizes: GroupSizes,
    presence: GroupSizes,
    key: Array,
    progress: Array,
    variables: Variables,
) -> tuple[Array, tuple[PyTree, Terms]]:
    """What to descend; and the network's new state, and the terms to record."""
    # All groups go through in one call, or batch norm would erase their difference.
    scores, features, state = recipe.model.forward(scaling, variables, batch.x, key)
    keys = (jax.random.fold_in(key, number) for number in itertools.count(FIRST_OBJECTIVE_KEY))

    def score(x: Array, *, train: bool = True) -> Array:
        return recipe.model.forward(scaling, variables, x, next(keys) if train else None).scores

    step = Step.on(
        batch,
        scores,
        score,
        key=next(keys),
        params=variables.params,
        sizes=sizes,
        progress=progress,
        features=features,
        presence=presence,
    )
    value, terms = recipe.objective.settled(sizes)[0].evaluate(step)
    return value, (state, terms)


def _augmented_batch(recipe: DeepRecipe, prepared: Prepared, draw: Draw) -> Data:
    batch = prepared.batch(draw)
    augment = recipe.solver.augmentation(recipe.model, batch.x.shape[1:])
    x = batch.x if augment is None else augment(draw.augment_key, batch.x)
    if x.shape != batch.x.shape:
        raise ValueError(f"augment must keep a batch's shape {batch.x.shape}, but gave {x.shape}.")
    if prepared.mesh:
        # All else is written for the whole batch, so XLA sums statistics and risks across devices.
        x = jax.lax.with_sharding_constraint(x, prepared.mesh.split_by_rows)
    return Data(x, batch.groups, weights=batch.weights, extras=batch.extras)


def _with_hyperparameters(state: optax.OptState, fresh: optax.OptState) -> optax.OptState:
    """`optax.inject_hyperparams` keeps the rate in the state, where it must follow the schedule."""

    def holds_them(node: object) -> bool:
        return hasattr(node, "hyperparams")

    def refresh(old: optax.OptState, new: optax.OptState) -> optax.OptState:
        return old._replace(hyperparams=new.hyperparams) if holds_them(old) else old

    return jax.tree.map(refresh, state, fresh, is_leaf=holds_them)


def current_model(recipe: DeepRecipe, prepared: Prepared, state: State) -> Variables:
    """The variables that the fit would return if it stopped now."""
    if state.average is None:
        return state.variables
    averaged = recipe.model.with_trained_part(state.variables, state.average)

    # Batch norm's statistics belong to the latest weights, so they are measured again.
    def measure(draw: Draw) -> PyTree:
        x = _augmented_batch(recipe, prepared, draw).x

        def training_pass(network_state: PyTree) -> PyTree:
            variables = averaged._replace(state=network_state)
            return recipe.model.forward(prepared.scaling, variables, x, draw.model_key).state

        return statistics.of_batch(training_pass, averaged.state)

    found = jax.lax.map(measure, prepared.draw(jnp.arange(CALIBRATION_BATCHES)))
    return averaged._replace(state=statistics.pooled(found, averaged.state))


def finish(recipe: DeepRecipe, prepared: Prepared, state: State) -> tuple[Variables, Report]:
    """The model and the report."""
    (objective, decided), total = recipe.objective.settled(prepared.sizes), len(prepared.rates)
    details = {name: jnp.asarray(value) for name, value in decided.items()}
    history = state.history.by_name()
    if state.best is None:
        variables = current_model(recipe, prepared, state)
        steps = kept_step = jnp.int32(total)
    else:
        variables, kept_step = state.best.variables, state.best.step
        steps = jnp.where(state.best.stopped_at > 0, state.best.stopped_at, total)
        details |= {"best_step": kept_step, "validation_auroc": state.best.auroc}
        history["validation_auroc"] = state.best.curve
    history = {k: jnp.where(jnp.arange(total) < steps, v, jnp.nan) for k, v in history.items()}

    penalty = recipe.penalty.value(recipe.model.trained_part(variables.params))
    value = history["risk"][kept_step - 1] + penalty
    numbers = [v for v in jax.tree.leaves(variables) if jnp.issubdtype(v.dtype, jnp.floating)]
    finite = jnp.stack([jnp.isfinite(v).all() for v in (value, *numbers)]).all() & (kept_step > 0)
    status = jnp.select(
        [jnp.stack(objective.lacks(prepared.sizes)).any(), ~finite, steps < total],
        [Status.MISSING_GROUP, Status.DIVERGED, Status.STOPPED_EARLY],
        Status.FINISHED,
    )
    return variables, Report(value, steps, status, details, history)
