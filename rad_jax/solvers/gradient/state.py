"""What the gradient loop carries from step to step. A checkpoint holds its arrays in order."""

from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import jax.numpy as jnp
import optax
from jax import Array

from rad_jax.core import checks
from rad_jax.core.arrays import PyTree
from rad_jax.core.interfaces import Parts, Penalty, Terms
from rad_jax.core.settings import STATIC, pytree
from rad_jax.models.network import Network
from rad_jax.models.variables import Variables

if TYPE_CHECKING:
    from rad_jax.solvers.gradient.descent import Gradient

DeepRecipe: TypeAlias = Parts[Network, Penalty, "Gradient"]


@pytree
class History:
    """The objective's terms at every step.

    Attributes:
        table: Shape (steps, terms), with NaN for the steps that haven't been taken.
        names: The terms' names. The first is "risk".
    """

    table: Array
    names: tuple[str, ...] = field(metadata=STATIC)

    @classmethod
    def blank(cls, names: tuple[str, ...], steps: int) -> "History":
        """The history before any step."""
        return cls(jnp.full((steps, len(names)), jnp.nan, checks.float_type()), names)

    def with_row(self, step: Array, terms: Terms) -> "History":
        """This history with one step's terms entered."""
        row = jnp.stack([terms[name] for name in self.names])
        return History(self.table.at[step].set(row), self.names)

    def by_name(self) -> dict[str, Array]:
        """Each term's column."""
        return dict(zip(self.names, self.table.T, strict=True))


class Best(NamedTuple):
    """Early stopping's memory.

    Attributes:
        variables: The best model so far.
        auroc, risk: Its results on the validation rows.
        step: How many steps it had taken.
        stale: The number of checks since then.
        curve: The validation AUROC at each step, with NaN between checks.
        stopped_at: The step at which patience ran out, or 0 while the run goes on.
    """

    variables: Variables
    auroc: Array
    risk: Array
    step: Array
    stale: Array
    curve: Array
    stopped_at: Array

    @classmethod
    def blank(cls, variables: Variables, steps: int) -> "Best":
        """The memory before any check, which any finite model beats."""
        worst, zero = jnp.array(-jnp.inf, checks.float_type()), jnp.int32(0)
        return cls(
            variables, worst, -worst, zero, zero, jnp.full(steps, jnp.nan, worst.dtype), zero
        )


class State(NamedTuple):
    """A run between two steps.

    Attributes:
        variables: The network's.
        optimizer: The optimizer's state.
        average: The running mean of the trained parameters, if the recipe asks for one.
        history: The terms of the steps so far.
        best: Early stopping's memory, if that is on.
    """

    variables: Variables
    optimizer: optax.OptState
    average: PyTree
    history: History
    best: Best | None
