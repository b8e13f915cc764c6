"""When a penalty keeps R2 from going negative: condition (16), Theorem 1, and a free intercept.

Theorem 1 needs every coefficient to be penalised. The results for a free intercept aren't the
paper's. They rest on R2 >= a H(pp) - a pn b1 D ‖w‖, where H is the loss's `least_risk`, and D is a
distance between the anomalies and the pool in the norm dual to ‖w‖.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from rad_jax import losses, risks
from rad_jax.core import checks


class Condition(NamedTuple):
    """Whether a loss meets condition (16) with these constants. It is true or false accordingly."""

    holds: bool
    b1: float
    b2: float
    b3: float

    def __bool__(self) -> bool:
        return self.holds


def check_condition(
    loss: Any, b1: float | None = None, b2: float | None = None, b3: float | None = None
) -> Condition:
    """Test f(-t) - f(t) >= -b1 |t| and f(-t) >= b2 (b3 - |t|) numerically, for |t| up to 10,000.

    Constants that are neither given nor known for the loss are fitted on |t| <= 100.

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


def _first(given: float | None, known: float | None, fitted: Any) -> float:
    return next(value for value in (given, known, float(fitted)) if value is not None)


def _theorem_1(loss: Any, a: Any, anomaly_prior: Any) -> tuple[Any, Any]:
    """(1 - a) pn b2 b3 and K pn, with K = (1 - a) b2 + a b1."""
    b1, b2, b3 = losses.facts(loss, "b1", "b2", "b3")
    a, pn = risks.checked_numbers(a, anomaly_prior)
    return (1 - a) * pn * b2 * b3, ((1 - a) * b2 + a * b1) * pn


def anomaly_term_bound(loss: Any, a: Any, anomaly_prior: Any, mean_size: Any) -> Any:
    """Theorem 1 (i): a lower bound on pn N- - a pn N+, given the mean of |score| over N."""
    floor, slope = _theorem_1(loss, a, anomaly_prior)
    return floor - slope * mean_size


def l2_threshold(loss: Any, a: Any, anomaly_prior: Any, radius: Any) -> Any:
    """Theorem 1 (iii): an l2 that makes R2 + l2 ‖w‖² >= 0 for every w. It is infinite at a = 1.

    `radius` is the largest ‖φ‖₂ of a checked anomaly. An intercept must be a penalised feature, and
    count in it.

    >>> round(float(l2_threshold("hinge", 0.5, 0.2, radius=1.0)), 6)
    0.225
    """
    floor, slope = _theorem_1(loss, a, anomaly_prior)
    return jnp.divide((slope * radius) ** 2, 4 * floor)


def l1_threshold(loss: Any, a: Any, anomaly_prior: Any, radius: Any) -> Any:
    """Theorem 1 (iii) for l1 ‖w‖₁, where `radius` is the largest ‖φ‖∞ of a checked anomaly."""
    return _theorem_1(loss, a, anomaly_prior)[1] * radius


def group_distance(loss: Any, anomaly: Any, unlabeled: Any) -> float:
    """D for an L2 penalty: the distance between the two groups' means for a linear-odd loss, and
    otherwise the mean distance between their rows."""
    from scipy.spatial.distance import cdist

    n, u = (np.asarray(checks.as_rows("A group", x), float) for x in (anomaly, unlabeled))
    n, u = n.reshape(len(n), -1), u.reshape(len(u), -1)
    if losses.get(loss).linear_odd:
        return float(np.linalg.norm(n.mean(0) - u.mean(0)))
    pieces = np.array_split(n, min(len(n), 1 + len(n) * len(u) // 10**7))
    return sum(float(cdist(piece, u).sum()) for piece in pieces) / (len(n) * len(u))


def _free_intercept(loss: Any, a: Any, anomaly_prior: Any) -> tuple[Any, Any, Any]:
    """a, H(pp) and pn b1."""
    b1, least_risk = losses.facts(loss, "b1", "least_risk")
    a, pn = risks.checked_numbers(a, anomaly_prior)
    return a, least_risk(1 - pn), pn * b1


def free_intercept_bound(loss: Any, a: Any, anomaly_prior: Any, distance: Any, l2: Any) -> Any:
    """A lower bound on R2 + l2 ‖w‖² with a free intercept. `distance` is `group_distance`."""
    a, least, slope = _free_intercept(loss, a, anomaly_prior)
    pull = a * slope * distance
    return a * least - jnp.where(pull > 0, jnp.divide(pull**2, 4 * l2), 0)


def free_intercept_l2_threshold(loss: Any, a: Any, anomaly_prior: Any, distance: Any) -> Any:
    """The l2 at which `free_intercept_bound` is zero."""
    a, least, slope = _free_intercept(loss, a, anomaly_prior)
    return a * (slope * distance) ** 2 / (4 * least)


def free_intercept_l1_threshold(loss: Any, a: Any, anomaly_prior: Any, distance: Any) -> Any:
    """An l1 that keeps the objective non-negative. `distance` is the largest D of one feature."""
    a, _, slope = _free_intercept(loss, a, anomaly_prior)
    return a * slope * distance
