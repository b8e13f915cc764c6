"""Estimating the pool's anomaly share from held-out scores."""

import math
from typing import Any, NamedTuple

import numpy as np

from rad_jax import checks
from rad_jax.data import Groups
from rad_jax.settings import real


class PriorEstimate(NamedTuple):
    """An anomaly share, an interval for it, and the score above which rows were counted.

    With probability 1 - δ the true share is at most `high`. It is at least `low` only if no normal
    row scores above the threshold; otherwise `low` and the estimate lean high.
    """

    estimate: float
    low: float
    high: float
    threshold: float


def estimate_prior(scores: Any, groups: Groups, delta: float = 0.1) -> PriorEstimate:
    """The best-bin estimate of Garg et al. (2021).

    Above a high score there are mostly anomalies, so the share of the pool that is there, over the
    share of checked anomalies that is there, is the pool's anomaly share.

    Args:
        scores: Of rows that the model wasn't fitted on. Training rows' scores bias it downwards.
        groups: Their groups. Checked normals aren't used.
        delta: The interval's chance of failing.
    """
    scores = np.asarray(checks.as_vector("scores", scores), float)
    _, anomaly, unlabeled = (scores[np.asarray(mask)] for mask in groups.checked(len(scores)))
    if not (len(anomaly) and len(unlabeled)) or np.isnan([*anomaly, unlabeled.sum()]).any():
        raise ValueError("estimate_prior needs scores of anomalies and of unlabeled rows, no NaN.")
    thresholds = np.unique(anomaly)
    q_n, q_u = (1 - np.sort(s).searchsorted(thresholds) / len(s) for s in (anomaly, unlabeled))
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, these errors bound all thresholds at once.
    unit = math.sqrt(math.log(4 / real(0, 1, "()")("delta", delta)) / 2)
    e_n, e_u = unit / math.sqrt(len(anomaly)), unit / math.sqrt(len(unlabeled))
    best = np.argmin((q_u + 1.01 * (e_n + e_u)) / q_n)
    estimate, low = q_u[best] / q_n[best], (q_u[best] - e_u) / min(q_n[best] + e_n, 1)
    high = ((q_u + e_u) / np.maximum(q_n - e_n, 1e-12)).min()
    shares = np.clip([estimate, low, max(high, estimate)], 0, 1).tolist()
    return PriorEstimate(shares[0], shares[1], shares[2], float(thresholds[best]))
