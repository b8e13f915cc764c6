import numpy as np
import pytest

import rad_jax as rad


def estimate(anomaly, pool):
    is_anomaly = np.arange(len(anomaly) + len(pool)) < len(anomaly)
    return rad.estimate_prior(
        np.r_[anomaly, pool], rad.Groups(anomaly=is_anomaly, unlabeled=~is_anomaly)
    )


def test_hand_arithmetic():
    found = estimate([5, 6, 7, 8], [0] * 15 + [5, 6, 7, 8, 9])
    assert (found.estimate, found.threshold) == (0.25, 5)


@pytest.mark.parametrize("gap", [1, 7])
def test_the_interval_covers(gap):
    rng = np.random.default_rng(0)
    runs = [
        estimate(rng.normal(gap, size=200), rng.normal(gap * (rng.random(4000) < 0.1)))
        for _ in range(100)
    ]
    point, low, high, _ = np.transpose(runs)
    assert (high >= 0.1).mean() >= 0.9
    if gap == 7:
        assert (low <= 0.1).mean() >= 0.9
        assert point.mean() == pytest.approx(0.1, abs=0.005)
        assert (high - low).max() < 0.07


def test_it_needs_both_groups():
    with pytest.raises(ValueError, match="anomalies and of unlabeled"):
        estimate([], [1, 2])
