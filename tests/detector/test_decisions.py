import re

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr

import rad_jax as rad
from rad_jax.detector.decisions import thresholds
from rad_jax.detector.decisions.summary import _auroc
from tests.reference import partly_labeled, table

X, TRUTH = table()


def test_the_conformal_threshold_by_hand():
    held_out = thresholds.HeldOut(
        np.arange(120.0), np.repeat([0, 1], [99, 21]), np.ones(120), 0.175
    )
    for rate, highest_unflagged in [(0.01, 98), (0.0199, 98), (0.02, 97)]:
        found = thresholds.threshold("false_alarm_rate", rate, held_out)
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


def test_normals_count_for_the_rows_that_they_stand_for():
    """The top 10 of 1,000 normals were all checked, and one in 10 of the rest."""
    scores = np.r_[np.arange(0.0, 990, 10), 990:1000]
    held_out = thresholds.HeldOut(scores, np.zeros(109, int), np.repeat([10, 1], [99, 10]), 0)
    assert thresholds._conformal(*held_out.of(0), 0.01) == pytest.approx(990, abs=1e-3)
    assert thresholds._conformal(*held_out.of(0), 0.05) == pytest.approx(950, abs=1e-3)


@pytest.mark.parametrize(
    ("scores", "flagged"),
    [
        (np.linspace(-5, -1, 100), 9),
        (np.linspace(-4, 1, 100), 20),
        (np.repeat([-3.0, -1], [70, 30]), 30),
        (np.full(100, logit(0.1)), 0),
    ],
    ids=["the share", "all that are likelier than not", "a tied top", "no signal"],
)
def test_the_default_rule_by_hand(scores, flagged):
    held_out = thresholds.HeldOut(scores, np.zeros(100, int), np.ones(100), 0.1)
    assert (scores > thresholds.threshold(None, np.nan, held_out)).sum() == flagged


def test_a_weak_signal_gives_alerts_and_the_summary_foretells_them():
    (x, truth), (new, new_truth) = (table(seed, 6000, share=0.05, shift=0.7) for seed in (0, 1))
    detector = rad.Detector().fit(x, partly_labeled(truth))
    summary, flags = detector.summary(), detector.predict(new)
    assert flags.mean() == pytest.approx(0.05, abs=0.02) == summary.alert_rate
    assert flags[new_truth].mean() == pytest.approx(summary.recall, abs=0.1)
    assert new_truth[flags].mean() == pytest.approx(summary.precision, abs=0.1)

    note = detector.set_threshold(cost_ratio=0.01).summary().notes[0]
    budget = float(re.search(r"catches none.*alert_budget=([\d.]+) ", note)[1])
    assert detector.set_threshold(alert_budget=budget).summary().recall == pytest.approx(
        0.5, abs=0.05
    )


@pytest.mark.slow
def test_a_given_share_and_a_cost():
    labels = partly_labeled(TRUTH)
    detector = rad.Detector(anomaly_share=0.02, cost_ratio=9).fit(X, labels)
    assert expit(detector.held_out_scores_).mean() == pytest.approx(0.02, rel=0.05)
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
    found = np.array(
        [
            _auroc(rng.normal(1.5, size=8), np.ones(8), rng.normal(size=60), np.ones(60))
            for _ in range(300)
        ]
    )
    assert 0.92 < np.mean((found[:, 1] < true) & (true < found[:, 2])) < 0.995
