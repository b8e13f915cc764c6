"""One split as a linear solver wants it, computed once for all the settings.

R2 is a weighted sum of the loss at signed scores: every row counts once as a normal row, and each
checked anomaly a second time as an anomaly. So with one signed column a cost, the margins of many
settings are one matrix product, and their gradients another.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.data import Data


class Design(NamedTuple):
    """D is the number of coordinates, the last for the intercept, and m the number of costs.

    The four terms are the means of `RiskTerms`, in their order.
    """

    signed: Array
    """(D, m): margins = θ @ signed."""
    shares: Array
    """(4, m): each cost's weight in each term."""
    first_moments: Array
    """(4, D): each term's mean signed column."""
    second_moments: Array
    """(4, D, D): each term's mean outer product."""
    sizes: Array
    """(3,): the groups' sizes."""
    varying: Array
    """The number of features that aren't constant."""
    scale: Array
    """(features,): what each centred feature was multiplied by."""
    basis: Array | None
    """(features, D - 1): with more features than rows, an orthonormal basis of the rows' span."""

    def weights(self, theta: Array) -> Array:
        """The weights of the features as given, from the solver's coordinates."""
        return self.scale * (theta[:-1] if self.basis is None else self.basis @ theta[:-1])


@partial(jax.jit, static_argnames="standardize")
@jax.default_matmul_precision("highest")
def build(data: Data, standardize: bool) -> tuple[Array, Design]:
    """The features' centre, and the design."""
    masks = jnp.stack(data.groups)
    live, sizes = masks.any(0), masks.sum(1)
    x = data.x.reshape(len(live), -1)

    # Measuring from a real row makes a constant column exactly zero.
    pivot, share = x[live.argmax()], live / sizes.sum()
    centre = pivot + share @ (x - pivot)
    variance = share @ (x - centre) ** 2
    varies = variance > 0
    scale = jnp.where(varies, jax.lax.rsqrt(variance) if standardize else 1.0, 0)
    x = jnp.where(live[:, None], (centre - x) * scale, 0).T

    basis = None
    if len(x) > len(live):  # An L2-penalised solution lies in the rows' span.
        basis, x = jnp.linalg.qr(x)

    head = len(live) if data.head is None else data.head
    as_normal = jnp.concatenate([x, jnp.full((1, len(live)), -1, x.dtype)])
    normal, anomaly, unlabeled = masks / jnp.maximum(sizes, 1)[:, None].astype(x.dtype)
    signed = jnp.concatenate([as_normal, -as_normal[:, :head]], 1)
    shares = jnp.stack(
        [
            jnp.pad(normal, (0, head)),
            jnp.pad(anomaly[:head], (len(live), 0)),
            jnp.pad(unlabeled, (0, head)),
            jnp.pad(anomaly, (0, head)),
        ]
    )

    def moment(weights: Array) -> Array:
        part = signed[:, : len(weights)]
        return (part * weights) @ part.T

    of_anomalies = moment(anomaly[:head])
    second = jnp.stack([moment(normal[:head]), of_anomalies, moment(shares[2]), of_anomalies])
    return centre, Design(
        signed=signed,
        shares=shares,
        first_moments=second[:, -1] * jnp.array([[-1.0], [1.0], [-1.0], [-1.0]]),
        second_moments=second,
        sizes=sizes,
        varying=varies.sum(),
        scale=scale,
        basis=basis,
    )
