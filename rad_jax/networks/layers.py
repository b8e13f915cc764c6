"""Layers of the built-in networks that compute what the usual ones do, with less work."""

from collections.abc import Sequence
from typing import TypedDict, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from rad_jax.core.settings import refuse_unknown
from rad_jax.networks.pooled_conv import pooled_conv

MOMENTUM = 0.9
EPSILON = 1e-5


class Initializers(TypedDict):
    """The arguments that tell a Flax layer how its weights start."""

    kernel_init: nn.initializers.Initializer
    bias_init: nn.initializers.Initializer


def initializers(style: str | None, fan_in: int) -> Initializers:
    """Flax's defaults, or with style "pytorch", uniform draws within 1 / √fan_in of zero."""
    refuse_unknown("initial_weights", [style], [None, "pytorch"])
    if style is None:
        return {"kernel_init": nn.initializers.lecun_normal(), "bias_init": nn.initializers.zeros}

    def uniform(key: Array, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    draw = cast(nn.initializers.Initializer, uniform)
    return {"kernel_init": draw, "bias_init": draw}


class Norm(nn.Module):
    """Batch norm over the last axis, or with given statistics over the one before it."""

    affine: bool = False
    epsilon: float | None = None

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
        scale = jax.lax.rsqrt(var + (self.epsilon or EPSILON))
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
    epsilon: float | None = None
    initial_weights: str | None = None

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        shape = 5, 5, x.shape[2], self.channels
        draw = initializers(self.initial_weights, 25 * x.shape[2])["kernel_init"]
        pooled, mean, square = pooled_conv(x, self.param("kernel", draw, shape))
        return Norm(epsilon=self.epsilon)(pooled, train, (mean, square))
