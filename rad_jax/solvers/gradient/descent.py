"""The solver of networks: its settings, and the driver of the gradient loop."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from rad_jax import augment
from rad_jax.core import checks, pixels, sampling
from rad_jax.core.data import Data
from rad_jax.core.settings import flag, optional, part, real, refuse_unknown, setting, whole
from rad_jax.core.wild_rows import parse_wild_rows
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import on_cpu
from rad_jax.solvers.gradient import schedules, training
from rad_jax.solvers.report import Report
from rad_jax.solvers.watch import Watch

DEFAULT_STEPS = 400
DEFAULT_RATE = 3e-3
DEFAULT_AUGMENTATION = augment.Crop(1, fill=None)
MAX_STEPS = 10_000_000


def _parse_optimizer(name: str, optimizer: Any) -> Any:
    if isinstance(optimizer, optax.MultiSteps):
        return optimizer.gradient_transformation()
    if isinstance(optimizer, optax.GradientTransformation) or callable(optimizer):
        return optimizer
    raise TypeError(f"{name} must be like optax.adam or optax.adam(1e-3), but is {optimizer!r}.")


def _parse_augment(name: str, function: Any) -> Any:
    if not callable(function):
        refuse_unknown(name, [function], ["auto", None])
    return function


@part
class Gradient:
    """Mini-batch descent with any Optax optimizer. `rad.deep` describes the settings."""

    optimizer: Any = setting(_parse_optimizer, static=True)
    learning_rate: Any = setting(optional(real(0, ends="()")))
    schedule: Any = setting(optional(schedules.parse), static=True)
    steps: int | None = setting(optional(whole(1, MAX_STEPS)), static=True)
    epochs: float | None = setting(optional(real(0, ends="()")), static=True)
    batch_size: sampling.BatchSize | str = setting(sampling.parse_batch_size, static=True)
    augment: Any = setting(_parse_augment, static=True)
    average: bool = setting(flag, static=True)
    patience: Any = setting(optional(whole(1)))
    check_every: int | None = setting(optional(whole(1)), static=True)
    wild_rows: str | None = setting(parse_wild_rows, static=True)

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

    def _is_built(self) -> bool:
        return isinstance(self.optimizer, optax.GradientTransformation)

    def transformation(self, multiplier: Any) -> optax.GradientTransformationExtraArgs:
        """The optimizer at a step where the schedule has this value."""
        rate = DEFAULT_RATE if self.learning_rate is None else self.learning_rate
        built = self.optimizer if self._is_built() else self.optimizer(rate * multiplier)
        return optax.with_extra_args_support(built)

    def augmentation(self, model: Any, row_shape: tuple[int, ...]) -> Any:
        """The augmentation of rows of this shape, or None."""
        if self.augment != "auto":
            return self.augment
        # A shift would mix up a sequence's variables, or a small image's few pixels.
        is_picture = pixels.is_image(row_shape) and min(row_shape[:2]) >= 16
        is_picture = is_picture and (len(row_shape) == 3 or row_shape[0] == row_shape[1])
        return DEFAULT_AUGMENTATION if is_picture and model.built_in(row_shape) else None

    def prepare(
        self, recipe: Any, data: Data, key: Array, validation: Data | None = None
    ) -> tuple[Any, training.Prepared]:
        """What the model needs of the training rows, and what `solve` needs."""
        if self.patience is None and validation is not None:
            raise ValueError("validation is for early stopping, which is off. Set patience.")
        recipe.model.refuse_channel_first(data.x.shape[1:])
        if self.patience is not None and validation is None:
            data, validation = (part.bucketed() for part in data.hold_out(key))
        size = self.rows_per_batch(data)
        rates = schedules.table(self.schedule or "cosine", self._length(data, size))
        counts = self.batch_size if isinstance(self.batch_size, tuple) else None
        drawn = training.Drawn(counts or recipe.objective.batch_layout(size))
        data = data.tamed(self.wild_rows)
        validation = None if validation is None else validation.tamed(self.wild_rows)
        scaling, index = recipe.model.scaling(data), _index(data.groups)
        return scaling, jax.device_put(
            training.Prepared(data.x, index, scaling, validation, rates, key, drawn)
        )

    def rows_per_batch(self, data: Data) -> int:
        """How many rows a batch from this data has."""
        return _count(data) if self.batch_size == "all" else int(np.sum(self.batch_size))

    def _length(self, data: Data, size: int) -> int:
        steps = self.steps or DEFAULT_STEPS
        if self.epochs is not None:
            steps = math.ceil(self.epochs * _count(data) / size)
        if steps > MAX_STEPS or (steps + training.ROUND) * size >= 2**31:
            raise ValueError(
                f"The fit has {steps:,} steps of {size:,} rows, but the limits are {MAX_STEPS:,} "
                f"steps and {2**31:,} rows in all. Continue from a shorter fit with `start`."
            )
        return steps

    def solve(
        self, recipe: Any, prepared: training.Prepared, batch: Batch, watch: Watch
    ) -> tuple[Any, Report]:
        """Fit a batch of runs."""
        total, validates = prepared.rates.shape[-1], prepared.validation is not None
        every = self.check_every or math.ceil(total / 20) if validates else total

        def call(function: Callable[..., Any], *args: Any) -> Any:
            return batch.lift(function)(recipe, prepared, *args)

        state = call(training.begin, None)
        if checks.is_traced((state, recipe)):

            def segment(number: Array, state: training.State) -> training.State:
                last = jax.lax.min((number + 1) * every, total)
                state = call(training.advance, state, number * every, last)
                return call(training.validate, state, last) if validates else state

            return call(
                training.finish, jax.lax.fori_loop(0, math.ceil(total / every), segment, state)
            )

        checkpoint, done = watch.checkpoint, 0
        if checkpoint:

            def first_risks(count: int) -> np.ndarray:
                return np.asarray(call(training.advance, fresh, 0, count).history)[:count, 0]

            fresh = state
            done, state = checkpoint.restore(fresh, first_risks)
        try:
            for first, last in watch.strides(done, total, every):
                moved = call(training.advance, state, first, last)
                over = ~np.isfinite(np.asarray(moved.history)[..., last - 1, 0])  # This also waits.
                if validates:
                    if last % every == 0 or last == total:
                        moved = call(training.validate, moved, last)
                    over = np.asarray(moved.best.stopped_at) > 0
                done, state = total if over.all() else last, moved
                if done == total:
                    break
                if checkpoint:
                    checkpoint.save(done, state, if_due=True)
        finally:  # Ctrl-C too.
            if checkpoint and done:
                checkpoint.save(done, state)
        return call(training.finish, state)

    def split_bytes(self, recipe: Any, data: Data) -> int:
        """The working memory for one split."""
        return 6 * data.x.nbytes

    def batch(self, recipe: Any, data: Data, wanted: Batch, memory: int) -> Batch:
        """The batch to use for these many seeds and settings, within `memory` bytes."""
        if on_cpu():
            return Batch()  # Runs side by side on threads beat vmap, as each stays in cache.
        shape = data.x.shape[1:]
        rows = jax.ShapeDtypeStruct((self.rows_per_batch(data), *shape), data.x.dtype)

        def kept_for_gradient(x: Array) -> Any:
            key = jax.random.key(0)
            variables = recipe.model.init(key, x)
            forward = recipe.model.forward
            pullback = jax.vjp(
                lambda w: forward(None, variables._replace(params=w), x, key)[0], variables.params
            )[1]
            return [variables] * 4, pullback

        sizes = jax.tree.leaves(jax.eval_shape(kept_for_gradient, rows))
        run_bytes = 8 * sum(leaf.size for leaf in sizes) + (16 << 20)
        settings = max(1, min(wanted.settings, memory // run_bytes))
        seed_bytes = settings * run_bytes + self.split_bytes(recipe, data)
        return Batch(max(1, min(wanted.seeds, memory // seed_bytes)), settings)


def _count(data: Data) -> int:
    if (rows := data.count_rows()) is None:
        raise ValueError(
            "Under jit, rows that may be padding can't be counted. Give steps, and a batch_size "
            "other than 'all'."
        )
    return rows


_index = jax.jit(sampling.RowIndex.of)
