"""Penalties on a model's parameters."""

import enum
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses
from rad_jax.bounds import nonnegativity
from rad_jax.core.settings import part, real, refuse_unknown, setting

DEFAULT_PER_FEATURE = 0.04
DEFAULT_PER_KERNEL_VARIANCE = 0.015


@jax.tree_util.register_static
class Rule(enum.StrEnum):
    """A weight that is worked out from the data."""

    NONNEGATIVE = "nonnegative"

    def __repr__(self) -> str:
        return repr(self.value)


def _parse_weight(name: str, weight: Any) -> Any:
    if isinstance(weight, str):
        refuse_unknown(f"rule for {name}", [weight], Rule)
        return Rule(weight)
    return None if weight is None else real(0)(name, weight)


class Geometry(NamedTuple):
    """What the rules need to know of the training features."""

    spread: Array
    """Their total variance, in the units that the penalty sees."""
    radii: Array
    """(2,): the largest ‖φ‖₂ and ‖φ‖∞ of a checked anomaly, with a penalised intercept's 1."""
    mean_gap: Array
    """For each, the distance between the anomalies' mean and the pool's."""
    pair_gap: Array
    """For each, the root mean square distance between an anomaly and a row of the pool."""


@part
class ElasticNet:
    """l2 ‖w‖² + l1 ‖w‖₁. `rad.shallow` describes the settings."""

    l2: Any = setting(_parse_weight)
    l1: Any = setting(_parse_weight)

    @property
    def is_default(self) -> bool:
        """Whether both weights were left unset."""
        return self.l2 is None and self.l1 is None

    def paired_with(self, objective: Any) -> Self:
        """Refuse a rule that can guarantee nothing for this risk."""
        if objective.risk != "unbiased" and Rule in (type(self.l2), type(self.l1)):
            raise ValueError("A 'nonnegative' penalty is for risk='unbiased'. Give a number.")
        return self

    def standardizes(self, model: Any) -> bool:
        """Whether the penalty acts on the weights of standardised features."""
        return self.is_default and model.features is None

    def weights(self, geometry: Geometry, objective: Any, model: Any) -> tuple[Any, Any]:
        """l2 and l1 as numbers, for a settled objective."""
        if self.is_default:
            # Copying every column, or multiplying the loss by a constant, leaves the scores alone.
            step = 1 / 64
            left, right = objective.loss(jnp.array([-step, step]))
            rate = DEFAULT_PER_FEATURE if model.features is None else DEFAULT_PER_KERNEL_VARIANCE
            return rate * jnp.maximum(geometry.spread, 1e-3) * abs(left - right) / (2 * step), 0.0

        def thresholds(loss: losses.Loss) -> Array:
            given = loss, objective.a, objective.anomaly_prior
            gap = geometry.mean_gap if loss.linear_odd else geometry.pair_gap
            free = jnp.stack(
                [
                    nonnegativity.free_intercept_l2_threshold(*given, jnp.sqrt(gap @ gap)),
                    nonnegativity.free_intercept_l1_threshold(*given, gap.max()),
                ]
            )
            theorem = jnp.stack(
                [
                    nonnegativity.l2_threshold(*given, geometry.radii[0]),
                    nonnegativity.l1_threshold(*given, geometry.radii[1]),
                ]
            )
            # Theorem 1 needs a < 1. What suffices for a free intercept suffices for any.
            return free if model.intercept == "free" else jnp.where(objective.a < 1, theorem, free)

        def number(index: int, weight: Any) -> Any:
            if isinstance(weight, Rule):
                return objective.loss.switch(thresholds)[index]
            return 0.0 if weight is None else weight

        return number(0, self.l2), number(1, self.l1)


@part
class WeightDecay:
    """weight_decay ‖θ‖² / 2 over all of a network's parameters, as PyTorch's optimizers have it."""

    weight_decay: Any = setting(real(0))

    def value(self, params: Any) -> Any:
        """The penalty."""
        return self.weight_decay / 2 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params))
