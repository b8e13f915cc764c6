"""A linear model's penalised risk, as a function of the solver's coordinates θ."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses
from rad_jax.core.arrays import Flag, Number
from rad_jax.core.groups import Group
from rad_jax.solvers.linear import smoothing
from rad_jax.solvers.linear.design import Block, Design

ZERO_ZONE = 1 / 16
"""The L1 penalty's kink is rounded over this share of the width, in units of the scores."""


class Problem(NamedTuple):
    """plain·means + max(0, bracket·means) + θ·(ridge θ) / 2 + lasso·|θ|, of the loss's means.

    Attributes:
        design: The split.
        loss: The loss of a margin.
        plain: Each mean's weight outside the clip. An objective with no clip has it all here.
        bracket: Each mean's weight inside the clip, or None.
        ridge: Each coordinate's weight in the L2 penalty, doubled.
        lasso: Its weight in the L1 penalty, or None.
    """

    design: Design
    loss: losses.Choice
    plain: Array
    bracket: Array | None
    ridge: Array
    lasso: Array | None

    @property
    def smooth(self) -> Flag:
        """Whether there are no kinks to round."""
        if self.bracket is not None or self.lasso is not None:
            return False
        return self.loss.trait(lambda loss: loss.smooth)

    def _combined(self, coefficients: Array, theta: Array) -> Array:
        per_cost = self.design.per_cost(coefficients)

        def of_block(block: Block) -> Array:
            margins = theta @ block.signed
            return _sum(self.loss.switch(lambda loss: block.spread(per_cost) * loss(margins)))

        return self.design.total(of_block)

    def value(self, theta: Array) -> Array:
        """The objective, with no rounding."""
        value = self._combined(self.plain, theta) + self.ridge @ theta**2 / 2
        if self.bracket is not None:
            value += jnp.maximum(self._combined(self.bracket, theta), 0)
        return value if self.lasso is None else value + self.lasso @ abs(theta)

    def evaluate(self, theta: Array, width: Array) -> tuple[Array, Array, Array]:
        """The gradient with kinks rounded to this width, what that rounding may cost, and roughly
        what the weights gain over a constant score."""
        coefficients, gradient, rounding = self.plain, self.ridge * theta, jnp.zeros_like(width)
        if self.bracket is not None:
            bracket = self._combined(self.bracket, theta)
            share = jnp.clip(0.5 + bracket / (2 * width), 0, 1)
            coefficients += share * self.bracket
            rounding += jnp.maximum(bracket, 0) - share * bracket
        if self.lasso is not None:
            sign = jnp.clip(theta / self.zone(width), -1, 1)
            gradient += self.lasso * sign
            # Zeroing the weights in the zone moves the scores, by this root mean square.
            dropped = theta - self.zeroed(theta, width)
            moved = jnp.sqrt(abs(dropped @ self.design.moments.mean(0) @ dropped))
            curved = self.loss.trait(lambda loss: loss.smooth) & (self.bracket is None)
            rounding += self.lasso @ (abs(theta) - sign * theta) + jnp.where(
                curved, moved**2, moved / 2
            )
        of_risk, of_kinks = self._risk_gradient(coefficients, theta, width)
        # Optimal weights gain at least their own L2 penalty. With none, their size stands in.
        curvature = self.ridge / 2 + jnp.diagonal(self.design.moments[Group.ANOMALY]) / 100
        return gradient + of_risk, rounding + of_kinks, curvature.at[-1].set(0) @ theta**2

    def _risk_gradient(
        self, coefficients: Array, theta: Array, width: Array
    ) -> tuple[Array, Array]:
        per_cost = self.design.per_cost(coefficients)

        def of_block(block: Block) -> tuple[Array, Array]:
            margins = theta @ block.signed

            def derivatives(loss: losses.Loss) -> tuple[Array, Array]:
                pull = block.spread(per_cost) * smoothing.slope(loss, margins, width)
                if loss.smooth:
                    return pull, jnp.zeros_like(width)
                return pull, _sum(
                    block.spread(abs(per_cost)) * smoothing.error(loss, margins, width)
                )

            pull, rounding = self.loss.switch(derivatives)
            # The barrier keeps XLA from swapping the product's sides, which halves its CPU speed.
            return jax.lax.optimization_barrier(block.signed @ pull), rounding

        return self.design.total(of_block)

    def zone(self, width: Number) -> Array:
        """How near zero each weight must be for the rounded L1 penalty to treat it as zero."""
        sizes = self.design.coordinate_sizes
        return ZERO_ZONE * width / jnp.where(sizes > 0, sizes, 1)

    def zeroed(self, theta: Array, width: Array) -> Array:
        """θ with exact zeros where the L1 penalty holds it at its kink."""
        if self.lasso is None:
            return theta
        return jnp.where((self.lasso > 0) & (abs(theta) < self.zone(width)), 0, theta)

    def best_constant(self, has_intercept: bool, near: Array) -> tuple[Array, Array]:
        """The best constant score, and its objective.

        It is sought among the eighths from -16 to 16 and at `near`, and then on ever finer grids,
        as a user's loss may have its kink anywhere.
        """
        steps = jnp.arange(-128, 129, dtype=self.ridge.dtype)

        def refined(best: tuple[Array, Array], spacing: Array) -> tuple[tuple[Array, Array], None]:
            levels = has_intercept * jnp.append(best[0] + steps * spacing, near)
            means = self.loss(jnp.outer(self.design.signs, levels))
            values = self.plain @ means + self.ridge[-1] * levels**2 / 2
            if self.bracket is not None:
                values += jnp.maximum(self.bracket @ means, 0)
            if self.lasso is not None:
                values += self.lasso[-1] * abs(levels)
            # A gain that is only rounding mustn't move a level that is exact.
            gains = values.min() < best[1] - jnp.finfo(steps.dtype).eps * abs(values.min())
            return jax.tree.map(
                partial(jnp.where, gains), (levels[values.argmin()], values.min()), best
            ), None

        start = jnp.zeros((), steps.dtype), jnp.full((), jnp.inf, steps.dtype)
        return jax.lax.scan(refined, start, 2.0 ** jnp.array([-3, -10, -17, -24], steps.dtype))[0]


def _sum(values: Array) -> Array:
    """A sum, as a product: before a sum, XLA's CPU backend cuts the arithmetic into many passes."""
    return values @ jnp.ones_like(values)
