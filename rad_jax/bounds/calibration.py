"""From excess risk to excess misclassification, by Bartlett, Jordan and McAuliffe's ψ."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rad_jax import losses
from rad_jax.losses import LossLike


def psi(loss: LossLike, x: ArrayLike) -> Array:
    """The loss's calibration transform, for x in [0, 1].

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        x: An excess misclassification rate, or an array of them.

    Returns:
        ψ(x): the least excess risk that goes with it.

    >>> float(psi("square", 0.5))
    0.125
    """
    return losses.facts(loss, "psi")[0](jnp.asarray(x, float))


def psi_inverse(loss: LossLike, y: ArrayLike) -> Array:
    """The x in [0, 1] at which ψ(x) = y, or 1 if y is above ψ(1).

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        y: An excess risk, or an array of them.

    Returns:
        That x, found by bisection.

    >>> float(psi_inverse("modified_huber", 0.25))
    0.5
    """
    y = jnp.asarray(y, float)

    def halve(step: Array, high: Array) -> Array:
        middle = high - 0.5 ** (step + 1)
        return jnp.where((psi(loss, middle) >= y) & (middle > 0), middle, high)

    found = jax.lax.fori_loop(0, 52, halve, jnp.ones_like(y))
    return jnp.where(y > 0, found, y * 0)


def misclassification_bound(loss: LossLike, excess_risk: ArrayLike) -> Array:
    """(42): I - I* <= ψ⁻¹(R - R*), where the stars mark the best of all functions.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        excess_risk: R - R*.

    Returns:
        The bound on I - I*, at most 1.

    >>> float(misclassification_bound("hinge", 0.25))
    0.25
    """
    return psi_inverse(loss, excess_risk)
