"""Penalties on a model's parameters, and the rules that work out their weights from the data."""

import enum
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses
from rad_jax.bounds import nonnegativity
from rad_jax.core.arrays import Number, PyTree
from rad_jax.core.groups import Groups
from rad_jax.core.interfaces import Objective
from rad_jax.core.settings import WithSettings, pytree, real, refuse_unknown, setting
from rad_jax.models.linear import Linear

DEFAULT_PER_FEATURE = 0.04
DEFAULT_PER_KERNEL_VARIANCE = 0.015
"""The default l2 is one of these, times the features' spread and the loss's slope at zero. Both
were chosen on ADBench's sets."""


@jax.tree_util.register_static
class Rule(enum.StrEnum):
    """A weight that is worked out from the data."""

    NONNEGATIVE = "nonnegative"

    def __repr__(self) -> str:
        return repr(self.value)


def _parse_weight(name: str, weight: object) -> object:
    if isinstance(weight, str):
        refuse_unknown(f"rule for {name}", [weight], Rule)
        return Rule(weight)
    return None if weight is None else real(0)(name, weight)


class Geometry(NamedTuple):
    """What the rules need to know of the training features φ.

    Attributes:
        spread: Their total variance, in the units that the penalty sees.
        radii: The largest ‖φ‖₂ and ‖φ‖∞ of a checked anomaly, with a penalised intercept's 1.
        mean_gap: For each feature, the distance between the anomalies' mean and the pool's.
        pair_gap: For each, the root mean square distance between an anomaly and a row of the pool.
    """

    spread: Array
    radii: Array
    mean_gap: Array
    pair_gap: Array

    @classmethod
    def of(cls, spread: Array, radii: Array, moments: Groups) -> "Geometry":
        """From each group's mean outer product of (φ, 1)."""
        anomaly, pool = moments.anomaly[-1, :-1], moments.unlabeled[-1, :-1]
        squares = jnp.diagonal(moments.anomaly + moments.unlabeled)[:-1]
        pair_gap = jnp.sqrt(jnp.maximum(squares - 2 * anomaly * pool, 0))
        return cls(spread, radii, abs(anomaly - pool), pair_gap)

    @staticmethod
    def radii_of(phi: Array, groups: Groups, intercept: float) -> Array:
        """`radii`, where `intercept` is 1 if that is penalised, and otherwise 0."""
        sizes = jnp.where(groups.anomaly[:, None], abs(phi), 0)
        return jnp.stack(
            [jnp.sqrt((sizes**2).sum(1).max() + intercept), sizes.max(initial=intercept)]
        )


@pytree
class ElasticNet(WithSettings):
    """Meets `interfaces.Penalty`, with l2 ‖w‖² + l1 ‖w‖₁. `rad.shallow` describes the settings."""

    l2: Number | Rule | None = setting(_parse_weight)
    l1: Number | Rule | None = setting(_parse_weight)

    @property
    def is_default(self) -> bool:
        """Whether both weights were left unset."""
        return self.l2 is None and self.l1 is None

    def paired_with(self, objective: Objective) -> Self:
        """Refuse a rule that can guarantee nothing for this risk."""
        form = objective.linear_form
        is_r2 = form is not None and form.has_theory and not form.is_clipped
        if not is_r2 and Rule in (type(self.l2), type(self.l1)):
            raise ValueError("A 'nonnegative' penalty is for risk='unbiased'. Give a number.")
        return self

    def value(self, params: PyTree) -> Number:
        """The penalty on all of these parameters, if its weights are numbers."""
        if self.is_default or isinstance(self.l2, Rule) or isinstance(self.l1, Rule):
            raise ValueError(
                "Only the exact solver works out l2 or l1 from the data. Give numbers."
            )
        l2, l1 = 0 if self.l2 is None else self.l2, 0 if self.l1 is None else self.l1
        return sum(jnp.sum(l2 * leaf**2 + l1 * abs(leaf)) for leaf in jax.tree.leaves(params))

    def standardizes(self, model: Linear) -> bool:
        """Whether the penalty acts on the weights of standardised features."""
        return self.is_default and model.features is None

    def weights(
        self, geometry: Geometry, objective: Objective, model: Linear
    ) -> tuple[Number, Number]:
        """l2 and l1 as numbers, for a settled objective."""
        given = objective.arguments
        if self.is_default:
            # Copying every column, or multiplying the loss by a constant, leaves the scores alone.
            step = 1 / 64
            left, right = (given.get("loss") or losses.logistic)(jnp.array([-step, step]))
            rate = DEFAULT_PER_FEATURE if model.features is None else DEFAULT_PER_KERNEL_VARIANCE
            return rate * jnp.maximum(geometry.spread, 1e-3) * abs(left - right) / (2 * step), 0.0

        def thresholds(loss: losses.Loss) -> Array:
            """The l2 and the l1 that each keep R2's objective non-negative."""
            risk, (l2_radius, l1_radius) = (
                (loss, given["a"], given["anomaly_prior"]),
                geometry.radii,
            )
            gap = geometry.mean_gap if loss.linear_odd else geometry.pair_gap
            free = jnp.stack(
                [
                    nonnegativity.free_intercept_l2_threshold(*risk, jnp.sqrt(gap @ gap)),
                    nonnegativity.free_intercept_l1_threshold(*risk, gap.max()),
                ]
            )
            theorem = jnp.stack(
                [
                    nonnegativity.l2_threshold(*risk, l2_radius),
                    nonnegativity.l1_threshold(*risk, l1_radius),
                ]
            )
            # Theorem 1 needs a < 1. What suffices for a free intercept suffices for any.
            return free if model.intercept == "free" else jnp.where(given["a"] < 1, theorem, free)

        def number(index: int, weight: Number | Rule | None) -> Number:
            if isinstance(weight, Rule):
                return given["loss"].switch(thresholds)[index]
            return 0.0 if weight is None else weight

        return number(0, self.l2), number(1, self.l1)


@pytree
class WeightDecay(WithSettings):
    """Meets `interfaces.Penalty`, with weight_decay ‖θ‖² / 2, as PyTorch's optimizers have it."""

    weight_decay: Number = setting(real(0))

    def paired_with(self, objective: Objective) -> Self:
        """It suits any objective."""
        return self

    def value(self, params: PyTree) -> Number:
        """The penalty on all of these parameters."""
        return self.weight_decay / 2 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params))
