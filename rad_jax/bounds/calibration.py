"""From excess risk to excess misclassification, by Bartlett, Jordan and McAuliffe's ψ."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses


def psi(loss: Any, x: Any) -> Array:
    """The loss's calibration transform, for x in [0, 1]."""
    return losses.facts(loss, "psi")[0](jnp.asarray(x, float))


def psi_inverse(loss: Any, y: Any) -> Array:
    """The x in [0, 1] at which ψ(x) = y, or 1 if y is above ψ(1).

    >>> float(psi_inverse("modified_huber", 0.25))
    0.5
    """
    y = jnp.asarray(y, float)

    def halve(step: Array, high: Array) -> Array:
        middle = high - 0.5 ** (step + 1)
        return jnp.where((psi(loss, middle) >= y) & (middle > 0), middle, high)

    found = jax.lax.fori_loop(0, 52, halve, jnp.ones_like(y))
    return jnp.where(y > 0, found, y * 0)


def misclassification_bound(loss: Any, excess_risk: Any) -> Array:
    """(42): I - I* <= ψ⁻¹(R - R*), where the stars mark the best of all functions."""
    return psi_inverse(loss, excess_risk)
