import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import rad_jax as rad
from rad_jax.detector.decisions import review
from tests.reference import table

(X, TRUTH), (NEW, NEW_TRUTH) = (table(seed, 5000, share=0.08, shift=1.5) for seed in (0, 1))
AT_RANDOM = np.random.default_rng(2).random(len(X)) < 0.05


def fit(checked):
    return rad.Detector().fit(X, np.where(checked, np.where(TRUTH, "anomaly", "normal"), None))


@pytest.mark.parametrize("strategy", ["top", pytest.param("doubtful", marks=pytest.mark.slow)])
def test_rounds_of_review_keep_recall_the_share_and_the_rates(strategy):
    checked = AT_RANDOM.copy()
    first = detector = fit(checked)
    for _ in range(2):
        rows = detector.suggest_labels(100, strategy)
        assert len(set(rows) - set(np.flatnonzero(checked))) == 100
        checked[rows] = True
        detector = fit(checked)
    before, after = first.predict(NEW), detector.predict(NEW)
    assert after[NEW_TRUTH].mean() > before[NEW_TRUTH].mean() - 0.05
    assert detector.predict_proba(NEW)[:, 1].mean() == pytest.approx(0.08, rel=0.3)
    auroc = roc_auc_score(NEW_TRUTH, detector.decision_function(NEW))
    assert detector.summary().auroc == pytest.approx(auroc, abs=0.05)

    changes = detector.alert_changes(first, NEW)
    assert {*changes.kept, *changes.added} == set(np.flatnonzero(after))
    assert {*changes.kept, *changes.dropped} == set(np.flatnonzero(before))
    false_alarms = detector.set_threshold(false_alarm_rate=0.02).predict(NEW)[~NEW_TRUTH]
    assert 0.008 < false_alarms.mean() < 0.03


def test_each_strategy_by_hand():
    log_odds, pool = np.array([9, 3, 3, -0.5, 1, -4]), np.arange(1, 6)
    assert review.suggest(log_odds, pool, 3, "top").tolist() == [1, 4, 3]  # Row 2 is a copy.
    assert review.suggest(log_odds, pool, 2, "doubtful").tolist() == [3, 4]
    assert sorted(review.suggest(log_odds, pool, 99, "random")) == pool.tolist()
    with pytest.raises(ValueError, match="Unknown strategy 'best'"):
        review.suggest(log_odds, pool, 1, "best")
