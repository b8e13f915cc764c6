"""What the built-in tasks have in common."""

import jax
import numpy as np
from jax import Array

from rad_jax.checks import as_key
from rad_jax.data import Split

_key_data = jax.jit(jax.random.key_data)  # Five times as fast as the plain call.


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
