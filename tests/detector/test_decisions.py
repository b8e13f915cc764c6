import numpy as np
import pytest
from scipy.special import expit, logit, ndtr

import rad_jax as rad
from rad_jax.detector import thresholds
from rad_jax.detector.calibration import calibrate
from rad_jax.detector.summary import _auroc
from tests.reference import partly_labeled, table

X, TRUTH = table()


def test_the_conformal_threshold_by_hand():
    scores, groups = np.arange(120.0), np.repeat([0, 1], [99, 21])
    for rate, highest_unflagged in [(0.01, 98), (0.0199, 98), (0.02, 97)]:
        found = thresholds.threshold("false_alarm_rate", rate, scores, groups)
        assert found == pytest.approx(highest_unflagged, abs=1e-3)


@pytest.mark.slow
def test_rates_hold_and_probabilities_beat_a_constant_over_repeated_splits():
    (x, truth), found = table(99, rows=4000), []
    for seed in range(8):
        train, is_anomaly = table(seed, rows=1500)
        detector = rad.Detector(false_alarm_rate=0.01, random_state=seed)
        false_alarms = detector.fit(train, partly_labeled(is_anomaly, seed=seed)).predict(x[~truth])
        chance = detector.predict_proba(x)[:, 1]
        alerts = detector.set_threshold(alert_budget=0.05).predict(x)
        found.append(
            [false_alarms.mean(), alerts.mean(), chance.mean(), np.mean((chance - truth) ** 2)]
        )
    false_alarms, alerts, chance, brier = np.mean(found, 0)
    assert 0.002 < false_alarms < 0.013
    assert (alerts, chance) == (pytest.approx(0.05, abs=0.01), pytest.approx(0.15, abs=0.02))
    assert brier < 0.6 * truth.var()


@pytest.mark.parametrize(("share", "anomalies"), [(0.03, 300), (0.3, 50)])
def test_the_share_is_the_pools_though_the_labels_are_no_fair_sample(share, anomalies):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [600, anomalies, 9000])
    truth = np.where(groups == 2, rng.random(len(groups)) < share, groups)
    scores = rng.normal(3 * truth)
    found = calibrate(scores, groups, None)
    assert found.interval[0] < share < found.interval[1] < 2 * found.interval[0]
    exact = expit(3 * scores - 4.5 + logit(share))
    assert abs(expit(found.log_odds(scores)) - exact)[groups == 2].mean() < 0.04


@pytest.mark.slow
def test_a_given_share_and_a_cost():
    labels = partly_labeled(TRUTH)
    detector = rad.Detector(anomaly_share=0.02, cost_ratio=9).fit(X, labels)
    pool = expit(detector.held_out_scores_[~labels.astype(bool)])
    assert pool.mean() == pytest.approx(0.02, rel=0.05)
    np.testing.assert_array_equal(detector.predict(X), detector.predict_proba(X)[:, 1] > 0.1)


def test_requests_that_the_labels_cannot_back():
    labels = ["anomaly"] * 3 + [None] * 499 + ["normal"] * 98
    for params, message in [
        ({"false_alarm_rate": 0.01}, "at least 99 checked normals.*there are 98"),
        ({"alert_budget": 0.001}, "at least 999 rows"),
        ({"alert_budget": 0.1, "cost_ratio": 2}, "only one of"),
        ({"alert_budget": 50}, r"in \(0, 1\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            rad.Detector(**params).fit(X, labels)
    with pytest.warns(UserWarning, match="3 checked anomalies are too few"):
        rad.Detector(cost_ratio=5).fit(X, labels)


def test_the_auroc_interval_covers():
    rng, true = np.random.default_rng(0), ndtr(1.5 / 2**0.5)
    found = np.array([_auroc(rng.normal(1.5, size=8), rng.normal(size=60)) for _ in range(300)])
    assert 0.92 < np.mean((found[:, 1] < true) & (true < found[:, 2])) < 0.995
