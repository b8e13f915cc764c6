"""Standardising: each feature's mean and variance, and the factor that evens out their spreads."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core.arrays import Values
from rad_jax.core.lazy_rows import LazyRows, spaced


def moments(x: Values | LazyRows, weights: Values) -> tuple[Values, Values]:
    """Each value's weighted mean and variance over the rows. A constant's variance is exactly zero.

    Args:
        x: Rows of shape (n, ...).
        weights: Shape (n,), as numbers or as a mask. A row of no weight may hold anything finite.

    Returns:
        Two arrays with the shape of one row.
    """
    if isinstance(x, LazyRows):
        return _moments_by_piece(x, np.asarray(weights))
    shares = (weights / weights.sum()).astype(x.dtype)
    pivot = x[shares.argmax()]  # Measuring from a real row leaves no rounding in a constant.
    counts = (shares > 0).reshape(-1, *[1] * (x.ndim - 1))

    def mean_of(values: Values) -> Array:
        return jnp.tensordot(shares, values, 1, precision="highest")

    offsets = jnp.where(counts, x - pivot, 0)
    shift = mean_of(offsets)
    return pivot + shift, mean_of((offsets - shift) ** 2)


def moments_of_centred(table: Array, weights: Values) -> tuple[Array, Array]:
    """`moments` in one pass, for columns whose medians are near zero, so that few digits cancel.

    A variance too small to tell from that rounding is taken to be a constant's.
    """
    shares = weights.astype(table.dtype) / weights.sum()
    mean = jnp.matmul(shares, table)
    variance = shares @ table**2 - mean**2
    return mean, jnp.where(variance > 1e-4 * mean**2, variance, 0)


def _moments_by_piece(x: LazyRows, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same in one pass, with the sums of the pieces kept in float64."""
    total, dtype = weights.sum(dtype=float), np.promote_types(x.dtype, np.float32)
    # A median of real values is exact for a constant, and too near the mean for digits to cancel.
    pivot = np.median(x.read(spaced(weights, 15)), 0).astype(dtype).ravel()
    sums = np.zeros((2, len(pivot)))
    for place, piece in x.pieces():
        counts = weights[place] > 0
        offsets = (piece if counts.all() else piece[counts]).reshape(-1, len(pivot)) - pivot
        share = (weights[place][counts] / total).astype(dtype)
        sums += np.einsum("r,rc->c", share, offsets), np.einsum("r,rc,rc->c", share, *[offsets] * 2)
    mean, variance = pivot + sums[0], np.maximum(sums[1] - sums[0] ** 2, 0)
    return mean.reshape(x.shape[1:]), variance.reshape(x.shape[1:])


def inverse_spread(variance: Values) -> Array:
    """What standardises a centred feature of this variance. A constant one becomes zero."""
    return jnp.where(variance > 0, jax.lax.rsqrt(variance), 0)
