import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import rad_jax as rad
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import float64
from rad_jax.solvers.linear.exact import Exact
from tests.reference import as_data, table, three_groups

TASK = rad.protocols.tabular(*table(), labeled_fraction=0.1)
GRID = {"loss": ["square", "hinge", "logistic"], "a": [0.1, 0.5, 0.9]}


@pytest.fixture(scope="module")
def result():
    return rad.sweep(rad.shallow(), TASK, GRID, seeds=3)


def own_task(key):
    """A task whose shapes change with the key."""
    seed = int(jax.random.randint(key, (), 0, 1000))
    groups = three_groups(seed, sizes=(30, 8, 150 + seed))
    return rad.Split(as_data(groups), groups[2], np.arange(len(groups[2])) < len(groups[2]) // 10)


def assert_rows_equal_lone_fits(rows, task, keys):
    for row in rows.itertuples():
        key = jax.random.key(row.seed)
        train, x_test, truth = task(key)
        fitted = rad.fit(rad.shallow(**{name: getattr(row, name) for name in keys}), train, key)
        scores = rad.score(fitted, x_test)
        assert row.status == "converged"
        assert row.objective == pytest.approx(float(fitted.objective), abs=1e-5)
        assert row.auroc == pytest.approx(roc_auc_score(truth, scores), abs=5e-4)
        assert row.average_precision == pytest.approx(
            average_precision_score(truth, scores), abs=3e-3
        )


def test_a_row_equals_the_same_fit_alone(result):
    rows = result.to_pandas()
    assert list(rows.columns[:6]) == ["seed", "loss", "a", "auroc", "average_precision", "status"]
    assert len(rows) == len(result) == 27
    assert_rows_equal_lone_fits(rows, TASK, GRID)


def test_a_row_does_not_depend_on_the_rest_of_the_grid(result):
    lone = rad.sweep(rad.shallow(), TASK, [{"loss": "hinge", "a": 0.5}], seeds=[2]).to_pandas()
    among = result.to_pandas().query("loss == 'hinge' and a == 0.5 and seed == 2")
    np.testing.assert_allclose(
        lone[["auroc", "objective"]], among[["auroc", "objective"]], atol=1e-5
    )


def test_new_numbers_cause_no_new_trace(traces):
    rad.sweep(rad.shallow("hinge"), TASK, {"a": [0.1, 0.2], "l2": [1]}, seeds=2)
    traces.clear()
    grid = {"a": [0, 0.7, 1], "l2": np.logspace(-2, 0, 5), "anomaly_prior": [0.1, 0.3]}
    rad.sweep(rad.shallow("hinge"), TASK, grid, seeds=[7, 8])
    assert not traces


@pytest.mark.slow
@pytest.mark.parametrize("task", [TASK, own_task], ids=["one shape", "many shapes"])
@pytest.mark.parametrize("batch", [Batch(2, 2), Batch(3, 1), Batch(1, 1)])
def test_every_batch_shape_gives_the_same_rows(task, batch, monkeypatch):
    monkeypatch.setattr(Exact, "batch", lambda *_: batch)
    grid = {"loss": ["square"], "a": [0.1, 0.5, 0.9]}
    assert_rows_equal_lone_fits(rad.sweep(rad.shallow(), task, grid, 5).to_pandas(), task, grid)


def test_summary(result):
    by_setting = result.to_pandas().groupby(["loss", "a"], sort=False).auroc
    summary = result.summary()
    np.testing.assert_allclose(summary.auroc, by_setting.mean(), atol=1e-6)
    np.testing.assert_allclose(summary.auroc_se, by_setting.std() / np.sqrt(3), atol=1e-6)
    assert set(zip(summary.runs, summary.failed, strict=True)) == {(3, 0)}


@pytest.mark.slow
def test_a_list_of_settings_with_defaults_and_protocol_keys():
    grid = [{}, {"l2": 1}, {"labeled_fraction": 0.5}]
    rows = rad.sweep(rad.shallow("square"), TASK, grid, seeds=1).to_pandas()
    expected = pd.DataFrame(
        {"l2": ["default", 1.0, "default"], "labeled_fraction": [0.1, 0.1, 0.5]}
    )
    pd.testing.assert_frame_equal(rows[["l2", "labeled_fraction"]], expected)
    assert_rows_equal_lone_fits(
        rows[2:].assign(loss="square"),
        rad.protocols.tabular(*table(), labeled_fraction=0.5),
        ["loss"],
    )


def test_a_failed_run_marks_only_its_own_row():
    def separable(key):
        normal, anomaly, pool = three_groups(shift=9)
        return rad.Split(as_data([normal, anomaly, pool[16:]]), pool, np.arange(160) < 16)

    grid = [{"l2": 0}, {"l2": 1}, {"l2": 0.01, "max_steps": 1}]
    result = rad.sweep(rad.shallow("logistic"), separable, grid, seeds=1)
    rows = result.to_pandas()
    assert rows.status.tolist() == ["unbounded", "converged", "step_limit"]
    np.testing.assert_array_equal(rows.auroc, [np.nan, 1, 1])
    assert result.summary().failed.tolist() == [1, 0, 1]
    assert "1 of 3 runs ended as unbounded. The objective" in repr(result)


def test_a_test_split_with_one_class_says_so():
    task = rad.protocols.tabular(table()[0], np.arange(600) == 0, labeled_fraction=0.1)
    rows = rad.sweep(rad.shallow("square"), task, seeds=3).to_pandas()
    assert set(rows.status) == {"one_class_test"}
    assert rows[["auroc", "average_precision"]].isna().all(axis=None)


def test_a_missing_group():
    task = rad.protocols.tabular(*table(), labeled_fraction=1)
    rows = rad.sweep(rad.shallow("square"), task, {"a": [0, 0.5]}, seeds=1).to_pandas()
    assert rows.status.tolist() == ["converged", "missing_group"]
    with pytest.raises(ValueError, match="unless a = 0"):
        rad.sweep(rad.shallow("square", a=0.5), task, seeds=1)


def test_the_callers_precision_reaches_the_worker_threads():
    with float64(True):
        result = rad.sweep(rad.shallow("square"), rad.protocols.tabular(*table()), seeds=2)
    assert result.columns["objective"].dtype == np.float64


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"prior": [0.1]}}, "Unknown grid key 'prior'.*anomaly_prior.*labeled_fraction"),
        ({"grid": {"a": [0.5, 2]}}, r"a must be a number in \[0, 1\]"),
        ({"grid": {"loss": ["square", "squared"]}}, "Unknown loss 'squared'"),
        ({"grid": {"a": []}}, "empty"),
        ({"grid": {"a": range(10**5), "l2": range(10**5)}}, "10,000,000,000 settings.*limits are"),
        ({"grid": {"batch_size": (8, 16, 32)}}, r"\[\(8, 16, 32\)\] for one.*\[8, 16, 32\] for 3"),
        ({"grid": {"method": ("mine", rad.shallow())}}, "one value or several"),
        ({"grid": [{"method": (rad.shallow(), rad.shallow())}]}, "several in a list"),
        ({"seeds": 0}, "seeds must be an integer from 1"),
        ({"seeds": [1, 1]}, "no repeats"),
    ],
)
def test_refusals_come_before_compiling(arguments, message, traces):
    with pytest.raises(ValueError, match=message):
        rad.sweep(rad.shallow(), TASK, **arguments)
    assert not traces


def test_a_count_of_one_and_a_share_of_one_are_different_tasks():
    task = rad.protocols.anomalies_only(*table())
    rows = rad.sweep(rad.shallow("square"), task, {"labeled_anomalies": [1, 1.0]}, 1).to_pandas()
    assert rows.objective[0] != rows.objective[1]
