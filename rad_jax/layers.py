"""Layers of the built-in networks that compute what the usual ones do, with less work."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.pooled_conv import pooled_conv

MOMENTUM = 0.9
EPSILON = 1e-5


class Norm(nn.Module):
    """Batch norm over the last axis, or with given statistics over the one before it."""

    affine: bool = False

    @nn.compact
    def __call__(self, x: Array, train: bool, moments: tuple[Array, Array] | None = None) -> Array:
        """Normalise `x`. `moments` are the channels' means and mean squares."""
        channels = x.shape[-1 if moments is None else -2]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        mean, var = running_mean.value, running_var.value
        if train:
            rows = x.reshape(-1, channels)
            mean, square = moments or (rows.mean(0), (rows**2).mean(0))
            var = jnp.maximum(square - mean**2, 0)
            if not self.is_initializing():
                running_mean.value = MOMENTUM * running_mean.value + (1 - MOMENTUM) * mean
                running_var.value = MOMENTUM * running_var.value + (1 - MOMENTUM) * var
        scale = jax.lax.rsqrt(var + EPSILON)
        if moments is not None:
            mean, scale = mean[:, None], scale[:, None]
        if not self.affine:
            return (x - mean) * scale
        scale = scale * self.param("scale", nn.initializers.ones, channels)
        return (x - mean) * scale + self.param("bias", nn.initializers.zeros, channels)


class PooledConv(nn.Module):
    """A padded 5×5 convolution with no bias, batch norm with no scale, and 2×2 max pooling.

    Such a norm keeps order, so it is applied after pooling, to a quarter of the values. Images are
    (height, width, channels, batch).
    """

    channels: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        shape = 5, 5, x.shape[2], self.channels
        pooled, mean, square = pooled_conv(
            x, self.param("kernel", nn.initializers.lecun_normal(), shape)
        )
        return Norm()(pooled, train, (mean, square))
