import pickle

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.tree import ExtraTreeRegressor

import rad_jax as rad
from rad_jax.detector.decisions import explanations
from rad_jax.detector.ensemble import forest
from rad_jax.runtime.devices import float64
from tests.reference import ledger, partly_labeled, table

FRAME, LABELS, TRUTH = ledger()
NEW, _, NEW_TRUTH = ledger(1)
X, IS_ANOMALY = table()


def test_it_finds_both_kinds_of_anomaly(fitted):
    assert roc_auc_score(NEW_TRUTH, fitted.decision_function(NEW)) > 0.995
    assert (fitted.predict(NEW) == NEW_TRUTH).mean() > 0.98
    assert fitted.predict(NEW)[fitted.predict_proba(NEW)[:, 1] > 0.5].all()
    assert fitted.predict(NEW[:0]).shape == (0,)
    assert fitted.flags([np.nan])


def test_later_dates_raise_no_alarm(fitted):
    later = NEW.assign(when=NEW.when + np.timedelta64(3000, "D"))
    assert fitted.predict(later[~NEW_TRUTH]).mean() < 0.01


def test_a_rows_score_ignores_the_other_rows(fitted):
    together = fitted.decision_function(NEW[:513])
    for row in (0, 7, 512):
        beside = NEW.iloc[[row, 0]].assign(amount=[NEW.amount[row], 1e300])
        for alone in (NEW[row : row + 1], NEW.iloc[row].to_dict(), beside):
            assert fitted.decision_function(alone)[0] == pytest.approx(together[row], abs=1e-9)


@pytest.mark.slow
def test_a_seed_decides_everything_and_a_new_size_compiles_nothing(fitted, traces):
    rad.Detector().fit(FRAME, LABELS)
    traces.clear()
    other = rad.Detector(random_state=1).fit(FRAME[:700].drop(columns="age"), LABELS[:700])
    assert not traces
    with float64(True):
        again = rad.Detector().fit(FRAME, LABELS)
    np.testing.assert_allclose(again.held_out_scores_, fitted.held_out_scores_, atol=1e-5)
    assert abs(other.decision_function(NEW) - fitted.decision_function(NEW)).max() > 0.1


def test_held_out_scores_see_no_signal_in_random_labels():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(400, 20)), partly_labeled(rng.random(400) < 0.3, 0.6)
    detector = rad.Detector().fit(x, labels)
    low, high = detector.summary().auroc_interval
    assert detector.score(x, labels) > 0.8 > high > 0.5 > low


def test_flat_trees_vote_as_scikit_learns_do(monkeypatch):
    grown, fit = [], ExtraTreeRegressor.fit
    monkeypatch.setattr(
        "sklearn.tree.ExtraTreeRegressor.fit", lambda *a, **k: grown.append(fit(*a, **k)) or a[0]
    )
    x, masks = X.astype(np.float32), np.stack([~IS_ANOMALY, IS_ANOMALY, IS_ANOMALY & False])
    trees = forest.grow(x[::2], masks[:, ::2], np.ones(5), 0, few=0, shrinkage=0)
    trees = jax.device_put(forest.join([trees]))
    expected = np.mean([tree.predict(x.repeat(2, 1)) for tree in grown], 0)
    np.testing.assert_allclose(trees.votes(jax.device_put(x[:, None]))[:, 0], expected, atol=1e-6)


def test_explanations_add_up_and_name_the_cause(fitted):
    rows = NEW[NEW_TRUTH][:8]
    parts = fitted.explain(rows)
    np.testing.assert_allclose(
        parts.sum(axis=1) + parts.attrs["baseline"], fitted.decision_function(rows), atol=1e-3
    )
    assert parts.idxmax(axis=1).equals(
        (rows.channel == "fax").map({True: "channel", False: "amount"})
    )
    assert not parts.id.any()


def test_shapley_values_of_a_product_by_hand():
    def score(x):
        return x[:, 0] * x[:, 1] + x[:, 2] + x[:, 3]

    row, owners = np.array([[2.0, 3, 1, 4]]), np.array([0, 1, 3, 3])
    found = explanations.contributions(score, row, np.zeros((1, 4)), owners, 4)
    np.testing.assert_allclose(found, [[3, 3, 0, 5]])


def test_a_wide_tables_most_unusual_columns_are_told_apart():
    row = np.full((1, 200), 0.01)
    row[0, [150, 199]] = 5, -3
    found = explanations.contributions(lambda x: x.sum(1), row, 0 * row, np.arange(200), 200)
    np.testing.assert_allclose(found, row)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [None, rad.shallow("square"), rad.deep(steps=60)])
def test_saving_keeps_the_encoding_and_the_threshold(recipe, tmp_path):
    detector = rad.Detector(recipe, false_alarm_rate=0.05, labels={"anomaly": {"bad"}})
    rad.save(detector.fit(FRAME, LABELS), tmp_path / "model")
    scores = detector.decision_function(NEW)
    assert roc_auc_score(NEW_TRUTH, scores) > 0.95
    for copy in (rad.load(tmp_path / "model"), pickle.loads(pickle.dumps(detector))):
        np.testing.assert_array_equal(copy.decision_function(NEW), scores)
        assert (str(copy.summary()), repr(copy.recipe)) == (str(detector.summary()), repr(recipe))


def test_the_summary_keeps_text_as_text():
    frame = FRAME.rename(columns={"reference": "<script>"})
    page = rad.Detector().fit(frame, LABELS).summary()._repr_html_()
    assert "&lt;script&gt;" in page
    assert f"{(LABELS == 'anomaly').sum()} checked anomalous" in page
