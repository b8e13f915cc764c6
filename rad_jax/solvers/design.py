"""One split as a linear solver wants it, computed once for all the settings.

R2 is a weighted sum of the loss at signed scores: every row counts once as a normal row, and each
checked anomaly a second time as an anomaly. So with one signed column a cost, the margins of many
settings are one matrix product, and their gradients another. The columns come in blocks that fit
a CPU's cache, so that time stays linear in the rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.data import Data
from rad_jax.devices import on_cpu

BLOCK_ROWS = 8192
SAMPLE_ROWS = 256
NORMAL, ANOMALY, UNLABELED, ANOMALY_AS_NORMAL = range(4)
"""The four terms: the means of `RiskTerms`, in their order."""


class Block(NamedTuple):
    """Some of the costs. D is the number of coordinates, of which the last is the intercept's."""

    signed: Array
    """(D, costs): margins = θ @ signed."""
    term: Array
    """(costs,): the term that each belongs to, or -1."""

    def spread(self, by_term: Array) -> Array:
        """One value a cost, from one a term."""
        spread = jnp.zeros(self.term.shape, by_term.dtype)
        for term, value in enumerate(by_term):
            spread = jnp.where(self.term == term, value, spread)
        return spread


class Design(NamedTuple):
    """The costs, and the moments that give the square loss's solution."""

    blocks: Block
    """Stacked along a first axis."""
    moments: Array
    """(4, D, D): each term's mean outer product of signed columns."""
    sizes: Array
    """(3,): the groups' sizes."""
    penalized: Array
    """(D,): each coordinate's weight in the penalty."""
    varying: Array
    """The number of features that aren't constant."""
    basis: Array | None
    """(features, D - 1): with more features than rows, the map from coordinates to weights."""

    @property
    def means(self) -> Array:
        """(4, D): each term's mean signed column."""
        return self.moments[:, -1] * jnp.where(jnp.arange(4) == ANOMALY, 1, -1)[:, None]

    def per_cost(self, coefficients: Array) -> Array:
        """(4,): the weight of one cost of each term, given the terms' own."""
        return coefficients / jnp.maximum(self.sizes[jnp.array([0, 1, 2, 1])], 1)

    def total(self, function: Callable[[Block], Any]) -> Any:
        """The sum of `function` over the blocks."""
        if len(self.blocks.term) == 1:
            return function(Block(*(part[0] for part in self.blocks)))
        return jax.tree.map(lambda parts: parts.sum(0), jax.lax.map(function, self.blocks))

    def weights(self, theta: Array) -> Array:
        """The weights of the features as given, from the solver's coordinates."""
        return theta[:-1] if self.basis is None else self.basis @ theta[:-1]


@partial(jax.jit, static_argnames="standardize")
@jax.default_matmul_precision("highest")
def build(data: Data, standardize: bool) -> tuple[Array, Design]:
    """A central point of the features, and the design about it."""
    masks = jnp.stack(data.groups)
    live, sizes = masks.any(0), masks.sum(1)
    x = data.x.reshape(len(live), -1)

    # Any central point will do. Measuring from a real row makes a constant column exactly zero.
    stride = max(1, len(x) // SAMPLE_ROWS)
    pivot, sampled = x[live.argmax()], live[::stride]
    centre = pivot + sampled / jnp.maximum(sampled.sum(), 1) @ (x[::stride] - pivot)

    head = len(x) if data.head is None else data.head
    if x.shape[1] <= len(x):
        blocks, moments = _blocks(x, centre, masks, head)
        pooled = jnp.tensordot(sizes / sizes.sum(), moments[:3], 1)
        variance = jnp.maximum(jnp.diagonal(pooled) - pooled[-1] ** 2, 0)[:-1]
        penalized, basis = variance if standardize else jnp.ones_like(variance), None
    else:  # An L2-penalised solution lies in the rows' span.
        variance = jnp.var(x - centre, 0, where=live[:, None])
        scale = jnp.where(variance > 0, jax.lax.rsqrt(variance) if standardize else 1.0, 0)
        basis, reduced = jnp.linalg.qr(jnp.where(live, ((x - centre) * scale).T, 0))
        blocks, moments = _blocks(reduced.T, jnp.zeros(len(x), x.dtype), masks, head)
        penalized, basis = jnp.ones(len(x), x.dtype), scale[:, None] * basis
    varying = (variance > 0).sum()
    return centre, Design(blocks, moments, sizes, jnp.pad(penalized, (0, 1)), varying, basis)


def _blocks(x: Array, centre: Array, masks: Array, head: int) -> tuple[Block, Array]:
    """The blocks and the moments, in one pass over the rows."""
    normal, anomaly, unlabeled = masks
    shares = 1 / jnp.maximum(masks.sum(1), 1).astype(x.dtype)

    def columns(rows: Array, sign: Any) -> Array:
        return jnp.concatenate([(rows - centre).T, jnp.ones((1, len(rows)), x.dtype)]) * sign

    def moment(signed: Array, weights: Array) -> Array:
        return (signed * weights) @ signed.T

    def block(of_pool: Array, costs: tuple[Array, Array]) -> tuple[Array, Block]:
        rows, term = costs
        sign = jnp.where(term == ANOMALY, 1, jnp.where(term < 0, 0, -1))
        signed = columns(jnp.take(x, rows, axis=0, mode="clip"), sign)
        return of_pool + moment(signed, (term == UNLABELED) * shares[2]), Block(signed, term)

    first = jnp.select([normal, unlabeled, anomaly], [NORMAL, UNLABELED, ANOMALY_AS_NORMAL], -1)
    term = jnp.concatenate([first, jnp.where(anomaly[:head], ANOMALY, -1)]).astype(jnp.int8)
    # An accelerator wants all the rows at once.
    count = math.ceil(len(term) / BLOCK_ROWS) if on_cpu() else 1
    size = 16 * math.ceil(len(term) / count / 16)
    term = jnp.pad(term, (0, count * size - len(term)), constant_values=-1).reshape(count, size)
    rows = (jnp.arange(term.size) % len(x)).reshape(count, size)
    of_pool, blocks = jax.lax.scan(block, jnp.zeros((x.shape[1] + 1,) * 2, x.dtype), (rows, term))

    labeled = columns(x[:head], 1)
    of_normals, of_anomalies = (moment(labeled, masks[g, :head] * shares[g]) for g in (0, 1))
    return blocks, jnp.stack([of_normals, of_anomalies, of_pool, of_anomalies])
