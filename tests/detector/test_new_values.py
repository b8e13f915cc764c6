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
