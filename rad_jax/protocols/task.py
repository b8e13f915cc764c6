"""What the built-in tasks have in common."""

from typing import Any

import jax
import numpy as np
from jax import Array

from rad_jax.core.checks import Columns, as_key
from rad_jax.core.data import Split

_key_data = jax.jit(jax.random.key_data)  # Five times as fast as the plain call.
_key = jax.jit(jax.random.key)


class Task:
    """A function from a key to a split. Its splits are already checked, and all have one shape."""

    def __call__(self, key: Array) -> Split:
        """The split for this key.

        Rows are drawn on the host, where shuffling is far faster than in XLA, so the key must be
        concrete: call a task outside jit.
        """
        words = np.asarray(_key_data(as_key(key)))
        return self.draw(np.random.default_rng(words), int(words[-1]))

    def draw(self, rng: np.random.Generator, seed: int) -> Split:
        """The split for a generator, which was made from `jax.random.key(seed)`."""
        raise NotImplementedError


def key_of(seed: int) -> Array:
    """`jax.random.key(seed)`, sooner."""
    return _key(np.uint32(seed))


def draw(task: Any, key: Array, order: Columns = None) -> tuple[Split, Columns]:
    """Any task's split, checked and ready for a solver, and its columns' names."""
    split = task(key)
    if isinstance(task, Task):
        return split, None
    if not isinstance(split, tuple) or len(split) != 3:
        raise TypeError("A task must return rad.Split(train=rad.Data, x_test, is_anomaly).")
    split = Split(*split).checked(order)
    return split._replace(train=split.train.bucketed()), split.train.columns
