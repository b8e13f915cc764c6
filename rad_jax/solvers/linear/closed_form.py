"""The square loss's exact solution, which also starts and preconditions every other loss."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.runtime.devices import factorise, on_cpu
from rad_jax.solvers.linear.design import Design

LARGEST_ON_ONE_THREAD = 96
"""OpenBLAS factorises a matrix of under about 100 rows without waking its threads."""
SOLVE_ON_ONE_THREAD = 1000
"""It solves for fewer than 1,024 values likewise. Once woken, its threads spin for a long time."""


def solve_square(
    design: Design, coefficients: Array, ridge: Array, has_intercept: bool
) -> tuple[Array, Array]:
    """Minimise coefficients·means + θ·(ridge θ) / 2 under the square loss.

    Returns:
        θ, and a matrix W with WᵀW the inverse of that objective's Hessian.
    """
    hessian = jnp.tensordot(coefficients, design.moments, 1) + jnp.diag(ridge)
    target = coefficients @ design.mean_columns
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
    solve = partial(jax.lax.linalg.triangular_solve, factor, left_side=True, lower=True)
    size, columns = len(matrix), SOLVE_ON_ONE_THREAD // len(matrix)
    if size <= columns or size > LARGEST_ON_ONE_THREAD or not on_cpu():
        return solve(jnp.eye(size, dtype=matrix.dtype))
    calls = math.ceil(size / columns)
    identity = np.eye(size, calls * columns, dtype=matrix.dtype)
    return jnp.hstack([solve(some) for some in np.hsplit(identity, calls)])[:, :size]
