"""Feature maps φ with <φ(x), φ(y)> close to a kernel, fitted on training rows."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.data import Data, inverse_spread
from rad_jax.core.sampling import RowIndex, stream
from rad_jax.models.pieces import map_rows
from rad_jax.runtime.devices import factorise

NAMES = ("rbf", "laplacian", "polynomial", "sigmoid")
COMPONENTS = {"nystrom": 256, "random": 1024}
"""Each approximation's default number of features."""
ROWS_AT_ONCE = 512


class Kernel(NamedTuple):
    """The static choices."""

    name: str
    approximation: str
    components: int
    degree: int


class FeatureMap(NamedTuple):
    """Rows are shifted by `centre` and multiplied by `scale`, which takes in the width."""

    centre: Array
    scale: Array
    directions: Array
    """Nyström's landmarks, or the random frequencies."""
    mixing: Array
    """Nyström's inverse square root of the landmarks' kernel matrix, or the random phases."""


def _gram(kernel: Kernel, x: Array, y: Array) -> Array:
    """The exact kernel of width 1."""
    if kernel.name == "laplacian":
        return jnp.exp(-abs(x[:, :, None] - y.T).sum(1))
    products = x @ y.T
    if kernel.name == "rbf":
        return jnp.exp(jnp.minimum(products - ((x**2).sum(1)[:, None] + (y**2).sum(1)) / 2, 0))
    return (
        (1 + products) ** kernel.degree if kernel.name == "polynomial" else jnp.tanh(1 + products)
    )


@partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def fit(kernel: Kernel, width: Any, data: Data, key: Array) -> FeatureMap:
    """The map for these rows. With no width, it standardises them and sets one by their size."""
    x = data.x.reshape(len(data.x), -1)
    centre, variance = (moment.ravel() for moment in data.moments())
    if width is None:
        count = jnp.maximum((variance > 0).sum(), 1)
        width = {"laplacian": count, "rbf": jnp.sqrt(count / 2)}.get(kernel.name, jnp.sqrt(count))
        scale = inverse_spread(variance) / width
    else:
        scale = jnp.ones_like(centre) / width
        centre = centre * (kernel.name in ("rbf", "laplacian"))  # Only these ignore a shift.

    key, size = stream(key, 0), kernel.components
    if kernel.approximation == "random":
        first, second = jax.random.split(key)
        if kernel.name == "polynomial":
            shapes = (kernel.degree, x.shape[1], size), (kernel.degree, 1, size)
            signs = map(partial(jax.random.rademacher, dtype=x.dtype), (first, second), shapes)
            return FeatureMap(centre, scale, *signs)
        draw = jax.random.normal if kernel.name == "rbf" else jax.random.cauchy
        phases = jax.random.uniform(second, (size,), maxval=2 * math.pi)
        return FeatureMap(centre, scale, draw(first, (x.shape[1], size)), phases)

    # The solution leans on the few checked anomalies, so they get up to a quarter of the landmarks.
    index, place = RowIndex.of(data.groups), jnp.arange(size)
    anomalies = jnp.minimum(index.sizes[1], size // 4)
    shuffled = index.batches(size, key, jnp.zeros(1, int))[0][0]
    chosen = index.rows[index.sizes[0] + place * (index.sizes[1] // jnp.maximum(anomalies, 1))]
    landmarks = (
        x[jnp.where(place < anomalies, chosen, shuffled[place - anomalies])] - centre
    ) * scale
    values, vectors = factorise(jnp.linalg.eigh, _gram(kernel, landmarks, landmarks))
    # This also drops the negative part of the sigmoid kernel, which isn't positive definite.
    kept = values > 10 * jnp.finfo(x.dtype).eps * values[-1]
    return FeatureMap(centre, scale, landmarks, vectors * jnp.where(kept, jax.lax.rsqrt(values), 0))


@partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def transform(kernel: Kernel, fitted: FeatureMap, x: Array) -> Array:
    """φ of each row, a few rows at a time."""

    def some(rows: Array) -> Array:
        z = (rows - fitted.centre) * fitted.scale
        if kernel.approximation == "nystrom":
            return _gram(kernel, z, fitted.directions) @ fitted.mixing
        angles = z @ fitted.directions + fitted.mixing
        unscaled = angles.prod(0) if kernel.name == "polynomial" else 2**0.5 * jnp.cos(angles)
        return unscaled / kernel.components**0.5

    return map_rows(some, x, ROWS_AT_ONCE)
