"""When a penalty keeps R2 from going negative: condition (16), Theorem 1, and a free intercept.

Theorem 1 needs every coefficient to be penalised. The results for a free intercept aren't the
paper's. They rest on R2 >= a H(pp) - a pn b1 D ‖w‖, where H is the loss's `least_risk`, and D is a
distance between the anomalies and the pool in the norm dual to ‖w‖.
"""

from typing import NamedTuple, SupportsFloat

import jax.numpy as jnp
import numpy as np

from rad_jax import losses, risks
from rad_jax.core import checks
from rad_jax.core.arrays import ArrayInput, Number
from rad_jax.losses import LossLike


class Condition(NamedTuple):
    """Whether a loss meets condition (16) with these constants. It is true or false accordingly."""

    holds: bool
    b1: float
    b2: float
    b3: float

    def __bool__(self) -> bool:
        return self.holds


def check_condition(
    loss: LossLike, b1: float | None = None, b2: float | None = None, b3: float | None = None
) -> Condition:
    """Test f(-t) - f(t) >= -b1 |t| and f(-t) >= b2 (b3 - |t|) numerically, for |t| up to 10,000.

    Args:
        loss: A loss's name, or any elementwise function of margins.
        b1, b2, b3: The constants to test. By default the loss's own, or else fitted on |t| <= 100.

    Returns:
        Whether it `holds`, and the three constants.

    >>> check_condition("hinge"), check_condition(lambda z: jnp.exp(-z)).holds
    (Condition(holds=True, b1=2, b2=1, b3=1), False)
    """
    loss = losses.get(loss)
    t = np.concatenate([np.geomspace(1e-2, 1e4, 2000), np.arange(1, 641) / 64])
    t = np.concatenate([t, -t]).astype(np.float32).astype(float)
    left, right, size = np.asarray(loss(-t), float), np.asarray(loss(t), float), abs(t)
    near, at_zero = size <= 100, float(loss(0.0))
    with np.errstate(invalid="ignore", divide="ignore"):
        b1 = _first(b1, loss.b1, 1.01 * ((right - left) / size)[near].max())
        b2 = _first(b2, loss.b2, 1.01 * ((at_zero - left) / size)[near].max())
        b3 = _first(b3, loss.b3, np.divide(at_zero, b2))
        slack = 1e-6 * (abs(left) + abs(right) + size)
        met = (left - right + slack >= -b1 * size) & (left + slack >= b2 * (b3 - size))
    positive = all(0 < b < np.inf for b in (b1, b2, b3))
    return Condition(bool(positive and met.all() and np.isfinite(left).all()), b1, b2, b3)


def _first(given: float | None, known: float | None, fitted: SupportsFloat) -> float:
    return next(value for value in (given, known, float(fitted)) if value is not None)


def _theorem_1(loss: LossLike, a: Number, anomaly_prior: Number) -> tuple[Number, Number]:
    """(1 - a) pn b2 b3 and K pn, with K = (1 - a) b2 + a b1."""
    b1, b2, b3 = losses.facts(loss, "b1", "b2", "b3")
    a, pn = risks.checked_numbers(a, anomaly_prior)
    return (1 - a) * pn * b2 * b3, ((1 - a) * b2 + a * b1) * pn


def anomaly_term_bound(
    loss: LossLike, a: Number, anomaly_prior: Number, mean_size: Number
) -> Number:
    """Theorem 1 (i): a lower bound on pn N- - a pn N+, given the mean of |score| over N.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        mean_size: That mean.

    Returns:
        The bound.

    >>> round(anomaly_term_bound("hinge", 0.5, 0.2, mean_size=1.0), 6)
    -0.2
    """
    floor, slope = _theorem_1(loss, a, anomaly_prior)
    return floor - slope * mean_size


def l2_threshold(loss: LossLike, a: Number, anomaly_prior: Number, radius: Number) -> Number:
    """Theorem 1 (iii): an l2 that makes R2 + l2 ‖w‖² >= 0 for every w. It is infinite at a = 1.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        radius: The largest ‖φ‖₂ of a checked anomaly. An intercept must be a penalised feature, and
            count in it.

    Returns:
        The least such l2 that the theorem gives.

    >>> round(float(l2_threshold("hinge", 0.5, 0.2, radius=1.0)), 6)
    0.225
    """
    floor, slope = _theorem_1(loss, a, anomaly_prior)
    return jnp.divide((slope * radius) ** 2, 4 * floor)


def l1_threshold(loss: LossLike, a: Number, anomaly_prior: Number, radius: Number) -> Number:
    """Theorem 1 (iii) for l1 ‖w‖₁, with the same conditions.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        radius: The largest ‖φ‖∞ of a checked anomaly.

    Returns:
        The least l1 that the theorem gives.

    >>> round(l1_threshold("hinge", 0.5, 0.2, radius=1.0), 6)
    0.3
    """
    return _theorem_1(loss, a, anomaly_prior)[1] * radius


def group_distance(loss: LossLike, anomaly: ArrayInput, unlabeled: ArrayInput) -> float:
    """D for an L2 penalty: the distance between the two groups' means for a linear-odd loss, and
    otherwise the mean distance between their rows.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        anomaly, unlabeled: The two groups' features, of shape (rows, ...).

    Returns:
        D.

    >>> group_distance("square", [[3.0, 4.0]], [[1.0, 0.0], [-1.0, 0.0]])
    5.0
    """
    from scipy.spatial.distance import cdist

    n, u = (np.asarray(checks.as_rows("A group", x), float) for x in (anomaly, unlabeled))
    n, u = n.reshape(len(n), -1), u.reshape(len(u), -1)
    if losses.get(loss).linear_odd:
        return float(np.linalg.norm(n.mean(0) - u.mean(0)))
    pieces = np.array_split(n, min(len(n), 1 + len(n) * len(u) // 10**7))
    return sum(float(cdist(piece, u).sum()) for piece in pieces) / (len(n) * len(u))


def _free_intercept(
    loss: LossLike, a: Number, anomaly_prior: Number
) -> tuple[Number, Number, Number]:
    """a, H(pp) and pn b1."""
    b1, least_risk = losses.facts(loss, "b1", "least_risk")
    a, pn = risks.checked_numbers(a, anomaly_prior)
    return a, least_risk(1 - pn), pn * b1


def free_intercept_bound(
    loss: LossLike, a: Number, anomaly_prior: Number, distance: Number, l2: Number
) -> Number:
    """A lower bound on R2 + l2 ‖w‖² with a free intercept.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        distance: D, from `group_distance`.
        l2: The penalty's weight.

    Returns:
        The bound.

    >>> round(float(free_intercept_bound("square", 0.5, 0.2, distance=5.0, l2=1.0)), 6)
    -0.09
    """
    a, least, slope = _free_intercept(loss, a, anomaly_prior)
    pull = a * slope * distance
    return a * least - jnp.where(pull > 0, jnp.divide(pull**2, 4 * l2), 0)


def free_intercept_l2_threshold(
    loss: LossLike, a: Number, anomaly_prior: Number, distance: Number
) -> Number:
    """The l2 at which `free_intercept_bound` is zero.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        distance: D, from `group_distance`.

    Returns:
        That l2.

    >>> round(free_intercept_l2_threshold("square", 0.5, 0.2, distance=5.0), 6)
    1.5625
    """
    a, least, slope = _free_intercept(loss, a, anomaly_prior)
    return a * (slope * distance) ** 2 / (4 * least)


def free_intercept_l1_threshold(
    loss: LossLike, a: Number, anomaly_prior: Number, distance: Number
) -> Number:
    """An l1 that keeps the objective non-negative.

    Args:
        loss: A loss's name, or a `Loss` with the facts that this needs.
        a, anomaly_prior: As in `rad.unbiased_risk`.
        distance: The largest D of one feature.

    Returns:
        That l1.

    >>> round(free_intercept_l1_threshold("square", 0.5, 0.2, distance=5.0), 6)
    1.0
    """
    a, _, slope = _free_intercept(loss, a, anomaly_prior)
    return a * slope * distance
