import cvxpy as cp
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize

import rad_jax as rad
from rad_jax.runtime.devices import float64
from tests import reference
from tests.convex import CONVEX
from tests.reference import as_data, theta_of, three_groups


def least_objective(groups, loss, a, prior, l2):
    f, b1 = CONVEX[loss]
    w, b = cp.Variable(groups[0].shape[1]), cp.Variable()
    p, n, u = (x @ w + b for x in groups)
    risk = (1 - a) * ((1 - prior) * cp.mean(f(-p)) + prior * cp.mean(f(n)))
    risk += a * (cp.mean(f(-u)) - prior * b1 * cp.mean(n))
    return cp.Problem(cp.Minimize(risk + l2 * cp.sum_squares(w))).solve(cp.CLARABEL)


pytestmark = pytest.mark.filterwarnings("ignore:The best model found gives every row the same")


def fit(groups, loss, a, prior, l2):
    """The fit, and its objective in float64, which must be the one that it reports."""
    fitted = rad.fit(rad.shallow(loss, a=a, anomaly_prior=prior, l2=l2), as_data(groups))
    assert str(fitted.status) == ("converged" if fitted.weights.any() else "collapsed")
    value = reference.objective(theta_of(fitted), groups, loss, a, prior, l2)
    assert fitted.objective == pytest.approx(value, abs=1e-5, rel=1e-5)
    return fitted, value


@pytest.mark.parametrize("loss", CONVEX)
def test_convex_fits_reach_cvxpy(loss):
    rng = np.random.default_rng(0)
    for seed in range(8):
        groups = three_groups(seed, shift=rng.uniform(0, 3))
        a = 0 if loss == "hinge" else rng.choice([0, 0.3, 0.7, 1])
        settings = loss, a, rng.uniform(0.02, 0.5), 10 ** rng.uniform(-3, 1)
        assert abs(fit(groups, *settings)[1] - least_objective(groups, *settings)) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["square", "double_hinge", "logistic"])
@pytest.mark.parametrize(
    "groups",
    [
        three_groups(features=400, sizes=(10, 3, 40)),
        three_groups(sizes=(1, 1, 1)),
        [np.c_[x, x[:, 0], np.full(len(x), 7.1)] for x in three_groups()],
        [x * [1e-3, 1e3, 1, 1, 1] + 50 * np.arange(5) for x in three_groups()],
    ],
    ids=["wide", "tiny", "duplicated and constant", "unscaled"],
)
def test_awkward_tables_reach_cvxpy(loss, groups):
    settings = loss, 0.5, 0.2, 0.5
    assert abs(fit(groups, *settings)[1] - least_objective(groups, *settings)) < 1e-4


def test_many_blocks_reach_scipy():
    groups, settings = three_groups(sizes=(900, 100, 20_000)), ("logistic", 0.5, 0.2, 0.01)
    best = minimize(reference.objective, np.zeros(6), (groups, *settings))
    assert fit(groups, *settings)[1] == pytest.approx(best.fun, abs=1e-6)


def test_the_square_loss_is_the_closed_form():
    groups, a, prior, l2 = three_groups(), 0.3, 0.25, 0.05
    p, n, u = (np.c_[x, np.ones(len(x))] for x in groups)
    matrix = sum(
        k * x.T @ x / len(x) for k, x in [((1 - a) * (1 - prior), p), ((1 - a) * prior, n), (a, u)]
    )
    target = (1 + a) * prior * n.mean(0) - (1 - a) * (1 - prior) * p.mean(0) - a * u.mean(0)
    expected = np.linalg.solve(matrix + 2 * l2 * np.diag([1] * 5 + [0]), target)
    fitted, _ = fit(groups, "square", a, prior, l2)
    assert fitted.steps == 0
    np.testing.assert_allclose(theta_of(fitted), expected, atol=2e-6)
    with float64(True):
        np.testing.assert_allclose(
            theta_of(fit(groups, "square", a, prior, l2)[0]), expected, atol=1e-12
        )


def test_no_penalty_with_a_duplicated_column():
    groups = three_groups()
    doubled = [np.c_[x, x[:, 0], np.ones(len(x))] for x in groups]
    expected = least_objective(groups, "square", 0.5, 0.2, 0)
    assert fit(doubled, "square", 0.5, 0.2, 0)[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "sigmoid", "ramp"])
def test_nonconvex_fits_are_local_minima_below_their_start(loss):
    for seed in range(5):
        groups, settings = three_groups(seed), (0.5, 0.3, 0.02)
        fitted, value = fit(groups, loss, *settings)
        theta, start = theta_of(fitted), theta_of(fit(groups, "square", *settings)[0])
        args = groups, loss, *settings
        assert value < reference.objective(start, *args)
        nearby = [(v - 0.01, v + 0.01) for v in theta]
        assert (
            minimize(reference.objective, theta, args, "Powell", bounds=nearby).fun > value - 1e-4
        )


@pytest.mark.parametrize(
    ("own", "name"),
    [(lambda z: jnp.logaddexp(0, -z), "logistic"), (lambda z: jnp.maximum(0, 1 - z), "hinge")],
)
def test_a_users_own_loss_smooth_or_not(own, name):
    groups = three_groups()
    fitted = rad.fit(rad.shallow(own, a=0, l2=0.05), as_data(groups))
    assert fitted.objective == pytest.approx(least_objective(groups, name, 0, 0.2, 0.05), abs=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "double_hinge", "modified_huber", "logistic"])
def test_an_unbounded_objective_is_reported(loss):
    normal, anomaly, pool = three_groups(shift=9)
    with pytest.raises(rad.FitError, match=r"unbounded.*Raise l2"):
        rad.fit(rad.shallow(loss, l2=0), as_data([normal, anomaly, pool[16:]]))


def test_a_loss_that_is_not_finite_is_reported():
    with pytest.raises(rad.FitError, match="finite"):
        rad.fit(rad.shallow(jnp.log, l2=1), as_data(three_groups()))


def test_the_step_limit_warns():
    with pytest.warns(rad.ConvergenceWarning, match="max_steps"):
        fitted = rad.fit(rad.shallow("hinge", max_steps=2), as_data(three_groups()))
    assert (fitted.status, fitted.steps) == (rad.Status.STEP_LIMIT, 2)
