"""The solver of networks: its settings, and how it prepares a split for the gradient loop."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from rad_jax.augment import Augmentation, Crop
from rad_jax.core import checks, pixels, sampling
from rad_jax.core.arrays import Number, PyTree, Values
from rad_jax.core.data import Data
from rad_jax.core.groups import GroupSizes
from rad_jax.core.interfaces import BatchSize, Demands, Model, Objective, Penalty, Report
from rad_jax.core.lazy_rows import LazyRows
from rad_jax.core.sampling import RowIndex
from rad_jax.core.settings import (
    WithSettings,
    flag,
    optional,
    pytree,
    real,
    refuse_unknown,
    setting,
    whole,
)
from rad_jax.core.wild_rows import parse_wild_rows
from rad_jax.models.network import Network, Scaling
from rad_jax.models.variables import Variables
from rad_jax.runtime import programs
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import on_cpu
from rad_jax.runtime.watch import Watch
from rad_jax.solvers.gradient import schedules, streaming, training
from rad_jax.solvers.gradient.batches import Plan, Prepared
from rad_jax.solvers.gradient.driver import Driver
from rad_jax.solvers.gradient.state import DeepRecipe
from rad_jax.solvers.gradient.streaming import Streamed

Optimizer: TypeAlias = optax.GradientTransformation | Callable[..., optax.GradientTransformation]
"""A finished optimizer, or a function from a rate to one."""

DEFAULT_STEPS = 400
DEFAULT_RATE = 3e-3
DEFAULT_AUGMENTATION = Crop(1, fill=None)
"""These three were chosen on held-out training rows of two image sets and eight tables."""
MAX_STEPS = 10_000_000
"""The history has a row for every step."""
COPIES_OF_A_SPLIT = 6
"""Drawing, checking and padding a split holds about this many copies of its training rows."""
BYTES_PER_KEPT_VALUE = 8
SCRATCH_BYTES = 16 << 20
"""A run needs a float and its gradient for each value that it keeps, and room for XLA's kernels."""


def _parse_optimizer(name: str, optimizer: object) -> object:
    if isinstance(optimizer, optax.MultiSteps):
        return optimizer.gradient_transformation()
    if isinstance(optimizer, optax.GradientTransformation) or callable(optimizer):
        return optimizer
    raise TypeError(f"{name} must be like optax.adam or optax.adam(1e-3), but is {optimizer!r}.")


def _parse_augment(name: str, function: object) -> object:
    if not callable(function):
        refuse_unknown(name, [function], ["auto", None])
    return function


@pytree
class Gradient(WithSettings):
    """Meets `interfaces.Solver`, by mini-batch descent. `rad.deep` describes the settings."""

    optimizer: Optimizer = setting(_parse_optimizer, static=True)
    learning_rate: Number | None = setting(optional(real(0, ends="()")))
    schedule: schedules.Schedule | None = setting(optional(schedules.parse), static=True)
    steps: int | None = setting(optional(whole(1, MAX_STEPS)), static=True)
    epochs: float | None = setting(optional(real(0, ends="()")), static=True)
    batch_size: BatchSize | str = setting(sampling.parse_batch_size, static=True)
    augment: Augmentation | str | None = setting(_parse_augment, static=True)
    average: bool = setting(flag, static=True)
    patience: int | Array | None = setting(optional(whole(1)))
    check_every: int | None = setting(optional(whole(1)), static=True)
    wild_rows: str | None = setting(parse_wild_rows, static=True)

    takes_steps = True

    def check(self) -> None:
        """Refuse settings that would have no effect."""
        if self.steps is not None and self.epochs is not None:
            raise ValueError("Give steps or epochs, not both. Set the other to None.")
        if self._is_built() and (self.learning_rate is not None or self.schedule is not None):
            raise ValueError(
                "An optimizer such as optax.adam(1e-3) has its own rate, so learning_rate and "
                "schedule would do nothing. Pass optimizer=optax.adam, or set them to None."
            )
        if self.check_every is not None and self.patience is None:
            raise ValueError("check_every paces early stopping, which is off. Set patience.")

    def check_parts(
        self, objective: Objective | None, model: Model, penalty: Penalty | None
    ) -> None:
        """Refuse a model that has no gradient to follow."""
        if objective is None or penalty is None or not isinstance(model, Network):
            raise ValueError("Gradient descent needs an objective, a network and a penalty.")

    def transformation(self, multiplier: Array) -> optax.GradientTransformationExtraArgs:
        """The optimizer at a step where the schedule has this value."""
        rate = DEFAULT_RATE if self.learning_rate is None else self.learning_rate
        built = self.optimizer if self._is_built() else self.optimizer(rate * multiplier)
        return optax.with_extra_args_support(built)

    def augmentation(self, model: Network, row_shape: tuple[int, ...]) -> Augmentation | None:
        """The augmentation of rows of this shape, or None."""
        if not isinstance(self.augment, str):
            return self.augment
        # A shift would mix up a sequence's variables, or a small image's few pixels.
        is_picture = pixels.is_image(row_shape) and min(row_shape[:2]) >= 16
        is_picture = is_picture and (len(row_shape) == 3 or row_shape[0] == row_shape[1])
        return DEFAULT_AUGMENTATION if is_picture and model.built_in(row_shape) else None

    def arrange(self, data: Data) -> Data:
        """The rows padded to a standard size, so that like tables share programs."""
        return data.bucketed()

    def prepare(
        self, recipe: DeepRecipe, data: Data, key: Array, validation: Data | None = None
    ) -> tuple[Scaling, Prepared | Streamed]:
        """The scaling of the network's inputs, and what `solve` needs."""
        if self.patience is None and validation is not None:
            raise ValueError("validation is for early stopping, which is off. Set patience.")
        recipe.model.refuse_channel_first(data.x.shape[1:])
        if self.patience is not None and validation is None:
            data, validation = (part.bucketed() for part in data.hold_out(key))
        # The user's schedule mustn't run from a trace that JAX made before an edit to it.
        with programs.traced_apart(recipe.stamp if callable(self.schedule) else None):
            rates = schedules.table(self.schedule or "cosine", self._length(data))
        size = self.drawn_size(recipe.objective, data)
        is_full_batch = self.batch_size == "all"
        data = data.without_wild_rows(self.wild_rows)
        if validation is not None:
            validation = self._validation_rows(recipe.objective, validation)
        scaling, index = recipe.model.scaling(data), _index(data, is_full_batch)

        def on_device(x: Values | None, plan: Plan) -> Prepared:
            # `head` and the columns' names are dropped, as they would only set programs apart.
            rows = Data(x, data.groups, weights=data.weights, extras=data.extras)
            parts = rows, index, _sizes(data), scaling, validation, rates, key, plan
            return jax.device_put(Prepared(*parts))

        if is_full_batch or not streaming.is_streamed(data):
            return scaling, on_device(streaming.loaded(data).x, Plan(size))
        plan = Plan(size, streaming.steps_per_block(data.x, int(np.sum(size))))
        # A head takes statistics of its sample. Without one, a network needs only a few rows.
        sample_bytes = streaming.SAMPLE_BYTES if recipe.model.head else streaming.BLOCK_BYTES
        sample = streaming.sample_of(data, sample_bytes)
        return scaling, Streamed(on_device(None, plan), data.x, sample)

    def solve(
        self, recipe: DeepRecipe, prepared: Prepared | Streamed, batch: Batch, watch: Watch
    ) -> tuple[Variables, Report]:
        """Train some runs side by side."""
        return Driver(recipe, prepared, batch, watch).run()

    def drawn_size(self, objective: Objective, data: Data) -> BatchSize:
        """The number of rows in a shuffled batch, or the count from each group."""
        if isinstance(self.batch_size, str):
            return _count(data)
        size = self.batch_size
        return size if isinstance(size, tuple) else objective.batch_counts(size)

    def demands(self, recipe: DeepRecipe, data: Data) -> Demands:
        """Streamed rows go to one device, a few blocks at a time."""
        if streaming.is_streamed(data):
            return Demands(streaming.SAMPLE_BYTES, one_device=True)
        return Demands(COPIES_OF_A_SPLIT * data.x.nbytes)

    def batch(self, recipe: DeepRecipe, data: Data, wanted: Batch, memory: int) -> Batch:
        """How many of the runs wanted to train side by side, within `memory` bytes."""
        if on_cpu():
            return Batch()  # Runs side by side on threads beat vmap, as each stays in cache.
        size = int(np.sum(self.drawn_size(recipe.objective, data)))
        rows = jax.ShapeDtypeStruct((size, *data.x.shape[1:]), checks.float_type())

        def kept_for_gradient(x: Array) -> PyTree:
            variables = recipe.model.fresh_variables(key := jax.random.key(0), x)

            def scores(params: PyTree) -> Array:
                return recipe.model.forward(None, variables._replace(params=params), x, key).scores

            # The weights, their average, and an optimizer's two moments; and the activations.
            return [variables] * 4, jax.vjp(scores, variables.params)[1]

        sizes = jax.tree.leaves(jax.eval_shape(kept_for_gradient, rows))
        run_bytes = BYTES_PER_KEPT_VALUE * sum(leaf.size for leaf in sizes) + SCRATCH_BYTES
        settings = max(1, min(wanted.settings, memory // run_bytes))
        if streaming.is_streamed(data):
            return Batch(1, settings)
        seed_bytes = settings * run_bytes + self.demands(recipe, data).split_bytes
        return Batch(max(1, min(wanted.seeds, memory // seed_bytes)), settings)

    def _is_built(self) -> bool:
        return isinstance(self.optimizer, optax.GradientTransformation)

    def _length(self, data: Data) -> int:
        size = _count(data) if self.batch_size == "all" else int(np.sum(self.batch_size))
        steps = self.steps or DEFAULT_STEPS
        if self.epochs is not None:
            steps = math.ceil(self.epochs * _count(data) / size)
        if steps > MAX_STEPS or (steps + training.STEPS_PER_DRAW) * size >= 2**31:
            raise ValueError(
                f"The fit has {steps:,} steps of {size:,} rows, but the limits are {MAX_STEPS:,} "
                f"steps and {2**31:,} rows in all. Continue from a shorter fit with `start`."
            )
        return steps

    def _validation_rows(self, objective: Objective, rows: Data) -> Data:
        """The rows in memory as floats: a sample, if they are too many."""
        if streaming.is_streamed(rows):
            widening = max(1, checks.float_type().itemsize // rows.x.dtype.itemsize)
            rows = streaming.sample_of(rows, streaming.SAMPLE_BYTES // widening)
        if isinstance(rows.x, LazyRows | np.ndarray):
            rows = replace(rows, x=np.asarray(rows.x, checks.float_type()))
        rows = rows.without_wild_rows(self.wild_rows)
        # Only an objective that is made of group means is sure to pass over padding.
        return rows if objective.linear_form else rows.without_padding()


def _count(data: Data) -> int:
    if (rows := data.count_rows()) is None:
        raise ValueError(
            "Under jit, rows that may be padding can't be counted. Give steps, and a batch_size "
            "other than 'all'."
        )
    return rows


def _index(data: Data, is_full_batch: bool) -> RowIndex:
    """The rows by group. Random batches draw a very heavy row more often, but a full one can't."""
    if is_full_batch and data.weights is not None:
        return RowIndex.of(data.groups)._replace(weights=jnp.asarray(data.weights))
    return RowIndex.of(data.groups, data.weights)


def _sizes(data: Data) -> GroupSizes:
    groups, weights = data.groups, data.weights
    if not checks.is_traced((groups, weights)):
        groups, weights = jax.device_get((groups, weights))
    return jax.tree.map(lambda size: size.astype(checks.float_type()), groups.sizes(weights))
