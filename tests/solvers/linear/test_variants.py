"""L1, intercepts, clipped risks and guaranteed penalties, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

import rad_jax as rad
from tests.convex import CONVEX
from tests.reference import as_data, three_groups

pytestmark = pytest.mark.filterwarnings("ignore:The best model found gives every row the same")


def compare(
    groups, loss, *, risk="unbiased", a=0.5, anomaly_prior=0.2, l2=0, l1=None, intercept="free"
):
    """Our fit and CVXPY's weights, once the objectives are seen to agree."""
    (f, b1), pn = CONVEX[loss], anomaly_prior
    w, b = cp.Variable(groups[0].shape[1]), cp.Variable()
    p, n, u = (x @ w + b for x in groups)
    if risk in ("upu", "nnpu"):
        a, pool = None, cp.mean(f(cp.hstack([n, u])))
        plain, whole = (1 - pn) * cp.mean(f(-p)), pool + (1 - pn) * b1 * cp.mean(p)
    else:
        normal = (1 - a) * (1 - pn) * cp.mean(f(-p))
        plain = normal + pn * cp.mean(f(n))
        whole = normal + (1 - a) * pn * cp.mean(f(n)) + a * (cp.mean(f(-u)) - pn * b1 * cp.mean(n))
    theta = cp.hstack([w, b]) if intercept == "penalized" else w
    total = cp.maximum(plain, whole) if risk in ("nonnegative", "nnpu") else whole
    total += l2 * cp.sum_squares(theta) + (l1 or 0) * cp.norm1(theta)
    least = cp.Problem(cp.Minimize(total), [b == 0] * (intercept == "none")).solve(cp.CLARABEL)
    best = w.value

    recipe = rad.shallow(loss, risk=risk, a=a, anomaly_prior=pn, l2=l2, l1=l1, intercept=intercept)
    fitted = rad.fit(recipe, as_data(groups))
    w.value, b.value = np.asarray(fitted.weights, float), float(fitted.intercept)
    assert abs(total.value - least) < 1e-4
    assert fitted.objective == pytest.approx(total.value, abs=1e-5)
    assert (fitted.status == rad.Status.COLLAPSED) == (abs(best).max() < 1e-5)
    return fitted, best


@pytest.mark.parametrize("loss", ["square", "logistic", "double_hinge"])
def test_l1_and_elastic_net_give_exact_zeros(loss):
    for seed, (l1, l2) in enumerate([(0.05, 0), (0.02, 0.1), (0.003, 0.01), (5, 0)]):
        fitted, best = compare(three_groups(seed, 20), loss, l1=l1, l2=l2)
        zeros = np.asarray(fitted.weights) == 0
        assert (abs(best[zeros]) < 5e-3).all()
        assert zeros.sum() >= (abs(best) < 1e-7).sum() - 1


@pytest.mark.slow
def test_l1_with_more_columns_than_rows():
    fitted, _ = compare(three_groups(features=300, sizes=(10, 4, 30)), "square", l1=0.1)
    assert 0 < np.count_nonzero(fitted.weights) < 44


@pytest.mark.parametrize("intercept", ["penalized", "none"])
@pytest.mark.parametrize("penalty", [{"l2": 0.1}, {"l1": 0.03}])
def test_intercepts(intercept, penalty):
    fitted, _ = compare(
        [x + 1 for x in three_groups()], "modified_huber", intercept=intercept, **penalty
    )
    assert (fitted.intercept == 0) == (intercept == "none")


@pytest.mark.slow
@pytest.mark.parametrize("risk", ["nonnegative", "upu", "nnpu"])
@pytest.mark.parametrize("loss", ["square", "double_hinge"])
def test_other_risks(risk, loss):
    for seed, shift in enumerate([0.5, 2, 4]):
        compare(three_groups(seed, shift=shift), loss, risk=risk, a=0.8, l2=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("intercept", ["free", "penalized", "none"])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_nonnegative_penalty_keeps_its_promise(intercept, penalty):
    normal, anomaly, pool = three_groups(shift=8)
    data = as_data([normal, anomaly, pool[16:]])
    recipes = [
        rad.shallow(loss, a=a, intercept=intercept, **{penalty: "nonnegative"})
        for loss in ("hinge", "logistic")
        for a in (0.5, 1)
    ]
    fits = rad.sweep(
        recipes[0],
        lambda key: rad.Split(data, pool, np.arange(160) < 16),
        [r.settings for r in recipes],
        1,
    )
    assert set(fits.to_pandas().status) <= {"converged", "collapsed"}
    assert (fits.columns["objective"] > -1e-6).all()
    assert rad.fit(rad.shallow("hinge", l2=0.05), data).objective < 0


def test_too_small_an_l1_is_unbounded_even_if_steps_run_out():
    data = as_data(three_groups(features=40, sizes=(30, 3, 160)))
    with pytest.raises(rad.FitError, match="unbounded"):
        rad.fit(rad.shallow("modified_huber", l1=0.02, max_steps=15), data)
