"""A user's function from training data to a scorer, as a recipe's model and solver."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import field, replace
from typing import Self, TypeAlias

import jax
import numpy as np
from jax import Array

from rad_jax.core import checks, settings
from rad_jax.core.arrays import ArrayInput, Values
from rad_jax.core.data import Data
from rad_jax.core.interfaces import Demands, Parts, Report, Settings
from rad_jax.core.settings import STATIC, Fixed, pytree
from rad_jax.core.status import Status
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.watch import Watch
from rad_jax.solvers.external.host import WORKING_COPIES, HostModel, HostSolver, report_of

Scorer = Callable[[np.ndarray], ArrayInput]
MethodRecipe: TypeAlias = Parts["Method", None, "MethodCall"]


@pytree
class Method(HostModel):
    """Meets `interfaces.Model`. What it fits is the scorer that the function returns.

    Attributes:
        function: `(train, key, **settings) -> scorer`.
        values: Its keyword arguments, none of which is traced.
    """

    function: Callable[..., Scorer] = field(metadata=STATIC)
    values: Mapping[str, Fixed]

    @classmethod
    def of(cls, function: Callable[..., Scorer]) -> Self:
        """The function, with its own defaults."""
        defaults = settings.keyword_defaults(function, "train", "key")
        return cls(function, {name: Fixed(value) for name, value in defaults.items()})

    @property
    def label(self) -> str:
        """The function's name."""
        return settings.name_of(self.function)

    @property
    def settings(self) -> Settings:
        """The function's keyword arguments."""
        return {name: fixed.value for name, fixed in self.values.items()}

    def accepted_names(self, changes: Mapping[str, object]) -> Collection[str]:
        """The names of the function's keyword arguments."""
        return self.values.keys()

    def with_settings(self, changes: Mapping[str, object]) -> Self:
        """A copy with those of `changes` that are the function's, as they are."""
        own = {name: Fixed(value) for name, value in changes.items() if name in self.values}
        return replace(self, values={**self.values, **own})

    def apply(self, features: None, scorer: Scorer, x: Values) -> np.ndarray:
        """The scorer's scores of a copy of the rows."""
        name = f"The scores from {self.label}"
        scores = np.asarray(checks.as_vector(name, scorer(np.array(x))), float)
        if len(scores) != len(x):
            raise ValueError(f"{name} must be one a row, but are {len(scores)} for {len(x)} rows.")
        return scores


@pytree
class MethodCall(HostSolver):
    """Meets `interfaces.Solver`, by calling the function. See `rad.method`."""

    is_thread_safe: bool = field(metadata=STATIC)

    def arrange(self, data: Data) -> Data:
        """The rows in the user's own order."""
        return data

    def solve(
        self, recipe: MethodRecipe, prepared: tuple[Data, Array], batch: Batch, watch: Watch
    ) -> tuple[Scorer, Report]:
        """Call the function on a copy of the data, which other settings share."""
        (data, key), method = prepared, recipe.model
        name = method.label
        settings.refuse_unset(name, method.settings)
        train = jax.tree.map(np.array, data).without_padding()
        if not callable(scorer := method.function(train, key, **method.settings)):
            raise TypeError(
                f"{name} must return a function from rows to one score a row, but gave {scorer!r}."
            )
        return scorer, report_of(Status.FINISHED)

    def demands(self, recipe: MethodRecipe, data: Data) -> Demands:
        """Runs take turns unless they may overlap, as a library's global seed would be shared."""
        return Demands(
            WORKING_COPIES * data.x.nbytes, one_device=True, one_thread=not self.is_thread_safe
        )
