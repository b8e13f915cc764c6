import pickle

import jax
import numpy as np
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import f1_score

import rad_jax as rad
from rad_jax.sweeps import paper_tables
from tests.reference import table

TASKS = {
    "easy": rad.protocols.tabular(*table(shift=2)),
    "hard": rad.protocols.tabular(*table(shift=0.5)),
}


def made(settings, auroc, tasks=None):
    auroc = np.array(auroc)
    columns = {"auroc": auroc, "status": np.zeros(auroc.shape, int)}
    return rad.SweepResult(settings, list(range(auroc.shape[1])), columns, tasks)


@pytest.mark.slow
def test_data_sets_methods_and_shapes_in_one_call():
    small = rad.deep(rad.networks.MLP((4,)), steps=3)
    grid = [
        {"a": 0.2},
        {"task": "hard", "labeled_fraction": 0.5},
        {"task": "easy", "method": ("deep", small), "steps": 5},
    ]
    result = rad.sweep(rad.shallow("square"), TASKS, grid, 2, keep="history")
    rows = result.to_pandas().query("seed == 1")
    assert rows.task.tolist() == ["hard", "easy", "easy", "hard"]
    assert rows.steps_taken.tolist() == [0, 5, 0, 0]
    assert result.history(seed=1, method="deep")["risk"].shape == (5,)
    alone = rad.sweep(rad.shallow("square", a=0.2), TASKS["hard"], seeds=[1])
    assert rows.auroc.iloc[-1] == alone.columns["auroc"]
    with pytest.raises(ValueError, match=r"Unknown task 'soft'.*easy, hard"):
        rad.sweep(rad.shallow(), TASKS, {"task": ["soft"]})


@pytest.mark.parametrize("keep", [(), ["model", "scores"]])
def test_own_metrics_and_any_runs_model(keep):
    metrics = {"f1": lambda scores, truth: f1_score(truth, scores > 0)}
    grid = {"a": [0.1, 0.9]}
    result = rad.sweep(rad.shallow("square"), TASKS["easy"], grid, 3, metrics=metrics, keep=keep)
    _, x_test, truth = TASKS["easy"](jax.random.key(2))
    model = result.model(seed=2, a=0.9)
    assert model.recipe.settings["a"] == 0.9
    assert result.to_pandas().f1[5] == f1_score(truth, rad.score(model, x_test) > 0)
    np.testing.assert_allclose(result.scores(5)[0], rad.score(model, x_test), atol=1e-5)
    assert "f1_se" in result.summary()
    with pytest.raises(LookupError, match="picks 3 finished runs"):
        result.model(a=0.9)


def test_a_result_pickles_without_its_task():
    result = rad.sweep(
        rad.shallow("square"), lambda key: TASKS["easy"](key), seeds=2, keep="scores"
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).scores(1), result.scores(1))


def test_to_xarray_leaves_gaps_for_missing_combinations():
    settings = [{"l2": "default", "a": 0.5}, {"l2": 1.0, "a": 0.5}, {"l2": 1.0, "a": 0.1}]
    data = made(settings, [[1.0, 2], [3, 4], [5, 6]]).to_xarray()
    assert data.auroc.sel(l2=1.0, a=0.1, seed=1) == 6
    assert data.auroc.sel(l2="default", a=0.1).isnull().all()
    assert made([{}], [[1.0, 2]]).to_xarray().auroc.values.tolist() == [1, 2]


def test_the_marks_are_those_of_scipys_paired_test():
    rng = np.random.default_rng(0)
    values = rng.normal(size=10) + rng.normal(np.linspace(0, 0.2, 30)[:, None], 0.1, (30, 10))
    values[3, :4] = np.nan
    best = values[np.nanmean(values, 1).argmax()]
    p = ttest_rel(values, best, axis=1, nan_policy="omit").pvalue
    marked = paper_tables.tied_with_best(values, np.zeros(30), 0.05)
    np.testing.assert_array_equal(marked, ~(p < 0.05))
    assert 1 < marked.sum() < 29


def test_tables_compare_within_a_task_and_keep_text_as_text():
    settings = [{"task": t, "a": a} for t in ("a|b_c", "50% <b>\n") for a in (0.1, 0.5)]
    auroc = [[0.92, 0.94], [0.52, 0.54], [0.6, 0.7], [np.nan, np.nan]]
    result = made(settings, auroc, np.array([0, 0, 1, 1]))
    assert result.to_markdown(columns="a").splitlines() == [
        "| task | a = 0.1 | a = 0.5 |",
        "| :-- | --: | --: |",
        r"| a\|b_c | **0.93 (0.01)** | 0.53 (0.01) |",
        r"| 50% \<b\> | **0.65 (0.05)** | – |",
    ]
    latex = result.to_latex(columns="a", best="lowest", digits=3).splitlines()
    assert latex[4] == r"a\textbar{}b\_c & 0.930 (0.010) & \textbf{0.530 (0.010)} \\"
    assert latex[5].startswith(r"50\% \textless{}b")
