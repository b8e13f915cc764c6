"""How far the estimators can be from the true risk: Proposition 1, and Theorems 2 and 3.

All assume the true prior, independent samples and |score| <= `score_bound`. Those for R1 also
assume that the expected P+ is at least `rho` > 0. `sizes` is (n_P, n_N, n_U).
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses, risks
from rad_jax.core import checks
from rad_jax.core.settings import real, refuse_unknown, whole

_parse_delta = real(0, 1, "()")
_parse_size = real(0)


def _weighted(a: Any, anomaly_prior: Any, values: Any) -> Array:
    """(1 - a) pp × P's value + (1 + a) pn × N's + a × U's. A group of no weight may be empty."""
    a, pn = risks.checked_numbers(a, anomaly_prior)
    weights = jnp.stack([(1 - a) * (1 - pn), (1 + a) * pn, a])
    return jnp.where(weights > 0, weights * jnp.asarray(values), 0).sum()


def _largest(loss: Any, score_bound: Any) -> Array:
    return losses.facts(loss, "largest")[0](_parse_size("score_bound", score_bound))


def _spread(loss: Any, a: Any, prior: Any, sizes: Any, bound: Any, delta: Any, k: int) -> Array:
    """C √(ln(k / δ) / 2) χ."""
    chi = _weighted(a, prior, jnp.asarray(sizes, float) ** -0.5)
    return _largest(loss, bound) * jnp.sqrt(jnp.log(k / _parse_delta("delta", delta)) / 2) * chi


def bias_bound(
    loss: Any, a: Any, anomaly_prior: Any, sizes: Any, score_bound: Any, rho: Any
) -> Array:
    """(21): ε, where 0 <= E[R1] - R <= ε for a fixed model."""
    (a, pn), largest = risks.checked_numbers(a, anomaly_prior), _largest(loss, score_bound)
    _, anomalies, unlabeled = jnp.asarray(sizes, float)
    margin = (1 - pn) * _parse_size("rho", rho) / largest
    return a * pn * largest * jnp.exp(-2 * margin**2 / (1 / unlabeled + pn**2 / anomalies))


def _is_clipped(risk: str, rho: Any) -> bool:
    refuse_unknown("risk", [risk], ["unbiased", "nonnegative"])
    if (risk == "nonnegative") != (rho is not None):
        raise ValueError("Give rho with risk='nonnegative', and only then.")
    return risk == "nonnegative"


def deviation_bound(
    loss: Any,
    a: Any,
    anomaly_prior: Any,
    sizes: Any,
    score_bound: Any,
    *,
    delta: Any = 0.05,
    risk: str = "unbiased",
    rho: Any = None,
) -> Array:
    """(22) and (23): a bound on |R2 - R| or |R1 - R| for a fixed model, with probability 1 - δ."""
    given = loss, a, anomaly_prior, sizes, score_bound
    return _spread(*given, delta, 2) + (bias_bound(*given, rho) if _is_clipped(risk, rho) else 0)


def estimation_bound(
    loss: Any,
    a: Any,
    anomaly_prior: Any,
    sizes: Any,
    score_bound: Any,
    complexities: Any,
    *,
    delta: Any = 0.05,
    risk: str = "unbiased",
    rho: Any = None,
) -> Array:
    """Theorems 3 (R2) and 2 (R1): how much the minimiser's true risk can exceed the class's best.

    It holds with probability 1 - δ. `complexities` is the class's Rademacher complexity on P, N and
    U. Theorem 2 needs a class that is closed under negation.
    """
    given = loss, a, anomaly_prior, sizes, score_bound
    capacity = losses.facts(loss, "lipschitz")[0](score_bound) * _weighted(
        a, anomaly_prior, complexities
    )
    if _is_clipped(risk, rho):
        return 8 * capacity + 2 * _spread(*given, delta, 2) + 2 * bias_bound(*given, rho)
    return 4 * capacity + 2 * _spread(*given, delta, 6)


def linear_rademacher_bound(x: Any, norm_bound: Any) -> Array:
    """B max‖x‖ / √n, which bounds the complexity of linear models with ‖w‖ <= B on these rows."""
    rows = _flat(x)
    return norm_bound * jnp.linalg.norm(rows, axis=1).max() / len(rows) ** 0.5


def rademacher_estimate(key: Array, x: Any, norm_bound: Any = None, draws: int = 500) -> Array:
    """A Monte Carlo estimate of the empirical Rademacher complexity on the rows of `x`.

    With `norm_bound`, the class is the linear models with ‖w‖ at most that. Without it, each column
    of `x` holds one model's scores, and the class is those models.
    """
    rows = _flat(x)

    def supremum(key: Array) -> Array:
        signs = jax.random.rademacher(key, (len(rows),), rows.dtype)
        mean = jnp.dot(signs, rows, precision="highest") / len(rows)
        return mean.max() if norm_bound is None else norm_bound * jnp.linalg.norm(mean)

    keys = jax.random.split(key, whole(1)("draws", draws))
    return jax.lax.map(supremum, keys, batch_size=min(draws, 20)).mean()


def _flat(x: Any) -> Array:
    return jnp.asarray(checks.as_rows("x", x), float).reshape(len(x), -1)
