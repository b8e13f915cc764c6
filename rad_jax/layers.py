"""Layers of the built-in networks that compute what the usual ones do, with less work."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

MOMENTUM = 0.9
EPSILON = 1e-5


class Norm(nn.Module):
    """Batch norm over the last axis, which can take its statistics from another array."""

    affine: bool = False

    @nn.compact
    def __call__(self, x: Array, train: bool, measured: Array | None = None) -> Array:
        """Normalise `x`. The last axis of `measured` may hold several sets of `x`'s channels."""
        channels = x.shape[-1]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        mean, var = running_mean.value, running_var.value
        if train:
            rows = x if measured is None else measured
            rows = rows.reshape(-1, rows.shape[-1])
            mean, square = (v.mean(0).reshape(-1, channels).mean(0) for v in (rows, rows**2))
            var = jnp.maximum(square - mean**2, 0)
            if not self.is_initializing():
                running_mean.value = MOMENTUM * running_mean.value + (1 - MOMENTUM) * mean
                running_var.value = MOMENTUM * running_var.value + (1 - MOMENTUM) * var
        scale = jax.lax.rsqrt(var + EPSILON)
        if not self.affine:
            return (x - mean) * scale
        scale = scale * self.param("scale", nn.initializers.ones, channels)
        return (x - mean) * scale + self.param("bias", nn.initializers.zeros, channels)


class PooledConv(nn.Module):
    """A padded 5×5 convolution with no bias, batch norm with no scale, and 2×2 max pooling.

    Such a norm keeps order, so it is applied after pooling, to a quarter of the values.
    """

    channels: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        n, height, width, inputs = x.shape
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (5, 5, inputs, self.channels))
        if inputs <= 8 and height % 2 == width % 2 == 0:
            # Few channels leave vector units idle. On 2×2 tiles there are four times as many.
            full = _convolve(_tiles(x), _tiled_kernel(kernel))
            pooled = _pool(*jnp.split(full, 4, -1))
        else:
            full = _convolve(x, kernel)
            even = full[:, : height // 2 * 2, : width // 2 * 2]
            windows = even.reshape(n, height // 2, 2, width // 2, 2, self.channels)
            pooled = windows.max((2, 4))
        return Norm()(pooled, train, measured=full)


def _convolve(x: Array, kernel: Array) -> Array:
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)


def _tiles(x: Array) -> Array:
    """Each 2×2 tile of pixels as one pixel with four times the channels."""
    n, height, width, channels = x.shape
    tiles = x.reshape(n, height // 2, 2, width // 2, 2 * channels).swapaxes(2, 3)
    return tiles.reshape(n, height // 2, width // 2, 4 * channels)


def _tiled_kernel(kernel: Array) -> Array:
    """The 3×3 kernel on tiles that gives a 5×5 kernel's outputs at a tile's four pixels."""
    shifts = [((i, 1 - i), (j, 1 - j), (0, 0), (0, 0)) for i in (0, 1) for j in (0, 1)]
    wide = jnp.concatenate([jnp.pad(kernel, shift) for shift in shifts], -1)
    return _tiles(wide.reshape(1, 6, 6, -1)).reshape(3, 3, -1, wide.shape[-1])


def _pool(a: Array, b: Array, c: Array, d: Array) -> Array:
    def larger(first: Array, second: Array) -> Array:
        return jnp.where(first >= second, first, second)

    return larger(larger(a, b), larger(c, d))
