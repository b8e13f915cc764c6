"""Feed the gradient loop from rows that stay on the host or in a file.

The host works out which rows the coming steps will draw, and another thread reads them in blocks
while the device trains. The batches are the very ones that the same rows in memory would give.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks
from rad_jax.core.data import Data
from rad_jax.core.lazy_rows import LazyRows, numbers_of, prefetched
from rad_jax.runtime import programs
from rad_jax.runtime.devices import float64, on_cpu
from rad_jax.solvers.gradient.batches import Plan, Prepared
from rad_jax.solvers.gradient.training import CALIBRATION_BATCHES

BLOCK_BYTES = 1 << 23
"""A block should be large beside the cost of a call, and small beside memory."""
MOST_STEPS_PER_BLOCK = 256
"""With small batches, this keeps a short fit from reading far more than it uses."""
SAMPLE_BYTES = 1 << 27
"""Validation, and an objective's head, see a sample of at most about this much of streamed rows."""
MOST_COPIED_ON_CPU = 1 << 28
MOST_COPIED_ON_ACCELERATOR = 1 << 32
"""Rows that are in memory are copied to the device if they have at most this many bytes."""


class Streamed(NamedTuple):
    """A split whose features are streamed.

    Attributes:
        prepared: All but the features.
        features: Where they are read from.
        sample: Some rows in memory, for the network and its head to start from.
    """

    prepared: Prepared
    features: LazyRows
    sample: Data

    def resident(self) -> Prepared:
        """The same split with all its features loaded, for a traced fit, which can't be fed."""
        rows = loaded(replace(self.prepared.rows, x=self.features))
        return self.prepared._replace(rows=rows, plan=Plan(self.prepared.plan.size))


def is_streamed(data: Data) -> bool:
    """Whether the rows are to be read a block at a time, as they are stored or very many."""
    if not isinstance(data.x, LazyRows):
        return False
    most = MOST_COPIED_ON_CPU if on_cpu() else MOST_COPIED_ON_ACCELERATOR
    return not data.x.is_in_memory or data.x.nbytes > most


def steps_per_block(features: LazyRows, batch_rows: int) -> int:
    """How many steps' batches to read together. The first block also calibrates batch norm."""
    batch_bytes = batch_rows * features.nbytes // len(features)
    return int(np.clip(BLOCK_BYTES // batch_bytes, CALIBRATION_BATCHES, MOST_STEPS_PER_BLOCK))


def loaded(data: Data) -> Data:
    """`data` with its features in memory. Bytes stay bytes."""
    if not isinstance(data.x, LazyRows):
        return data
    return replace(data, x=data.x.read().astype(_sent_type(data.x), copy=False))


def sample_of(data: Data, most_bytes: int) -> Data:
    """Evenly spaced rows of each group, in memory. A small group is kept whole."""
    stride = math.ceil(data.x.nbytes / most_bytes)
    few = len(data.x) // stride // 4
    groups = (numbers_of(np.asarray(mask)) for mask in data.groups)
    chosen = [rows if len(rows) <= few else rows[::stride].copy() for rows in groups]
    return loaded(data.take(np.sort(np.concatenate(chosen))))


def _sent_type(features: LazyRows) -> np.dtype:
    """The type in which rows go to the device: their own, unless that is as wide as a float."""
    return features.dtype if features.dtype.itemsize < 4 else checks.float_type()


class Feeder:
    """Gives a fit the `Prepared` for any of its steps, with their block of batches as its rows."""

    def __init__(self, prepared: Prepared, features: LazyRows) -> None:
        self._prepared, self._features = prepared, features
        self._steps = prepared.plan.steps_per_block or 1
        self._coming: Iterator[tuple[int, Prepared]] = iter(())
        self._latest: tuple[int, Prepared] | None = None

    def spans(self, first: int, last: int) -> Iterator[tuple[Prepared, int, int]]:
        """The steps from `first` up to `last`, cut where blocks end, each part with its block."""
        for number in range(first // self._steps, -(-last // self._steps)):
            if self._latest is None or number not in (self._latest[0], self._latest[0] + 1):
                self._coming = self._blocks_from(number)
            if self._latest is None or number != self._latest[0]:
                self._latest = next(self._coming)
            start = number * self._steps
            yield self._latest[1], max(first, start), min(last, start + self._steps)

    def _blocks_from(self, first: int) -> Iterator[tuple[int, Prepared]]:
        prepared, features, dtype = self._prepared, self._features, _sent_type(self._features)
        sharding, is_wide = prepared.rates.sharding, checks.float_type() == np.float64

        def read(drawn: tuple[int, Array]) -> tuple[int, Prepared]:
            number, rows = drawn
            x = features.read(np.asarray(rows)).astype(dtype, copy=False)
            with float64(is_wide):  # Each thread has its own setting.
                block = replace(prepared.rows, x=jax.device_put(x, sharding))
            return number, prepared._replace(rows=block)

        starts = range(first * self._steps, len(prepared.rates), self._steps)
        rows = (_rows_of_block(prepared, start) for start in starts)
        return prefetched(read, zip(itertools.count(first), rows))


@programs.jit
def _rows_of_block(prepared: Prepared, first_step: int) -> Array:
    return prepared.draw(first_step + jnp.arange(prepared.plan.steps_per_block)).rows.ravel()
