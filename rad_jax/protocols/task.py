"""Tasks: the base of the built-in protocols, and a user's function with its keyword arguments."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import jax
import numpy as np
from jax import Array

from rad_jax.core import row_values, settings
from rad_jax.core.arrays import ArrayInput, Values
from rad_jax.core.checks import as_key
from rad_jax.core.data import Data
from rad_jax.core.interfaces import Settings, Task
from rad_jax.core.settings import WithSettings
from rad_jax.core.splits import Split

_key_data = jax.jit(jax.random.key_data)  # Five times as fast as the plain call.
_key = jax.jit(jax.random.key)


@dataclass(frozen=True, eq=False)
class SplitProtocol(WithSettings):
    """Meets `interfaces.Task`. A subclass holds a data set, and says how to `draw` a split of it.

    Attributes:
        weights, extras: What the rows that can be trained on carry. See `with_rows`.
    """

    weights: Values | None = field(default=None, repr=False, kw_only=True)
    extras: Mapping[str, Values] = field(default_factory=dict, repr=False, kw_only=True)

    is_uniform = True

    def __call__(self, key: Array) -> Split:
        """The split for this key.

        Rows are drawn on the host, where shuffling is far faster than in XLA, so the key must be
        concrete: call a task outside jit.
        """
        words = np.asarray(_key_data(as_key(key)))
        return self.draw(np.random.default_rng(words), int(words[-1]))

    def with_rows(self, *, weights: ArrayInput | None = None, **extras: ArrayInput) -> Self:
        """A copy whose training rows carry weights or extras, as with `Data.with_rows`.

        Args:
            weights: One for each row of the table, or each training image. They act on fits alone,
                not on how rows are split, standardised or tested.
            extras: Arrays of numbers with as many rows, by any name.

        Returns:
            The task.

        >>> import rad_jax as rad
        >>> x = np.arange(200.0)[:, None]
        >>> task = rad.protocols.tabular(x, x[:, 0] >= 180).with_rows(number=np.arange(200))
        >>> task(jax.random.key(0)).train.extras["number"].shape
        (140,)
        """
        length = self.count_rows()
        return replace(
            self,
            weights=self.weights if weights is None else row_values.as_weights(weights, length),
            extras={**self.extras, **row_values.as_extras(extras, length)},
        )

    def count_rows(self) -> int:
        """How many rows its training data is drawn from."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, seed: int) -> Split:
        """The split for a generator, which was made from `jax.random.key(seed)`."""
        raise NotImplementedError

    def carrying(self, train: Data, rows: np.ndarray) -> Data:
        """Training data that was made of these rows, with their weights and extras."""
        if self.weights is None and not self.extras:
            return train
        weights, extras = jax.tree.map(lambda v: np.asarray(v)[rows], (self.weights, self.extras))
        return replace(train, weights=weights, extras=extras).with_checked_groups(train.x, None)


@dataclass(frozen=True, eq=False)
class FunctionTask:
    """Meets `interfaces.Task`, for a function of a key whose keyword arguments are its settings."""

    function: Callable[..., Split]
    settings: Settings

    is_uniform = False

    def __call__(self, key: Array) -> Split:
        """The function's split, still unchecked."""
        split = self.function(key, **self.settings)
        if not isinstance(split, tuple) or len(split) != 3 or not isinstance(split[0], Data):
            raise TypeError("A task must return rad.Split(train=rad.Data, x_test, is_anomaly).")
        return Split(*split)

    def accepted_names(self, changes: Mapping[str, object]) -> Collection[str]:
        """The names of the function's keyword arguments."""
        return self.settings.keys()

    def with_settings(self, changes: Mapping[str, object]) -> Self:
        """A copy with those of `changes` that are the function's, as they are."""
        own = {name: value for name, value in changes.items() if name in self.settings}
        return replace(self, settings=self.settings | own) if own else self

    def check(self) -> None:
        """Refuse to run while an argument has no value."""
        settings.refuse_unset(f"The task {settings.name_of(self.function)}", self.settings)


def as_task(given: object) -> Task:
    """A built-in protocol as it is, and a user's function with its own defaults."""
    if isinstance(given, SplitProtocol):
        return given
    if not callable(given):
        raise TypeError(
            "A task must be one of rad.protocols, such as tabular(x, is_anomaly), or a function "
            f"from a key to a rad.Split, but is of type {type(given).__name__}."
        )
    return FunctionTask(given, settings.keyword_defaults(given, "key"))


def key_of(seed: int) -> Array:
    """`jax.random.key(seed)`, sooner."""
    return _key(np.uint32(seed))
