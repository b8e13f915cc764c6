"""The square loss's exact solution, which also starts and preconditions every other loss."""

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.runtime.devices import factorise
from rad_jax.solvers.linear.design import Design


def solve_square(
    design: Design, coefficients: Array, ridge: Array, has_intercept: bool
) -> tuple[Array, Array]:
    """Minimise coefficients·means + θ·(ridge θ) / 2 under the square loss.

    Returns:
        θ, and a matrix W with WᵀW the inverse of that objective's Hessian.
    """
    hessian = jnp.tensordot(coefficients, design.moments, 1) + jnp.diag(ridge)
    target = coefficients @ design.means
    moves = jnp.ones_like(ridge).at[-1].set(has_intercept)
    hessian = hessian * jnp.outer(moves, moves)

    # A little extra on the diagonal lets constant and duplicated columns factorise with no penalty.
    diagonal = jnp.diagonal(hessian)
    jitter = jnp.where(diagonal > 0, 100 * jnp.finfo(hessian.dtype).eps * diagonal, 1)
    whiten = factorise(_inverse_factor, hessian + jnp.diag(jitter)) * moves
    theta = whiten @ target @ whiten
    return theta + whiten @ (jitter * theta) @ whiten, whiten  # Takes the jitter's bias out.


def _inverse_factor(matrix: Array) -> Array:
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return jax.lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
