import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score

import rad_jax as rad


def test_sensitivity_draws_a_sorted_curve_a_setting():
    settings = [{"loss": loss, "l2": l2} for loss in ("square", "hinge") for l2 in (10, 0.1)]
    auroc = np.array([[0.6, 0.8], [0.9, 0.9], [0.5, 0.5], [0.7, 0.9]])
    columns = {"auroc": auroc, "average_precision": auroc, "status": np.zeros((4, 2), int)}
    ax = rad.plots.sensitivity(
        rad.SweepResult(settings, [0, 1], columns), "l2", ax=Figure().subplots()
    )
    assert [line.get_label() for line in ax.lines] == ["square", "hinge"]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.1, 0.9], [10, 0.7]])
    assert ax.get_xscale() == "log"


def test_heatmap_puts_each_mean_in_its_cell():
    settings = [{"a": a, "l2": l2, "loss": f} for a in (0.9, 0.1) for l2 in (1, 2) for f in "xy"]
    auroc = np.arange(8.0)[:, None]
    result = rad.SweepResult(settings, [0], {"auroc": auroc, "status": np.zeros((8, 1), int)})
    ax = rad.plots.heatmap(result, "a", "l2", loss="y", ax=Figure().subplots())
    np.testing.assert_array_equal(ax.images[0].get_array(), [[5, 1], [7, 3]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.1", "0.9"]
    with pytest.raises(ValueError, match="Hold the others, as in loss='x'"):
        rad.plots.heatmap(result, "a", "l2")


def test_the_curves_enclose_scikit_learns_areas():
    rng = np.random.default_rng(0)
    truth = rng.random(200) < 0.2
    scores = np.round(truth + rng.normal(size=200), 1)
    x, y = rad.plots.roc(scores, truth, ax=Figure().subplots()).lines[-1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(truth, scores))
    x, y = rad.plots.precision_recall(scores, truth, ax=Figure().subplots()).lines[-1].get_data()
    assert np.diff(x) @ y[1:] == pytest.approx(average_precision_score(truth, scores))


def test_risk_terms_are_averaged_over_windows():
    history = {"risk": np.arange(5.0), "bracket": np.ones(5)}
    ax = rad.plots.risk_terms(history, window=2, ax=Figure().subplots())
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), [[2, 0.5], [4, 2.5], [5, 4]])
    with pytest.raises(ValueError, match="no history"):
        rad.plots.risk_terms({})
