"""Feature maps φ with <φ(x), φ(y)> close to a kernel, fitted on training rows."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.arrays import Number
from rad_jax.core.data import Data
from rad_jax.core.sampling import Purpose, RowIndex, shuffled_places, stream
from rad_jax.core.scaling import inverse_spread, moments
from rad_jax.models.pieces import map_rows
from rad_jax.runtime import programs
from rad_jax.runtime.devices import factorise

NAMES = ("rbf", "laplacian", "polynomial", "sigmoid")
COMPONENTS = {"nystrom": 256, "random": 1024}
"""Each approximation's default number of features."""
ROWS_AT_ONCE = 512
"""How many rows are mapped together, which bounds the memory for their kernel values."""
MOST_PLACES = 1 << 22
"""Weighted rows are counted in at most this many units, which float32 still tells apart."""


class Kernel(NamedTuple):
    """A kernel's static choices, which `rad.shallow` describes. `name` is its `features`."""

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


@partial(programs.jit, static_argnames="kernel")
@jax.default_matmul_precision("highest")
def fit(kernel: Kernel, width: Number | None, data: Data, key: Array) -> FeatureMap:
    """The map for these rows. With no width, it standardises them and sets one by their size."""
    x = data.x.reshape(len(data.x), -1)
    centre, variance = (jnp.ravel(moment) for moment in moments(data.x, data.live_weights))
    if width is None:
        count = jnp.maximum((variance > 0).sum(), 1)
        width = {"laplacian": count, "rbf": jnp.sqrt(count / 2)}.get(kernel.name, jnp.sqrt(count))
        scale = inverse_spread(variance) / width
    else:
        scale = jnp.ones_like(centre) / width
        centre = centre * (kernel.name in ("rbf", "laplacian"))  # Only these ignore a shift.

    key, size = stream(key, Purpose.MODEL), kernel.components
    if kernel.approximation == "random":
        first, second = jax.random.split(key)
        if kernel.name == "polynomial":
            shapes = (kernel.degree, x.shape[1], size), (kernel.degree, 1, size)
            signs = map(partial(jax.random.rademacher, dtype=x.dtype), (first, second), shapes)
            return FeatureMap(centre, scale, *signs)
        draw = jax.random.normal if kernel.name == "rbf" else jax.random.cauchy
        phases = jax.random.uniform(second, (size,), maxval=2 * math.pi)
        return FeatureMap(centre, scale, draw(first, (x.shape[1], size)), phases)

    landmarks = (x[_landmark_rows(data, key, size)] - centre) * scale
    values, vectors = factorise(jnp.linalg.eigh, _gram(kernel, landmarks, landmarks))
    # This also drops the negative part of the sigmoid kernel, which isn't positive definite.
    kept = values > 10 * jnp.finfo(x.dtype).eps * values[-1]
    return FeatureMap(centre, scale, landmarks, vectors * jnp.where(kept, jax.lax.rsqrt(values), 0))


def _landmark_rows(data: Data, key: Array, count: int) -> Array:
    """The numbers of Nyström's rows: a random draw, in which a row counts as its weight says.

    The solution leans on the few checked anomalies, so they get up to a quarter of the landmarks.
    Unlike a batch, landmarks carry no weights, so the draw itself must be that of repeated rows.
    """
    index, number = RowIndex.of(data.groups), jnp.arange(count)
    sizes, ends = index.counts, None
    if data.weights is not None:  # A row then fills as many places as it has units of weight.
        weights = jnp.where(jnp.arange(len(index.rows)) < sizes.sum(), data.weights[index.rows], 0)
        total = weights.sum()
        unit = jnp.maximum(jnp.minimum(total / sizes.sum(), 1), total / MOST_PLACES)
        ends = (weights / unit).cumsum()
        sizes = jnp.diff(jnp.pad(ends, (1, 0))[sizes.cumsum()].round().astype(int), prepend=0)
    normal, anomaly, _ = sizes
    reserved = jnp.minimum(anomaly, count // 4)
    spaced = normal + number * (anomaly // jnp.maximum(reserved, 1))
    at_random = shuffled_places(key, number, sizes.sum())[number - reserved]
    places = jnp.where(number < reserved, spaced, at_random)
    if ends is not None:
        places = jnp.minimum(ends.searchsorted(places + 0.5), index.counts.sum() - 1)
    return index.rows[places]


@partial(programs.jit, static_argnames="kernel")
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
