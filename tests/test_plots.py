import numpy as np
from matplotlib.figure import Figure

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
