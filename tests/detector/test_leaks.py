"""What would flatter held-out scores, and then fail on new rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rad_jax as rad
from rad_jax.detector.encoding import bookkeeping, columns
from rad_jax.detector.ensemble import copies
from tests.reference import partly_labeled, table

COUNT = 3000
(X, TRUTH), (NEW, NEW_TRUTH) = (table(seed, COUNT, share=0.08, shift=1) for seed in (0, 1))
X, NEW = (pd.DataFrame(x).add_prefix("f") for x in (X, NEW))
ROW, RNG = np.arange(COUNT), np.random.default_rng(2)


def assert_holds_for_new_rows(detector, new=NEW):
    assert detector.predict(new)[~NEW_TRUTH].mean() < 0.04
    assert (
        detector.summary().auroc < roc_auc_score(NEW_TRUTH, detector.decision_function(new)) + 0.08
    )


@pytest.mark.parametrize(("noise", "is_told"), [(0, False), (0.03, False), (0.4, True)])
def test_copies_and_groups_share_a_fold(noise, is_told):
    rows = np.arange(0, COUNT, 4).repeat(4)
    x = (X.iloc[rows] + noise * np.random.default_rng(3).normal(size=X.shape)).reset_index(
        drop=True
    )
    x, groups = (x.assign(customer=rows), "customer") if is_told else (x, None)
    labels = partly_labeled(TRUTH, 0.6)[rows]
    assert_holds_for_new_rows(rad.Detector(false_alarm_rate=0.02).fit(x, labels, groups))


def test_patterns_that_repeat_by_chance_are_no_copies():
    x = RNG.integers(2, size=(500, 4)).astype(np.float32)
    assert len(set(copies.families(x, np.ones(500, bool), np.arange(4), None))) == 500


def test_one_group_for_all_rows_is_refused():
    with pytest.raises(ValueError, match="at least 5 groups"):
        rad.Detector().fit(X, partly_labeled(TRUTH), np.zeros(COUNT))


@pytest.mark.parametrize(
    "values",
    [
        ROW,
        9e6 - 7 * ROW,
        RNG.integers(1, 9, COUNT).cumsum(),
        RNG.permutation(ROW),
        ROW // 3,
        ROW / 100,
        ROW + 10**6 * (ROW > 2900),
    ],
    ids=["rows", "downwards", "with gaps", "shuffled", "repeated", "fractions", "a jump"],
)
def test_counters_under_any_name(values):
    assert bookkeeping.counts_rows("claim", values.astype(float))


@pytest.mark.parametrize(
    "values",
    [
        np.sort(RNG.normal(size=COUNT)),
        RNG.integers(10**6, size=COUNT),
        ROW // 1000,
        RNG.integers(90, size=COUNT),
    ],
    ids=["a sorted measurement", "amounts", "a sorted category", "ages"],
)
def test_measurements_are_no_counters(values):
    assert not bookkeeping.counts_rows("claim", values.astype(float))


def test_a_counter_in_a_table_sorted_by_label_is_ignored_and_listed():
    x = X[::-1].assign(ticket=ROW)  # The anomalies come last.
    detector = rad.Detector(false_alarm_rate=0.02).fit(x, partly_labeled(TRUTH)[::-1])
    assert_holds_for_new_rows(detector, NEW.assign(ticket=COUNT + ROW))
    assert "'ticket'" in detector.summary().notes[-1]


@pytest.mark.parametrize("unit", ["seconds", "fractions", "milliseconds", "dates"])
def test_later_rows_when_the_checked_anomalies_were_recent(unit):
    def written(seconds):
        return {
            "seconds": seconds,
            "fractions": seconds + 0.25,
            "milliseconds": 1000 * seconds,
            "dates": pd.to_datetime(seconds, unit="s"),
        }[unit]

    age = np.random.default_rng(4).integers(10**7, size=COUNT)
    is_checked = np.where(TRUTH, age < 3e6, age > 6e6)
    labels = np.where(is_checked, np.where(TRUTH, "anomaly", "normal"), None)
    detector = rad.Detector(false_alarm_rate=0.02).fit(
        X.assign(c=written(1_700_000_000 - age)), labels
    )
    assert_holds_for_new_rows(detector, NEW.assign(c=written(1_700_000_000 + age)))


@pytest.mark.parametrize("kind", ["the label", "a flag", "an amount"])
def test_a_column_that_gives_the_label_away_is_named(kind):
    labels = partly_labeled(TRUTH)
    cells = {
        "the label": labels,
        "a flag": TRUTH,
        "an amount": np.where(labels == "anomaly", X.f4.abs() + 1, np.nan),
    }
    (note,) = rad.Detector().fit(X.assign(outcome=cells[kind]), labels).summary().notes
    assert "give the label away: 'outcome'." in note


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("bytes", RNG.normal(1.5e9, 2e7, COUNT).round()),
        ("lifetime_value", RNG.normal(45_000, 400, COUNT)),
        ("response_time", RNG.uniform(44_000, 46_000, COUNT)),
        ("amount", np.sort(RNG.uniform(0, 500, COUNT))),
        ("Price index", RNG.integers(10**6, size=COUNT)),
        ("year_built", RNG.integers(1995, 2024, COUNT)),
    ],
)
def test_measurements_are_no_clocks(name, values):
    assert columns.recognise(name, values, False, None) == columns.Numbers()


def test_a_placeholder_doesnt_make_dates_facts_and_a_user_can_keep_a_counter():
    days = pd.Series([pd.Timestamp(0), *pd.date_range("2024-01-01", periods=99)]).astype(object)
    assert columns.recognise("c", days.to_numpy(), False, None).span == (0, 0)
    detector = rad.Detector(numbers="rank").fit(X.assign(rank=ROW), partly_labeled(TRUTH))
    assert detector.summary().auroc > 0.99


@pytest.mark.parametrize(("copies_each", "jitter", "varying"), [(3, 0, 1), (40, 0.01, 0)])
def test_families_are_found_past_one_column_and_when_large(copies_each, jitter, varying):
    rng, rows = np.random.default_rng(0), np.arange(100).repeat(copies_each)
    x = rng.normal(size=(100, 6))[rows] + jitter * rng.normal(size=(len(rows), 6))
    x[:, :varying] = rng.normal(size=(len(rows), varying))
    found = copies.families(x, np.ones(len(x), bool), np.arange(6), None)
    assert len(set(zip(found, rows, strict=True))) == 100 <= len(set(found)) + 5


def test_a_far_cluster_of_anomalies_is_no_family():
    x = np.random.default_rng(0).normal(size=(300, 4)) + 100 * (np.arange(300) < 10)[:, None]
    assert len(set(copies.families(x, np.ones(300, bool), np.arange(4), None)[:10])) >= 9
