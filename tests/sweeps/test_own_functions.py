"""A user's method and a user's task, whose keyword arguments are grid keys."""

import threading

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_info

import rad_jax as rad
from tests.reference import as_data, table, three_groups

TASK = rad.protocols.tabular(*table())


def centroids(train, key, *, pull=1.0):
    anomalous, usual = (train.x[mask].mean(0) for mask in train.groups[1:])
    return lambda x: ((x - usual) ** 2).sum(1) - pull * ((x - anomalous) ** 2).sum(1)


def noisy(key, *, noise=0.0):
    train, x_test, is_anomaly = TASK(key)
    return rad.Split(train, x_test + noise * jax.random.normal(key, x_test.shape), is_anomaly)


def test_their_arguments_are_grid_keys():
    result = rad.sweep(rad.method(centroids), noisy, {"pull": [0.5, 1], "noise": [0, 3]}, seeds=2)
    for row in result.to_pandas().itertuples():
        train, x_test, truth = noisy(jax.random.key(row.seed), noise=row.noise)
        scores = centroids(jax.device_get(train), None, pull=row.pull)(np.asarray(x_test))
        assert row.auroc == pytest.approx(roc_auc_score(truth, scores))
        np.testing.assert_allclose(result.scores(row.Index)[0], scores, rtol=1e-5)
    assert result.tasks.tolist() == [0, 1, 0, 1]


def test_a_method_shares_a_table_and_gets_its_own_copy_of_the_users_rows():
    data, seen = as_data(three_groups()), []
    order = np.random.default_rng(0).permutation(len(data.x))
    data = rad.Data(data.x[order], rad.Groups(*(mask[order] for mask in data.groups))).with_rows(
        n=order
    )

    def spoiling(train, key):
        seen.append((train.x.copy(), train.extras["n"], threading.get_ident()))
        train.x[:] = 0
        return lambda x: x[:, 0]

    methods = {"mine": rad.method(spoiling), "rAD": rad.shallow()}
    result = rad.sweep(
        rad.shallow(),
        lambda key: rad.Split(data, data.x, data.groups.anomaly),
        {"method": methods},
        seeds=4,
    )
    assert result.summary().runs.tolist() == [4, 4] and len({thread for *_, thread in seen}) == 1
    for x, numbers, _ in seen:
        np.testing.assert_array_equal(x, data.x)
        np.testing.assert_array_equal(numbers, order)


def test_a_failure_marks_its_own_run_and_is_tried_again(tmp_path):
    def fragile(train, key, *, mode="fine"):
        if mode == "raises" and (tmp_path / "broken").exists():
            raise OSError("no licence")
        scorers = {
            "nan": lambda x: x[:, 0] * np.nan,
            "short": lambda x: x[1:, 0],
            "flat": lambda x: 0 * x[:, 0],
        }
        return scorers.get(mode, lambda x: x[:, 0])

    def run(modes):
        return rad.sweep(
            rad.method(fragile),
            TASK,
            {"mode": modes},
            1,
            directory=tmp_path / "runs",
            keep=["scores", "model"],
        )

    (tmp_path / "broken").touch()
    result = run(modes := ["fine", "raises", "nan", "short", "flat"])
    assert result.to_pandas().status.tolist() == [
        "finished",
        "error",
        "diverged",
        "error",
        "collapsed",
    ]
    assert "Row 1 raised OSError: no licence" in repr(result) and "one a row" in result.errors[3]
    assert rad.load_sweep(tmp_path / "runs").summary().failed.tolist() == [0, 1, 1, 1, 1]
    for attempt in (lambda: result.model(1), lambda: run(["raises"])):
        with pytest.raises(OSError, match="no licence"):
            attempt()
    (tmp_path / "broken").unlink()
    for again in (run(modes), rad.load_sweep(tmp_path / "runs")):
        assert again.to_pandas().status[1] == "finished"


def test_a_method_resumes_until_what_it_does_changes(tmp_path):
    log = []

    def reading(train, key, *, column=0):
        log.append(len(train.x))
        sign = int((tmp_path / "sign").read_text())
        return lambda x: sign * x[:, column]

    def run(seeds):
        before = log.count(full := len(TASK(jax.random.key(0)).train.x))
        result = rad.sweep(
            rad.method(reading),
            noisy,
            {"column": [0, 1], "noise": [0, 1]},
            seeds,
            directory=tmp_path,
        )
        return log.count(full) - before, result.columns["auroc"][:, :2]

    (tmp_path / "sign").write_text("1")
    (first, auroc), (again, same), (wider, _) = run(2), run(2), run(3)
    assert (first, again, wider) == (8, 0, 4) and (auroc == same).all()
    loaded = rad.load_sweep(tmp_path)
    assert (len(loaded), loaded.tasks.tolist()) == (12, [0, 1, 0, 1])
    (tmp_path / "sign").write_text("-1")
    np.testing.assert_allclose(run(2)[1], 1 - auroc)


@pytest.mark.parametrize(
    ("method", "task", "grid", "message"),
    [
        (centroids, noisy, {"nosie": [1]}, "Unknown grid key 'nosie'.*pull, noise"),
        (lambda train, key, noise=1: None, noisy, {"noise": [1]}, "'noise' is ambiguous"),
        (lambda train, key, seed=1: None, noisy, {"seed": [1]}, "'seed' is ambiguous"),
        (centroids, lambda key, *, size: None, {}, "needs a value for size"),
        (lambda train, key, hidden=(8, 8): 3, noisy, {"hidden": (64, 32)}, "one value or several"),
        (lambda train, key: 3, noisy, {}, "must return a function"),
        (lambda train: None, noisy, {}, r"function of \(train, key\)"),
    ],
)
def test_slips_are_named(method, task, grid, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rad.sweep(rad.method(method), task, grid, seeds=1)


def test_the_users_code_keeps_its_blas_threads():
    def threads(*_):
        return min(found["num_threads"] for found in threadpool_info())

    recipe, usual = rad.shallow("square", features="rbf", components=8), threads()
    assert (
        rad.sweep(recipe, TASK, seeds=2, metrics={"threads": threads}).columns["threads"] == usual
    ).all()


def test_a_dict_labels_the_values_of_any_key():
    result = rad.sweep(
        rad.method(centroids), noisy, {"pull": {"weak": 0.5}, "noise": {"loud": 3}}, 1
    )
    plain = rad.sweep(rad.method(centroids), noisy, {"pull": [0.5], "noise": [3]}, 1)
    assert result.settings == [{"pull": "weak", "noise": "loud"}]
    assert result.columns["auroc"] == plain.columns["auroc"]


def test_a_dict_that_a_method_writes_to_still_counts_and_studies_merge(tmp_path):
    shared, seen = {"sign": 1}, set()

    def signed(train, key, *, epochs=1000):
        shared["rows"] = len(train.x)
        seen.add(epochs)
        return lambda x: (shared["sign"] if len(train.x) > 256 else 1) * x[:, 0]

    def run(noise):
        recipe = rad.method(signed).replace(epochs=1)
        return rad.sweep(recipe, noisy, {"noise": [noise]}, 1, directory=tmp_path).columns["auroc"]

    first = run(0)
    shared["sign"] = -1
    assert run(0) == pytest.approx(1 - first) and seen == {1}
    for noise in (0, 1):
        rad.sweep(rad.method(centroids), noisy, {"noise": [noise]}, 1, directory=tmp_path)
    assert len(rad.load_sweep(tmp_path)) == 2


def test_a_methods_scores_keep_their_precision():
    fitted = rad.fit(
        rad.method(lambda train, key: lambda x: 1e9 + x[:, 0].astype(float)),
        as_data(three_groups()),
    )
    assert np.diff(rad.score(fitted, np.eye(5)[:2])) == -1
