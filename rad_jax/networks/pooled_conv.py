"""A padded 5×5 convolution and 2×2 max pooling, as matrix products.

Images are (height, width, channels, batch), so the 6×6 patch under a pooling window is a matrix
with one column an image. One product with it gives the convolution at the window's four pixels.
That keeps vector units full however few the channels are, and under vmap it stays a product.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rad_jax.core.arrays import PyTree
from rad_jax.runtime.devices import on_cpu

STRIP_WINDOWS = 16
Saved = tuple[Array, ...]
"""What the forward pass keeps for the backward one."""
Pooled = tuple[Array, Array, Array]


def pooled_conv(x: Array, kernel: Array) -> Pooled:
    """The pooled images, and each channel's mean and mean square before pooling.

    `kernel` is (5, 5, inputs, outputs). An odd last row or column of outputs is dropped.
    """
    shifts = [((i, 1 - i), (j, 1 - j), (0, 0), (0, 0)) for i in (0, 1) for j in (0, 1)]
    matrix = jnp.concatenate([jnp.pad(kernel, shift) for shift in shifts], -1)
    down, across = x.shape[0] // 2, x.shape[1] // 2
    padded = jnp.pad(x, ((2, 2), (2, 2), (0, 0), (0, 0)))[: 2 * down + 4, : 2 * across + 4]
    if not on_cpu():
        return _by_strips(padded, matrix)
    pooled, mean, square = _by_windows(padded, matrix.reshape(-1, matrix.shape[-1]))
    return pooled.reshape(down, across, *pooled.shape[1:]), mean, square


def _largest(a: Array, b: Array, c: Array, d: Array) -> Array:
    top, bottom = jnp.where(a >= b, a, b), jnp.where(c >= d, c, d)
    return jnp.where(top >= bottom, top, bottom)


def _by_strips(x: Array, matrix: Array) -> Pooled:
    """For accelerators: one banded product for many windows side by side.

    It multiplies many zeros, which costs less there than copying out each window's patch.
    """
    (down, across), n = (side // 2 - 2 for side in x.shape[:2]), x.shape[-1]
    strips = math.ceil(across / STRIP_WINDOWS)
    windows = math.ceil(across / strips)
    width = 2 * windows + 4
    places = np.arange(width)[:, None, None] == 2 * np.arange(windows)[:, None] + np.arange(6)
    band = jnp.einsum("xwj,ijco->woixc", places.astype(matrix.dtype), matrix, precision="highest")

    x = jnp.pad(x, ((0, 0), (0, 2 * (strips * windows - across)), (0, 0), (0, 0)))
    cut = jnp.stack([x[:, 2 * windows * s :][:, :width] for s in range(strips)], 3)
    pairs = cut.reshape(down + 2, -1, strips * n).swapaxes(0, 1)
    rows = jnp.concatenate([pairs[:, i : i + down] for i in range(3)])
    full = band.reshape(-1, len(rows)) @ rows.reshape(len(rows), -1)
    full = full.reshape(windows, 4, -1, down, strips, n).transpose(1, 3, 4, 0, 2, 5)
    full = full.reshape(4, down, strips * windows, -1, n)[:, :, :across]
    return _largest(*full), full.mean((0, 1, 2, 4)), (full**2).mean((0, 1, 2, 4))


@jax.custom_vjp
def _by_windows(x: Array, matrix: Array) -> Pooled:
    """For CPUs: one window after another, each within the cache.

    The gradient is written out because JAX's own would copy the whole image at every window.
    """
    return _forward(x, matrix)[0]


def _corners(x: Array) -> np.ndarray:
    return 2 * np.indices((x.shape[0] // 2 - 2, x.shape[1] // 2 - 2, 1, 1)).reshape(4, -1).T


def _patch(x: Array, corner: Array) -> Array:
    patch = lax.dynamic_slice(x, corner, (6, 6, *x.shape[2:]), allow_negative_indices=False)
    return patch.reshape(-1, x.shape[-1])


def _convolved(x: Array, matrix: Array, corner: Array) -> Array:
    """(4 × outputs, batch): the outputs at the four pixels of one window."""
    return lax.dot_general(matrix, _patch(x, corner), (((0,), (0,)), ((), ())))


def _forward(x: Array, matrix: Array) -> tuple[Pooled, Saved]:
    def window(sums: tuple[Array, Array], corner: Array) -> tuple[tuple[Array, Array], PyTree]:
        full = _convolved(x, matrix, corner)
        parts = jnp.split(full, 4)
        pooled = _largest(*parts)
        a, b, c, _ = (part == pooled for part in parts)
        winner = jnp.where(a, 0, jnp.where(b, 1, jnp.where(c, 2, 3))).astype(jnp.int8)
        kept = full if x.shape[2] > 1 else None  # From one channel, it is cheaper to recompute.
        sums = sums[0] + sum(parts), sums[1] + sum(part**2 for part in parts)
        return sums, (pooled, winner, kept)

    zeros = jnp.zeros((matrix.shape[1] // 4, x.shape[-1]), jnp.result_type(x, matrix))
    sums, (pooled, winners, kept) = lax.scan(window, (zeros, zeros), jnp.asarray(_corners(x)))
    mean, square = (total.mean(1) / (4 * len(pooled)) for total in sums)
    return (pooled, mean, square), (x, matrix, winners, kept)


def _backward(saved: Saved, cotangents: Pooled) -> tuple[Array, Array]:
    x, matrix, winners, kept = saved
    count = 4 * len(winners) * x.shape[-1]
    d_mean, d_square = (jnp.tile(d, 4)[:, None] / count for d in cotangents[1:])

    def window(gradients: tuple[Array, Array], item: PyTree) -> tuple[tuple[Array, Array], None]:
        (d_x, d_matrix), (corner, winner, full, d_pooled) = gradients, item
        full = _convolved(x, matrix, corner) if full is None else full
        routed = jnp.where(winner == jnp.arange(4, dtype=jnp.int8)[:, None, None], d_pooled, 0)
        d_full = routed.reshape(full.shape) + d_mean + 2 * d_square * full
        shape = 6, 6, *x.shape[2:]
        d_patch = _patch(d_x, corner).reshape(shape) + (matrix @ d_full).reshape(shape)
        d_x = lax.dynamic_update_slice(
            d_x, d_patch.astype(x.dtype), corner, allow_negative_indices=False
        )
        return (d_x, d_matrix + jnp.inner(_patch(x, corner), d_full).astype(matrix.dtype)), None

    start = jnp.zeros_like(x), jnp.zeros_like(matrix)
    return lax.scan(window, start, (_corners(x), winners, kept, cotangents[0]))[0]


_by_windows.defvjp(_forward, _backward)
