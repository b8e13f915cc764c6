"""Rows, and whole tables, that are unlike the training table."""

import numpy as np
import pandas as pd
import pytest

import rad_jax as rad
from tests.reference import ledger, partly_labeled, table

NEW = ledger(1)[0]


@pytest.mark.parametrize("recipe", [None, rad.shallow("square")], ids=["default", "linear"])
def test_a_value_that_training_never_came_near_is_flagged(recipe):
    x, truth = table(rows=2000, shift=3)
    frame = pd.DataFrame(x).add_prefix("f").assign(port=443, flag=False, country="FR")
    detector, usual = (
        rad.Detector(recipe).fit(frame, partly_labeled(truth)),
        frame[~truth].iloc[[0]],
    )
    assert not detector.predict(usual)
    for change in ({"port": 444}, {"port": 0}, {"flag": True}, {"country": "BR"}):
        assert (
            detector.decision_function(usual.assign(**change))
            > detector.decision_function(usual) + 3
        )
    for change in ({"f0": -1e3}, {"f0": 1e3}, {"f4": -1e3}, {"f4": 1e9}):
        assert detector.predict(usual.assign(**change))
    rounded = usual.assign(port=443 + 1e-6)
    assert detector.decision_function(rounded) == detector.decision_function(usual)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"channel": 7}, "Column 'channel' has values unseen or rare in training in 100% of rows"),
        ({"channel": None}, "Column 'channel' is empty in 100%"),
        ({"age": np.nan}, "Column 'age' is empty in 100% of rows, up from"),
        ({"when": NEW.when.dt.date}, "Column 'when' has no time of day in 100%"),
        ({"note": "quite other words"}, "Column 'note' has none of the training table's common"),
        ({"when": None}, "Column 'when' is empty"),
        ({"age": NEW.age + 40}, "Column 'age' is above its usual training range"),
        ({"amount": NEW.amount / 100}, "Column 'amount' is below"),
    ],
)
def test_drift_is_named(change, message, fitted):
    with pytest.warns(rad.DriftWarning, match=message):
        fitted.predict(NEW.assign(**change))
    assert len(fitted.drift(NEW.assign(**change))) == 1


def test_new_rows_like_the_old_and_one_odd_row_are_no_drift(fitted):
    assert fitted.drift(NEW) == fitted.drift(NEW[:1].assign(channel="app")) == []


@pytest.mark.filterwarnings("ignore::rad_jax.DriftWarning")
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("year", [2024], 2025),
        ("month", [10, 11, 12], 1),
        ("c", [20241001, 20241102, 20241203, 20241204], 20250105),
        ("c", ["2024-10", "2024-11", "2024-12"], "2025-01"),
        ("exported_at", [1_700_000_000], 1_700_086_400),
    ],
)
def test_a_period_that_moves_on_is_no_anomaly(name, old, new):
    (x, truth), (later, later_truth) = (table(seed, 1500) for seed in (0, 1))
    frame, later = (pd.DataFrame(rows).add_prefix("f") for rows in (x, later))
    detector = rad.Detector().fit(
        frame.assign(**{name: np.resize(old, 1500)}), partly_labeled(truth)
    )
    assert detector.predict(later.assign(**{name: new}))[~later_truth].mean() < 0.15


def test_a_new_or_blank_category_among_several_gains_nothing(fitted):
    for cell in (None, "app"):
        x = fitted._encoded(NEW[:4].assign(channel=cell)).features
        np.testing.assert_array_equal(fitted._score(x), fitted._by_model(x))
