"""Run the whole gradient loop: inside one traced program, or in strides from the host."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax import Array

from rad_jax.core import checks
from rad_jax.core.interfaces import Report
from rad_jax.models.variables import Variables
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.watch import Watch
from rad_jax.solvers.gradient import early_stopping, training
from rad_jax.solvers.gradient.batches import Prepared
from rad_jax.solvers.gradient.state import DeepRecipe, State
from rad_jax.solvers.gradient.streaming import Feeder, Streamed

T = TypeVar("T")

DEFAULT_CHECKS = 20
"""How many times early stopping checks a whole run, unless `check_every` is set."""


class Driver:
    """Fits one batch of runs on one prepared split."""

    def __init__(
        self, recipe: DeepRecipe, split: Prepared | Streamed, batch: Batch, watch: Watch
    ) -> None:
        if isinstance(split, Streamed) and checks.is_traced((recipe, split.prepared)):
            split = split.resident()
        prepared = split.prepared if isinstance(split, Streamed) else split
        if watch.data_parallel:
            inputs = recipe, prepared._replace(mesh=watch.data_parallel)
            recipe, prepared = jax.device_put(inputs, watch.data_parallel.replicated)
        self._recipe, self._batch, self._watch = recipe, batch, watch
        self._total, self._validates = prepared.rates.shape[-1], prepared.validation is not None
        self._every = self._total
        if self._validates:
            self._every = recipe.solver.check_every or math.ceil(self._total / DEFAULT_CHECKS)
        self._split, self._feeder, self._sample = split, None, None
        if isinstance(split, Streamed):
            self._feeder, self._sample = Feeder(prepared, split.features), split.sample
            prepared = next(self._feeder.spans(0, 1))[0]
        self._prepared = prepared

    def run(self) -> tuple[Variables, Report]:
        """The models and the reports."""
        state = self._call(training.begin, None, self._sample)
        is_traced = checks.is_traced((state, self._recipe))
        if is_traced and isinstance(self._split, Streamed):  # The user's code held a traced value.
            self._prepared = self._split.resident()
        result = self._call(training.finish, (self._traced if is_traced else self._strides)(state))
        mesh = self._watch.data_parallel
        return jax.device_put(result, mesh.devices[0]) if mesh else result

    def _call(self, function: Callable[..., T], *arguments: object) -> T:
        return self._batch.lift(function)(self._recipe, self._prepared, *arguments)

    def _traced(self, state: State) -> State:
        def segment(number: Array, state: State) -> State:
            last = jax.lax.min((number + 1) * self._every, self._total)
            state = self._call(training.advance, state, number * self._every, last)
            return self._call(early_stopping.validate, state, last) if self._validates else state

        return jax.lax.fori_loop(0, math.ceil(self._total / self._every), segment, state)

    def _strides(self, fresh: State) -> State:
        checkpoint, done, state = self._watch.checkpoint, 0, fresh
        if checkpoint:
            done, state = checkpoint.restore(
                fresh, _risks, lambda count: _risks(self._advance(fresh, 0, count))[:count]
            )
        try:
            for first, last in self._watch.strides(done, self._total, self._every):
                moved = self._advance(state, first, last)
                is_over = ~np.isfinite(_risks(moved)[..., last - 1])  # This also waits.
                if self._validates and (last % self._every == 0 or last == self._total):
                    moved = self._call(early_stopping.validate, moved, last)
                if moved.best is not None:
                    is_over = np.asarray(moved.best.stopped_at) > 0
                done, state = self._total if is_over.all() else last, moved
                if done == self._total:
                    break
                if checkpoint:
                    checkpoint.save(done, state, if_due=True)
        finally:  # Ctrl-C too.
            if checkpoint and done:
                checkpoint.save(done, state)
        return state

    def _advance(self, state: State, first: int, last: int) -> State:
        for prepared, start, end in self._spans(first, last):
            if start > first:  # The host mustn't run ahead, and pile up blocks.
                state.history.table.block_until_ready()
            state = self._batch.lift(training.advance)(self._recipe, prepared, state, start, end)
        return state

    def _spans(self, first: int, last: int) -> Iterator[tuple[Prepared, int, int]]:
        whole = (self._prepared, first, last)
        return self._feeder.spans(first, last) if self._feeder else iter([whole])


def _risks(state: State) -> np.ndarray:
    """Each step's risk, which is the first of its terms."""
    return np.asarray(state.history.table)[..., 0]
