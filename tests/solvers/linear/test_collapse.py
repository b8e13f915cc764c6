"""A constant optimum is reported as one, and nothing else is."""

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib import pyplot as plt
from scipy.optimize import linprog
from sklearn.dummy import DummyClassifier

import rad_jax as rad
from tests.reference import as_data, table, three_groups

GROUPS = NORMAL, ANOMALY, POOL = three_groups(sizes=(60, 20, 160), shift=0.7)
DATA = as_data(GROUPS)


def largest_collapsing_prior():
    """For the hinge at a = 0, w = 0 is optimal while weights of at most (1 - prior) / n on the
    normals can sum to the prior and have the anomalies' mean. No penalty enters into it."""
    count = len(NORMAL)
    balance = np.c_[np.c_[NORMAL, np.ones(count)].T, -np.r_[ANOMALY.mean(0), 1]]
    caps = np.c_[np.eye(count), np.full(count, 1 / count)]
    return -linprog(np.r_[np.zeros(count), -1], caps, caps[:, -1], balance, np.zeros(6)).fun


@pytest.mark.parametrize("l2", [0.01, 1])
def test_the_hinge_collapses_just_where_theory_says(l2):
    edge = largest_collapsing_prior()
    assert 0.05 < edge < 0.45
    with pytest.warns(rad.ConvergenceWarning, match="same score"):
        below = rad.fit(rad.shallow("hinge", a=0, anomaly_prior=0.97 * edge, l2=l2), DATA)
    assert (below.status, below.details["collapsed"]) == (rad.Status.COLLAPSED, True)
    assert below.objective == pytest.approx(2 * 0.97 * edge, abs=1e-6)
    np.testing.assert_array_equal(rad.score(below, POOL), -1)
    above = rad.fit(rad.shallow("hinge", a=0, anomaly_prior=1.03 * edge, l2=l2), DATA)
    assert above.status == rad.Status.CONVERGED
    assert 0 < 2 * 1.03 * edge - above.objective < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "double_hinge"},
        {"loss": "ramp"},
        {"loss": "sigmoid"},
        {"loss": lambda z: jnp.maximum(0, 0.7 - z)},
        {"loss": "hinge", "intercept": "penalized", "l2": 0.001},
        {"loss": "hinge", "l1": 0.01},
        {"loss": "logistic", "l1": 10},
    ],
    ids=["double hinge", "ramp", "sigmoid", "own kink", "penalized", "hinge l1", "smooth l1"],
)
def test_other_constant_optima(settings):
    with pytest.warns(rad.ConvergenceWarning, match="same score"):
        fitted = rad.fit(rad.shallow(**{"a": 0, "anomaly_prior": 0.02, "l2": 1} | settings), DATA)
    assert not fitted.weights.any()


@pytest.mark.slow
def test_the_default_penalty_gives_way_where_it_alone_makes_a_constant_optimal():
    x = np.concatenate(groups := three_groups(sizes=(60, 20, 160), shift=2))
    data = as_data([(rows - x.mean(0)) / x.std(0) for rows in groups])
    recipe, usual = rad.shallow("sigmoid", anomaly_prior=0.1), 0.04 * 5 / 4
    with pytest.warns(rad.ConvergenceWarning):
        rad.fit(recipe.replace(l2=usual), data)
    fitted = rad.fit(recipe, data)
    assert fitted.status == rad.Status.CONVERGED
    assert fitted.details["l2"] == pytest.approx(usual / 10, rel=1e-3)


def test_a_collapse_shows_in_every_table_and_plot(tmp_path):
    def task(key):
        return rad.Split(DATA, POOL, np.arange(160) < 16)

    grid = {"anomaly_prior": [0.02, 0.45], "l2": [1]}
    live = rad.sweep(rad.shallow("hinge", a=0), task, grid, 2, directory=tmp_path)
    for result in (live, rad.load_sweep(tmp_path)):
        assert result.to_pandas().status.tolist() == ["collapsed"] * 2 + ["converged"] * 2
        summary = result.summary()
        assert (summary.auroc[0], summary.runs[0], summary.collapsed.tolist()) == (0.5, 2, [2, 0])
        assert "2 of 4 runs ended as collapsed" in repr(result)
        assert "| 0.50 (0.00) †2 |" in result.to_markdown()
        assert r"0.50 (0.00) \dag{}2" in result.to_latex()
        assert all("collapsed" in text for text in (result.to_markdown(), result.to_latex()))
    for ax in rad.plots.sensitivity(live, "anomaly_prior"), rad.plots.heatmap(live, *grid):
        assert "collapsed" in ax.get_legend().get_texts()[-1].get_text()
        assert len(ax.collections[-1].get_offsets()) == 1
    plt.close("all")


def test_any_other_model_with_one_score_has_collapsed_too():
    task = rad.protocols.tabular(*table())
    rows = rad.sweep(rad.baseline(DummyClassifier()), task, seeds=1).to_pandas()
    assert (rows.status[0], rows.auroc[0]) == ("collapsed", 0.5)


@pytest.mark.slow
def test_a_kink_anywhere_is_found():
    prior = 0.5 * largest_collapsing_prior()
    recipe = rad.shallow(lambda z: jnp.maximum(0, 0.7 - z), a=0, anomaly_prior=prior)
    with pytest.warns(rad.ConvergenceWarning, match="same score"):
        fitted = rad.fit(recipe, DATA)
    assert fitted.objective == pytest.approx(1.4 * prior, abs=1e-6)
    np.testing.assert_allclose(rad.score(fitted, POOL), -0.7, atol=1e-5)
