"""Penalties on a model's parameters."""

from typing import Any

import jax
import jax.numpy as jnp

from rad_jax import losses
from rad_jax.settings import optional, part, real, setting

DEFAULT_PER_FEATURE = 0.04


@part
class L2:
    """l2 ‖w‖². With `l2=None` it acts on the weights of standardised features."""

    l2: Any = setting(optional(real(0)))

    @property
    def standardizes(self) -> bool:
        """Whether the features' units are taken out first."""
        return self.l2 is None

    def strength(self, features: Any, loss: losses.Choice) -> Any:
        """`l2`, or by default 0.04 × the number of features that vary × the loss's slope at 0.

        Copying every column, or multiplying the loss by a constant, then leaves the scores as
        they were.
        """
        if self.l2 is not None:
            return self.l2
        step = 1 / 64
        left, right = loss(jnp.array([-step, step]))
        return DEFAULT_PER_FEATURE * jnp.maximum(features, 1) * abs(left - right) / (2 * step)


@part
class WeightDecay:
    """weight_decay ‖θ‖² / 2 over all of a network's parameters, as PyTorch's optimizers have it."""

    weight_decay: Any = setting(real(0))

    def value(self, params: Any) -> Any:
        """The penalty."""
        return self.weight_decay / 2 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params))
