"""R2 of a linear model plus a ridge, as a function of the solver's coordinates θ."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses
from rad_jax.solvers import smoothing
from rad_jax.solvers.design import Block, Design


class Problem(NamedTuple):
    """Σ over terms of coefficient × mean loss, plus θ·(ridge θ) / 2."""

    design: Design
    coefficients: Array
    ridge: Array
    loss: losses.Choice

    def value(self, theta: Array) -> Array:
        """The objective, with no rounding."""
        per_cost = self.design.per_cost(self.coefficients)

        def risk(block: Block) -> Array:
            margins = theta @ block.signed
            return _sum(self.loss.switch(lambda loss: block.spread(per_cost) * loss(margins)))

        return self.design.total(risk) + self.ridge @ theta**2 / 2

    def evaluate(self, theta: Array, width: Array) -> tuple[Array, Array]:
        """The gradient with kinks rounded to this width, and what that rounding may cost."""
        per_cost = self.design.per_cost(self.coefficients)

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

        gradient, rounding = self.design.total(of_block)
        return gradient + self.ridge * theta, rounding

    def nearly_constant(self, like: Array, spread: Array) -> Array:
        """The best constant score, plus the weights of `like` shrunk to scores of this spread."""
        levels = jnp.arange(-128, 129, dtype=like.dtype) / 8
        risks = self.coefficients @ self.loss(jnp.outer(self.design.means[:, -1], levels))
        level = levels[jnp.argmin(risks + abs(levels) * spread / 100)]
        direction = like.at[-1].set(0)
        size = jnp.sqrt(direction @ self.design.moments.mean(0) @ direction)
        return (direction * jnp.minimum(1, spread / size)).at[-1].set(level)


def _sum(values: Array) -> Array:
    """A sum, as a product: before a sum, XLA's CPU backend cuts the arithmetic into many passes."""
    return values @ jnp.ones_like(values)
