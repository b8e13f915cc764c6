"""One split as a linear solver wants it, computed once for all the settings.

A risk is a weighted sum of the loss at signed scores: every row counts once, and one labeled group
again with the other sign. So with one signed column a cost, the margins of many settings are
one matrix product, and their gradients another. The columns come in blocks that fit a CPU's cache,
so that time stays linear in the rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.data import Groups
from rad_jax.penalties import Geometry
from rad_jax.runtime.devices import factorise, on_cpu

BLOCK_ROWS = 8192
SAMPLE_ROWS = 256


class Layout(NamedTuple):
    """The static choices of a design. Its four terms are the objective's four means."""

    mirrored: bool
    intercept: str
    standardize: bool
    """Whether the penalty acts on standardised features."""
    may_rotate: bool
    """Whether the penalty is the same in any orthonormal basis."""

    @property
    def groups(self) -> list[int]:
        """Each term's group."""
        return [0, 1, 2, 0 if self.mirrored else 1]

    @property
    def signs(self) -> list[int]:
        """What each term multiplies the score by."""
        return [-1, 1, 1, 1] if self.mirrored else [-1, 1, -1, -1]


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
    """(4,): the size of each term's group, so the first three are the groups' own."""
    signs: Array
    penalized: Array
    """(D,): each coordinate's weight in the penalty."""
    spread: Array
    radii: Array
    """These two are as in `Geometry`."""
    basis: Array | None
    """(features, D - 1): with more features than rows, the map from coordinates to weights."""

    @property
    def means(self) -> Array:
        """(4, D): each term's mean signed column."""
        return self.moments[:, -1] * self.signs[:, None]

    def geometry(self) -> Geometry:
        """What a penalty's rules need."""
        anomaly, pool = self.moments[1:3, -1, :-1]
        squares = jnp.diagonal(self.moments[1] + self.moments[2])[:-1]
        pair_gap = jnp.sqrt(jnp.maximum(squares - 2 * anomaly * pool, 0))
        return Geometry(self.spread, self.radii, abs(anomaly - pool), pair_gap)

    def per_cost(self, coefficients: Array) -> Array:
        """(4,): the weight of one cost of each term, given the terms' own."""
        return coefficients / jnp.maximum(self.sizes, 1)

    def total(self, function: Callable[[Block], Any]) -> Any:
        """The sum of `function` over the blocks."""
        if len(self.blocks.term) == 1:
            return function(Block(*(part[0] for part in self.blocks)))
        return jax.tree.map(lambda parts: parts.sum(0), jax.lax.map(function, self.blocks))

    def weights(self, theta: Array) -> Array:
        """The weights of the features as given, from the solver's coordinates."""
        return theta[:-1] if self.basis is None else self.basis @ theta[:-1]


@partial(jax.jit, static_argnames=("head", "layout"))
@jax.default_matmul_precision("highest")
def build(x: Array, groups: Groups, head: int | None, layout: Layout) -> tuple[Array, Design]:
    """A central point of the features, and the design about it. `head` is as in `Data`."""
    masks = jnp.stack(groups)
    live, sizes = masks.any(0), masks.sum(1)
    head, is_free = len(x) if head is None else head, layout.intercept == "free"

    # Any central point will do. Measuring from a real row makes a constant column exactly zero.
    stride = max(1, len(x) // SAMPLE_ROWS)
    pivot, sampled = x[live.argmax()], live[::stride]
    centre = pivot + sampled / jnp.maximum(sampled.sum(), 1) @ (x[::stride] - pivot)
    centre = centre * is_free  # Only a free intercept can absorb a shift.

    if x.shape[1] > len(x) and layout.may_rotate:  # Then the solution lies in the rows' span.
        centred = jnp.where(live[:, None], x - centre, 0)
        mean, square = (values.sum(0) / sizes.sum() for values in (centred, centred**2))
        variance = jnp.maximum(square - is_free * mean**2, 0)
        scale = jnp.where(variance > 0, jax.lax.rsqrt(variance) if layout.standardize else 1.0, 0)
        basis, reduced = factorise(jnp.linalg.qr, (centred * scale).T)
        blocks, moments = _blocks(reduced.T, jnp.zeros(len(x), x.dtype), masks, head, layout)
        penalized, basis = jnp.ones(len(x), x.dtype), scale[:, None] * basis
    else:
        blocks, moments = _blocks(x, centre, masks, head, layout)
        pooled = jnp.tensordot(sizes / sizes.sum(), moments[:3], 1)
        variance = jnp.maximum(jnp.diagonal(pooled) - is_free * pooled[-1] ** 2, 0)[:-1]
        penalized, basis = variance if layout.standardize else jnp.ones_like(variance), None

    one, radii = float(layout.intercept == "penalized"), jnp.zeros(2, x.dtype)
    if not is_free:
        anomalies = jnp.where(masks[1, :head, None], abs(x[:head]), 0)
        radii = jnp.stack([jnp.sqrt((anomalies**2).sum(1).max() + one), anomalies.max(initial=one)])
    return centre, Design(
        blocks,
        moments,
        sizes[jnp.array(layout.groups)],
        jnp.array(layout.signs, x.dtype),
        jnp.pad(penalized, (0, 1), constant_values=one),
        (variance > 0).sum() if layout.standardize else variance.sum(),
        radii,
        basis,
    )


def _blocks(
    x: Array, centre: Array, masks: Array, head: int, layout: Layout
) -> tuple[Block, Array]:
    """The blocks and the moments, in one pass over the rows."""
    shares = 1 / jnp.maximum(masks.sum(1), 1).astype(x.dtype)

    def columns(rows: Array, sign: Any) -> Array:
        return jnp.concatenate([(rows - centre).T, jnp.ones((1, len(rows)), x.dtype)]) * sign

    def moment(signed: Array, weights: Array) -> Array:
        return (signed * weights) @ signed.T

    def block(of_pool: Array, costs: tuple[Array, Array]) -> tuple[Array, Block]:
        rows, term = costs
        sign = jnp.array([0, *layout.signs], x.dtype)[term + 1]
        signed = columns(jnp.take(x, rows, axis=0, mode="clip"), sign)
        return of_pool + moment(signed, (term == 2) * shares[2]), Block(signed, term)

    twice = layout.groups[3]  # This group's first cost is in term 3, and its second in its own.
    first = jnp.select(list(masks), [3 if group == twice else group for group in range(3)], -1)
    term = jnp.concatenate([first, jnp.where(masks[twice, :head], twice, -1)]).astype(jnp.int8)
    # An accelerator wants all the rows at once.
    count = math.ceil(len(term) / BLOCK_ROWS) if on_cpu() else 1
    size = 16 * math.ceil(len(term) / count / 16)
    term = jnp.pad(term, (0, count * size - len(term)), constant_values=-1).reshape(count, size)
    rows = (jnp.arange(term.size) % len(x)).reshape(count, size)
    of_pool, blocks = jax.lax.scan(block, jnp.zeros((x.shape[1] + 1,) * 2, x.dtype), (rows, term))

    labeled = columns(x[:head], 1)
    by_group = [*(moment(labeled, masks[g, :head] * shares[g]) for g in (0, 1)), of_pool]
    return blocks, jnp.stack([by_group[group] for group in layout.groups])
