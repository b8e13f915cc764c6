"""One split as a linear solver wants it, computed once for all the settings.

An objective that is linear in group means is a weighted sum of costs, each the loss at one row's
signed score. Every row has one cost, and a labeled row has another for each further mean of its
group. So with one signed column a cost, the margins of many settings are one matrix product, and
their gradients another. The columns come in blocks that fit a CPU's cache, so that time stays
linear in the rows.

D is the number of coordinates, of which the last is the intercept's. M is the number of means.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core import scaling
from rad_jax.core.arrays import Number, Values
from rad_jax.core.groups import Group, Groups, GroupSizes
from rad_jax.core.interfaces import LinearInMeans, Mean
from rad_jax.penalties import Geometry
from rad_jax.runtime import programs
from rad_jax.runtime.devices import factorise, on_cpu

Total = TypeVar("Total")

BLOCK_ROWS = 8192
"""On a CPU, a block has at most this many costs."""
SAMPLE_ROWS = 256
"""The features' centre is the mean of about this many rows, as any central point will do."""
NO_MEAN = -1
"""The mean that a padding row's cost belongs to."""


class Layout(NamedTuple):
    """The static choices of a design.

    Attributes:
        means: The objective's, of which the first are one for each group in order.
        intercept: The model's setting of that name.
        standardize: Whether the penalty acts on standardised features.
        may_rotate: Whether the problem is the same in any orthonormal basis.
    """

    means: tuple[Mean, ...]
    intercept: str
    standardize: bool
    may_rotate: bool


class Block(NamedTuple):
    """Some of the costs.

    Attributes:
        signed: Shape (D, costs), such that the margins are θ @ signed.
        mean: Shape (costs,): the number of the mean that each belongs to, or `NO_MEAN`.
        weights: Shape (costs,): their rows' weights, if rows have any.
    """

    signed: Array
    mean: Array
    weights: Array | None

    def spread(self, by_mean: Array) -> Array:
        """One value a cost, from one a mean, times its row's weight."""
        spread = jnp.zeros(self.mean.shape, by_mean.dtype)
        for number, value in enumerate(by_mean):
            spread = jnp.where(self.mean == number, value, spread)
        return spread if self.weights is None else spread * self.weights


class Design(NamedTuple):
    """The costs, and the moments that give the square loss's solution.

    Attributes:
        blocks: The costs, stacked along a first axis. A solver that won't use them drops them.
        moments: Shape (M, D, D): for each mean, the mean outer product of its signed columns.
        mean_sizes: Shape (M,): the size of each mean's group.
        signs: Shape (M,): what each mean multiplies the score by.
        penalized: Shape (D,): each coordinate's weight in the penalty.
        spread, radii: As in `Geometry`.
        basis: Shape (features, D - 1): with more features than rows, the map from θ to weights.
    """

    blocks: Block | None
    moments: Array
    mean_sizes: Array
    signs: Array
    penalized: Array
    spread: Array
    radii: Array
    basis: Array | None

    @property
    def sizes(self) -> GroupSizes:
        """Each group's size."""
        return GroupSizes(*self.mean_sizes[: len(Group)])

    @property
    def mean_columns(self) -> Array:
        """Shape (M, D): each mean's mean signed column."""
        return self.moments[:, -1] * self.signs[:, None]

    @property
    def coordinate_sizes(self) -> Array:
        """Shape (D,): about how far a unit of each coordinate moves the scores."""
        return jnp.sqrt(jnp.diagonal(self.moments.mean(0)))

    def coefficients(
        self, form: LinearInMeans, numbers: Mapping[str, Number]
    ) -> tuple[Array, Array]:
        """Each mean's weight in an objective's plain part, and in its bracket: both (M,)."""
        combine = partial(form.combine, sizes=self.sizes, **numbers)
        return jax.vmap(combine)(jnp.eye(len(form.means)))

    def geometry(self) -> Geometry:
        """What a penalty's rules need."""
        return Geometry.of(self.spread, self.radii, Groups(*self.moments[: len(Group)]))

    def per_cost(self, coefficients: Array) -> Array:
        """Shape (M,): the weight of one cost of each mean, given the means' own."""
        return coefficients / _or_one(self.mean_sizes)

    def total(self, function: Callable[[Block], Total]) -> Total:
        """The sum of `function` over the blocks."""
        assert self.blocks is not None
        if len(self.blocks.mean) == 1:
            return function(jax.tree.map(lambda stacked: stacked[0], self.blocks))
        return jax.tree.map(lambda parts: parts.sum(0), jax.lax.map(function, self.blocks))

    def weights(self, theta: Array) -> Array:
        """The weights of the features as given, from the solver's coordinates."""
        return theta[:-1] if self.basis is None else self.basis @ theta[:-1]

    def score_moments(self, theta: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of the training rows' scores."""
        moments, weights = self.moments.sum(0), theta.at[-1].set(0)
        pulled = moments @ weights / moments[-1, -1]
        return theta[-1] + pulled[-1], jnp.sqrt(abs(pulled @ weights - pulled[-1] ** 2))


@partial(programs.jit, static_argnames=("head", "layout"))
@jax.default_matmul_precision("highest")
def build(
    x: Array, groups: Groups, weights: Values | None, head: int | None, layout: Layout
) -> tuple[Array, Design]:
    """A central point of the features x, of shape (n, d), and the design about it.

    `groups`, `weights` and `head` are as in `Data`.
    """
    chex.assert_rank(x, 2)
    live, sizes = jnp.asarray(groups.live), jnp.array(groups.sizes(weights), x.dtype)
    head, is_free = len(x) if head is None else head, layout.intercept == "free"

    # Measuring from a real row makes a constant column exactly zero.
    stride = max(1, len(x) // SAMPLE_ROWS)
    pivot, sampled = x[live.argmax()], live[::stride]
    centre = pivot + sampled / jnp.maximum(sampled.sum(), 1) @ (x[::stride] - pivot)
    centre = centre * is_free  # Only a free intercept can absorb a shift.

    if x.shape[1] > len(x) and layout.may_rotate:  # Then the solution lies in the rows' span.
        mean, variance = scaling.moments(x, live if weights is None else live * weights)
        variance = variance if is_free else variance + mean**2
        scale = scaling.inverse_spread(variance) if layout.standardize else (variance > 0) * 1.0
        basis, reduced = factorise(jnp.linalg.qr, jnp.where(live, ((x - centre) * scale).T, 0))
        blocks, moments = _blocks(
            reduced.T, jnp.zeros(len(x), x.dtype), groups, weights, head, layout
        )
        penalized, basis = jnp.ones(len(x), x.dtype), scale[:, None] * basis
    else:  # The moments, which are needed anyway, hold the variances.
        blocks, moments = _blocks(x, centre, groups, weights, head, layout)
        pooled = jnp.tensordot(sizes / sizes.sum(), moments[: len(Group)], 1)
        variance = jnp.maximum(jnp.diagonal(pooled) - is_free * pooled[-1] ** 2, 0)[:-1]
        penalized, basis = variance if layout.standardize else jnp.ones_like(variance), None

    one, radii = float(layout.intercept == "penalized"), jnp.zeros(2, x.dtype)
    if not is_free:
        radii = Geometry.radii_of(x[:head], Groups(*(mask[:head] for mask in groups)), one)
    return centre, Design(
        blocks,
        moments,
        sizes[jnp.array([int(mean.group) for mean in layout.means])],
        jnp.array([mean.sign for mean in layout.means], x.dtype),
        jnp.pad(penalized, (0, 1), constant_values=one),
        (variance > 0).sum() if layout.standardize else variance.sum(),
        radii,
        basis,
    )


def _blocks(
    x: Array, centre: Array, groups: Groups, weights: Values | None, head: int, layout: Layout
) -> tuple[Block, Array]:
    """The blocks and the moments, in one pass over the rows."""
    shares = 1 / _or_one(jnp.array(groups.sizes(weights), x.dtype))
    signs = jnp.array([0, *(mean.sign for mean in layout.means)], x.dtype)
    (pool,) = (group for group in Group if not group.is_labeled)

    def columns(rows: Array, sign: Number) -> Array:
        return jnp.concatenate([(rows - centre).T, jnp.ones((1, len(rows)), x.dtype)]) * sign

    def moment(signed: Array, share: Array, row_weights: Values | None) -> Array:
        return (signed * (share if row_weights is None else share * row_weights)) @ signed.T

    def block(of_pool: Array, costs: tuple[Array, Array]) -> tuple[Array, Block]:
        rows, mean = costs
        signed = columns(jnp.take(x, rows, axis=0, mode="clip"), signs[mean + 1])
        its_weights = None if weights is None else jnp.take(weights, rows, mode="clip")
        of_pool += moment(signed, (mean == int(pool)) * shares[pool], its_weights)
        return of_pool, Block(signed, mean, its_weights)

    # First comes every row's cost in its group's own mean. Further means need only the head.
    numbers = [jnp.select(list(groups), list(range(len(Group))), NO_MEAN)]
    for number, mean in list(enumerate(layout.means))[len(Group) :]:
        numbers.append(jnp.where(groups[mean.group][:head], number, NO_MEAN))
    costs = sum(map(len, numbers))
    count = math.ceil(costs / BLOCK_ROWS) if on_cpu() else 1  # An accelerator wants all at once.
    size = 16 * math.ceil(costs / count / 16)
    mean_numbers = jnp.concatenate([*numbers, jnp.full(count * size - costs, NO_MEAN)])
    places = jnp.arange(count * size)
    rows = jnp.where(places < len(x), places, (places - len(x)) % max(head, 1))
    by_block = rows.reshape(count, size), mean_numbers.astype(jnp.int8).reshape(count, size)
    of_pool, blocks = jax.lax.scan(block, jnp.zeros((x.shape[1] + 1,) * 2, x.dtype), by_block)

    labeled, head_weights = columns(x[:head], 1), None if weights is None else weights[:head]
    by_group = [
        of_pool if group is pool else moment(labeled, mask[:head] * shares[group], head_weights)
        for group, mask in zip(Group, groups, strict=True)
    ]
    return blocks, jnp.stack([by_group[mean.group] for mean in layout.means])


def _or_one(sizes: Array) -> Array:
    """What to divide a group's sum by, so that an empty group's mean is zero."""
    return jnp.where(sizes > 0, sizes, 1)
