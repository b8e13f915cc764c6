"""Estimating the pool's anomaly share from held-out scores."""

from typing import NamedTuple

import numpy as np

from rad_jax.core import checks
from rad_jax.core.arrays import ArrayInput
from rad_jax.core.groups import Groups
from rad_jax.core.settings import real
from rad_jax.priors import checking


class PriorEstimate(NamedTuple):
    """The pool's anomaly share, and what goes with it.

    Attributes:
        estimate: The share.
        low, high: An interval for it. If the checked anomalies are typical ones, the true share is
            at most `high` with probability 1 - δ, whatever the scores' distributions.
        threshold: The lowest score among that share of the pool's rows, from the top.
    """

    estimate: float
    low: float
    high: float
    threshold: float


def estimate_prior(scores: ArrayInput, groups: Groups, delta: float = 0.1) -> PriorEstimate:
    """The share of anomalies in the pool, by the estimator that `Detector` uses.

    It takes the chance of an anomaly to be a logistic curve of the score. The checked rows may have
    been sampled, reported, or picked for their high scores, and checked normals aren't needed.

    Args:
        scores: Of rows that the model wasn't fitted on. Training rows' scores bias it downwards.
        groups: Their groups.
        delta: The interval's chance of failing.

    Returns:
        The `estimate`, an interval from `low` to `high`, and the `threshold` where it starts.

    >>> scores = np.random.default_rng(0).normal(size=2100) + 6 * (np.arange(2100) < 500)
    >>> is_checked = np.arange(2100) < 100
    >>> round(estimate_prior(scores, Groups(anomaly=is_checked, unlabeled=~is_checked)).estimate, 1)
    0.2
    """
    level = 1 - real(0, 1, "()")("delta", delta)
    values = np.asarray(checks.as_vector("scores", scores), float)
    masks = np.stack(groups.checked(len(values)))
    values, states = values[masks.any(0)], masks[:, masks.any(0)].argmax(0)
    _, anomalies, pool = masks.sum(1)
    if not (anomalies and pool and np.isfinite(values).all()):
        raise ValueError("estimate_prior needs finite scores of anomalies and of unlabeled rows.")
    account = checking.explain(values, states, level)
    in_table = np.array([account.share, *account.interval]) * len(values)
    estimate, low, high = ((in_table - anomalies) / pool).clip(0, 1).tolist()
    ranked = np.sort(values[states == checking.UNLABELED])
    high = max(high, _upper_bound(np.sort(values[states == checking.ANOMALY]), ranked, 1 - level))
    return PriorEstimate(estimate, low, high, float(ranked[-max(round(estimate * pool), 1)]))


def _upper_bound(anomalies: np.ndarray, pool: np.ndarray, delta: float) -> float:
    """The bound of Garg et al. (2021), from sorted scores: the share is at most the pool's part
    above any score, over the anomalies' part above it."""
    of_anomalies, of_pool = (1 - s.searchsorted(anomalies) / len(s) for s in (anomalies, pool))
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, these errors hold at all scores at once.
    errors = np.sqrt(np.log(4 / delta) / 2 / np.array([len(anomalies), len(pool)]))
    return min(
        float(((of_pool + errors[1]) / np.maximum(of_anomalies - errors[0], 1e-12)).min()), 1
    )
