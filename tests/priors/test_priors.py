import numpy as np
import pytest

import rad_jax as rad
from tests.reference import partly_labeled, table


def estimate(anomaly, pool):
    is_anomaly = np.arange(len(anomaly) + len(pool)) < len(anomaly)
    return rad.estimate_prior(
        np.r_[anomaly, pool], rad.Groups(anomaly=is_anomaly, unlabeled=~is_anomaly)
    )


def test_classes_far_apart_are_counted():
    rng = np.random.default_rng(0)
    found = estimate(
        rng.normal(9, size=200), np.r_[rng.normal(size=3000), rng.normal(9, size=1000)]
    )
    assert found.estimate == pytest.approx(0.25, rel=0.08)
    assert found.low < 0.25 < found.high < 0.31
    assert 5 < found.threshold < 8


@pytest.mark.parametrize("gap", [1, 7])
def test_the_interval_covers(gap):
    rng = np.random.default_rng(0)
    runs = [
        estimate(rng.normal(gap, size=200), rng.normal(gap * (rng.random(4000) < 0.1)))
        for _ in range(40)
    ]
    point, low, high, _ = np.transpose(runs)
    assert ((low <= 0.1) & (high >= 0.1)).mean() >= 0.9
    if gap == 7:
        assert point.mean() == pytest.approx(0.1, abs=0.008)
        assert (high - low).max() < 0.08


def test_it_is_the_detectors_estimator():
    x, truth = table(rows=1000)
    labels = partly_labeled(truth)
    detector = rad.Detector(rad.shallow("square")).fit(x, labels)
    groups = rad.Groups(labels == "normal", labels == "anomaly", ~labels.astype(bool))
    in_pool = (
        rad.estimate_prior(detector.held_out_scores_, groups).estimate * groups.unlabeled.sum()
    )
    assert (in_pool + groups.anomaly.sum()) / 1000 == pytest.approx(
        detector.anomaly_share_, rel=0.03
    )


def test_it_needs_both_groups():
    with pytest.raises(ValueError, match="anomalies and of unlabeled"):
        estimate([], [1, 2])
