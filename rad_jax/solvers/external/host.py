"""What all methods that run as plain Python on the host have in common."""

from typing import Self

import jax
import numpy as np
from jax import Array

from rad_jax.core import checks
from rad_jax.core.data import Data
from rad_jax.core.interfaces import Model, Objective, Penalty, Report
from rad_jax.core.settings import WithSettings
from rad_jax.core.status import Status
from rad_jax.runtime.batching import Batch

WORKING_COPIES = 16
"""A guess at how many copies of its training rows another library's method holds."""


class HostModel(WithSettings):
    """The part of `interfaces.Model` that is the same for every such method."""

    columns = None
    is_on_host = True

    @property
    def label(self) -> str:
        """Nothing, as its settings name it."""
        return ""

    def paired_with(self, objective: Objective) -> Self:
        """Refuse any objective, as the method has its own."""
        raise ValueError(f"This method does its own fitting, so it can't use {objective.name}.")

    def shapes(self, x: jax.ShapeDtypeStruct) -> tuple[None, None]:
        """No objective sees its parameters."""
        return None, None


class HostSolver(WithSettings):
    """The part of `interfaces.Solver` that is the same for every such method."""

    takes_steps = False

    def check_parts(
        self, objective: Objective | None, model: Model, penalty: Penalty | None
    ) -> None:
        """Refuse a model that doesn't fit itself, and a penalty that it would never see."""
        if not model.is_on_host or penalty is not None:
            raise ValueError("This solver needs a method that fits itself, and no penalty.")

    def prepare(
        self, recipe: object, data: Data, key: Array, validation: Data | None = None
    ) -> tuple[None, tuple[Data, Array]]:
        """The data and the key, as they are."""
        if validation is not None or checks.is_traced((recipe, data, key)):
            raise ValueError(
                "A baseline or a method takes no validation rows, and can't run under jit or vmap."
            )
        return None, (data, key)

    def batch(self, recipe: object, data: Data, wanted: Batch, memory: int) -> Batch:
        """One run at a time."""
        return Batch()


def report_of(status: Status) -> Report:
    """The report of a method that tells nothing of its own fitting."""
    objective, steps = np.array(np.nan, checks.float_type()), np.array(0, np.int32)
    return Report._make([objective, steps, np.array(status, np.int32), {}, {}])
