"""How far the estimators can be from the true risk: Proposition 1, and Theorems 2 and 3.

All assume the true prior, independent samples and |score| <= `score_bound`. Those for R1 also
assume that the expected P+ is at least `rho` > 0. `sizes` is (n_P, n_N, n_U).
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses, risks
from rad_jax.core import checks
from rad_jax.core.arrays import ArrayInput, Number
from rad_jax.core.settings import real, refuse_unknown, whole
from rad_jax.losses import LossLike

PerGroup = Sequence[Number]
"""One number each for the checked normals, the checked anomalies and the pool."""

_IS_CLIPPED = {"unbiased": False, "nonnegative": True}
_parse_delta = real(0, 1, "()")
_parse_size = real(0)


def _weighted(a: Number, anomaly_prior: Number, values: PerGroup | Array) -> Array:
    """(1 - a) pp × P's value + (1 + a) pn × N's + a × U's. A group of no weight may be empty."""
    a, pn = risks.checked_numbers(a, anomaly_prior)
    weights = jnp.stack([(1 - a) * (1 - pn), (1 + a) * pn, a])
    return jnp.where(weights > 0, weights * jnp.asarray(values), 0).sum()


def _largest(loss: LossLike, score_bound: Number) -> Array:
    return losses.facts(loss, "largest")[0](_parse_size("score_bound", score_bound))


def _spread(
    loss: LossLike, a: Number, prior: Number, sizes: PerGroup, bound: Number, delta: Number, k: int
) -> Array:
    """C √(ln(k / δ) / 2) χ."""
    chi = _weighted(a, prior, jnp.asarray(sizes, float) ** -0.5)
    return _largest(loss, bound) * jnp.sqrt(jnp.log(k / _parse_delta("delta", delta)) / 2) * chi


def bias_bound(
    loss: LossLike,
    a: Number,
    anomaly_prior: Number,
    sizes: PerGroup,
    score_bound: Number,
    rho: Number,
) -> Array:
    """(21): ε, where 0 <= E[R1] - R <= ε for a fixed model.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        sizes: The numbers of checked normals, checked anomalies and unlabeled rows.
        score_bound: The largest size of a score.
        rho: A lower bound on the expected P+.

    Returns:
        ε.

    >>> round(float(bias_bound("sigmoid", 0.5, 0.2, (100, 10, 1000), 1.0, rho=0.05)), 3)
    0.022
    """
    (a, pn), largest = risks.checked_numbers(a, anomaly_prior), _largest(loss, score_bound)
    _, anomalies, unlabeled = jnp.asarray(sizes, float)
    margin = (1 - pn) * _parse_size("rho", rho) / largest
    return a * pn * largest * jnp.exp(-2 * margin**2 / (1 / unlabeled + pn**2 / anomalies))


def _bias(
    risk: str, rho: Number | None, given: tuple[LossLike, Number, Number, PerGroup, Number]
) -> Array | None:
    """The bound on a risk's bias, or None for one that isn't clipped, and so has none."""
    refuse_unknown("risk", [risk], _IS_CLIPPED)
    if _IS_CLIPPED[risk] != (rho is not None):
        raise ValueError("Give rho with risk='nonnegative', and only then.")
    return None if rho is None else bias_bound(*given, rho)


def deviation_bound(
    loss: LossLike,
    a: Number,
    anomaly_prior: Number,
    sizes: PerGroup,
    score_bound: Number,
    *,
    delta: Number = 0.05,
    risk: str = "unbiased",
    rho: Number | None = None,
) -> Array:
    """(22) and (23): a bound on |R2 - R| or |R1 - R| for a fixed model, with probability 1 - δ.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        sizes: The numbers of checked normals, checked anomalies and unlabeled rows.
        score_bound: The largest size of a score.
        delta: The chance that the bound fails.
        risk: "unbiased" for R2, or "nonnegative" for R1.
        rho: For R1 alone: a lower bound on the expected P+.

    Returns:
        The bound.

    >>> round(float(deviation_bound("sigmoid", 0.5, 0.2, (100, 10, 1000), 1.0)), 2)
    0.15
    """
    given = loss, a, anomaly_prior, sizes, score_bound
    bias = _bias(risk, rho, given)
    return _spread(*given, delta, 2) + (0 if bias is None else bias)


def estimation_bound(
    loss: LossLike,
    a: Number,
    anomaly_prior: Number,
    sizes: PerGroup,
    score_bound: Number,
    complexities: PerGroup,
    *,
    delta: Number = 0.05,
    risk: str = "unbiased",
    rho: Number | None = None,
) -> Array:
    """Theorems 3 (R2) and 2 (R1): how much the minimiser's true risk can exceed the class's best.

    Theorem 2 needs a class that is closed under negation.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        sizes: The numbers of checked normals, checked anomalies and unlabeled rows.
        score_bound: The largest size of a score.
        complexities: The class's Rademacher complexity on each of those groups.
        delta: The chance that the bound fails.
        risk: "unbiased" for R2, or "nonnegative" for R1.
        rho: For R1 alone: a lower bound on the expected P+.

    Returns:
        The bound, which holds with probability 1 - δ.

    >>> sizes, complexities = (100, 10, 1000), (0.1, 0.3, 0.03)
    >>> round(float(estimation_bound("sigmoid", 0.5, 0.2, sizes, 1.0, complexities)), 2)
    0.49
    """
    given = loss, a, anomaly_prior, sizes, score_bound
    capacity = losses.facts(loss, "lipschitz")[0](score_bound) * _weighted(
        a, anomaly_prior, complexities
    )
    if (bias := _bias(risk, rho, given)) is not None:
        return 8 * capacity + 2 * _spread(*given, delta, 2) + 2 * bias
    return 4 * capacity + 2 * _spread(*given, delta, 6)


def linear_rademacher_bound(x: ArrayInput, norm_bound: Number) -> Array:
    """B max‖x‖ / √n, which bounds the complexity of linear models with ‖w‖ <= B on these rows.

    Args:
        x: One group's rows, of shape (n, ...).
        norm_bound: B.

    Returns:
        The bound.

    >>> float(linear_rademacher_bound([[3.0, 4.0]] * 4, norm_bound=2))
    5.0
    """
    rows = _flat(x)
    return norm_bound * jnp.linalg.norm(rows, axis=1).max() / len(rows) ** 0.5


def rademacher_estimate(
    key: Array, x: ArrayInput, norm_bound: Number | None = None, draws: int = 500
) -> Array:
    """A Monte Carlo estimate of the empirical Rademacher complexity on the rows of `x`.


    Args:
        key: Draws the signs.
        x: Shape (n, ...).
        norm_bound: If given, the class is the linear models with ‖w‖ at most this. Otherwise each
            column of `x` holds one model's scores, and the class is those models.
        draws: How many vectors of signs to average over.

    Returns:
        The estimate.

    >>> float(rademacher_estimate(jax.random.key(0), [[3.0, 4.0]], norm_bound=1))
    5.0
    """
    rows = _flat(x)

    def supremum(key: Array) -> Array:
        signs = jax.random.rademacher(key, (len(rows),), rows.dtype)
        mean = jnp.dot(signs, rows, precision="highest") / len(rows)
        return mean.max() if norm_bound is None else norm_bound * jnp.linalg.norm(mean)

    keys = jax.random.split(key, whole(1)("draws", draws))
    return jax.lax.map(supremum, keys, batch_size=min(draws, 20)).mean()


def _flat(x: ArrayInput) -> Array:
    return jnp.asarray(checks.as_rows("x", x), float).reshape(checks.count_of(x), -1)
