"""A user's own objective of a linear or kernel model, against the built-in solver and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

import rad_jax as rad
from tests.reference import as_data, table, three_groups

DATA = as_data(three_groups())
pytestmark = pytest.mark.filterwarnings("ignore:The best model found gives every row the same")


@rad.objective
def restated(step, *, loss="logistic", a=0.5, anomaly_prior=0.2):
    groups, as_normal = step.groups, loss(-step.scores)
    labeled = (1 - a) * (1 - anomaly_prior) * step.mean(as_normal, groups.normal)
    labeled += anomaly_prior * step.mean(loss(step.scores), groups.anomaly)
    bracket = step.mean(as_normal, groups.unlabeled) - anomaly_prior * step.mean(
        as_normal, groups.anomaly
    )
    return labeled + a * bracket, {"bracket": bracket}


def assert_agrees(data, loss, **settings):
    ours, theirs = (
        rad.fit(rad.shallow(loss, risk=r, **settings), data) for r in ("unbiased", restated)
    )
    assert theirs.status == ours.status
    assert theirs.objective == pytest.approx(float(ours.objective), abs=1e-4)
    return ours, theirs


@pytest.mark.parametrize(
    "loss",
    [
        "logistic",
        *(pytest.param(n, marks=pytest.mark.slow) for n in rad.losses.NAMES if n != "logistic"),
    ],
)
def test_a_restatement_of_r2_reaches_the_built_in_objective(loss):
    for seed, (l2, a) in enumerate([(0.3, 0.5), (0.03, 0.1), (1, 0.9)]):
        assert_agrees(as_data(three_groups(seed)), loss, l2=l2, a=a)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"features": "rbf", "components": 40},
        {"intercept": "none", "l2": 0.1},
        {"intercept": "penalized", "l2": 0.1},
    ],
)
def test_kernels_intercepts_weights_and_the_default_penalty(settings):
    data = DATA.with_rows(weights=np.arange(len(DATA.x)) % 4)
    ours, theirs = assert_agrees(data, "modified_huber", **settings)
    np.testing.assert_allclose(rad.score(theirs, DATA.x), rad.score(ours, DATA.x), atol=0.01)


@pytest.mark.slow
def test_l1_gives_exact_zeros_and_a_constant_optimum_is_a_collapse():
    ours, theirs = assert_agrees(as_data(three_groups(1, 20)), "square", l1=0.05)
    assert (np.asarray(theirs.weights) == 0).tolist() == (np.asarray(ours.weights) == 0).tolist()
    overlapping = as_data(three_groups(shift=0, sizes=(200, 60, 400)))
    assert assert_agrees(overlapping, "hinge", l2=0.1)[1].status == rad.Status.COLLAPSED


def test_an_objective_sees_no_padding_and_may_score_other_rows():
    def steady(step, *, pull=2.0):
        moved = ((step.score(step.x + 0.5) - step.scores) ** 2).mean()
        squares = ((step.scores - step.extras["target"]) ** 2).mean()
        return squares + pull * moved, {"rows": len(step.x)}

    target = np.sin(np.arange(len(DATA.x))) + DATA.x[:, 0]
    fitted = rad.fit(rad.shallow(risk=rad.objective(steady), l2=0.1), DATA.with_rows(target=target))

    def by_hand(theta):
        w = theta[:-1]
        return (
            np.mean((DATA.x @ w + theta[-1] - target) ** 2) + 2 * (w.sum() / 2) ** 2 + 0.1 * w @ w
        )

    best = optimize.minimize(by_hand, np.zeros(6))
    assert (fitted.status, fitted.history["rows"][-1]) == (rad.Status.CONVERGED, len(DATA.x))
    np.testing.assert_allclose([*fitted.weights, fitted.intercept], best.x, atol=1e-3)


@pytest.mark.slow
def test_statuses():
    def runaway(step):
        return -step.mean(step.scores, step.groups.anomaly)

    with pytest.raises(rad.FitError, match="unbounded"):
        rad.fit(rad.shallow(risk=rad.objective(runaway)), DATA)
    with pytest.raises(rad.FitError, match="stopped being finite"):
        rad.fit(rad.shallow(risk=rad.objective(lambda step: jnp.log(step.scores).mean())), DATA)
    with pytest.warns(rad.ConvergenceWarning, match="ran out of steps"):
        rad.fit(rad.shallow(risk=restated, l2=0.01, max_steps=2), DATA)


@pytest.mark.slow
def test_sweeps_and_vmap(arrangement):
    task, grid = rad.protocols.tabular(*table()), {"a": [0.1, 0.9], "loss": ["square", "logistic"]}
    ours, theirs = (
        rad.sweep(rad.shallow(risk=r), task, grid, 3).columns for r in ("unbiased", restated)
    )
    np.testing.assert_allclose(theirs["objective"], ours["objective"], atol=1e-4)
    stack = rad.stack([rad.shallow("square", risk=restated, a=a) for a in grid["a"]])
    fits = jax.jit(jax.vmap(rad.fit, (0, None)))(stack, task(jax.random.key(0)).train)
    np.testing.assert_allclose(fits.objective, ours["objective"][::2, 0], atol=1e-4)


@pytest.mark.slow
def test_an_objective_of_any_scale_has_one_solution():
    def scaled(step, *, scale):
        return scale * rad.unbiased_risk(step.scores, step.groups)

    expected = rad.fit(rad.shallow("logistic", l2=0.01), DATA).weights
    for scale in (1e-5, 1e4):
        recipe = rad.shallow(risk=rad.objective(scaled), scale=scale, l2=0.01 * scale)
        np.testing.assert_allclose(rad.fit(recipe, DATA).weights, expected, atol=0.02)


@pytest.mark.slow
def test_a_declared_linear_form_takes_the_fast_way_and_follows_its_code():
    group, knob = rad.interfaces.Group, {"weight": 1.0}
    means = tuple(map(rad.interfaces.Mean, group, (-1, 1, -1)))

    def combine(means, sizes):
        return means[0] + knob["weight"] * means[1] + means[2], 0 * means[0]

    def pooled(step, *, loss="square"):
        costs = loss(jnp.where(step.groups.anomaly, step.scores, -step.scores))
        return sum(step.mean(costs, mask) for mask in step.groups)

    declared = rad.objective(pooled, linear_form=rad.interfaces.LinearInMeans(means, combine))
    fast, slow = (
        rad.fit(rad.shallow(risk=r, l2=0.1), DATA) for r in (declared, rad.objective(pooled))
    )
    assert fast.steps == 0 and fast.objective == pytest.approx(float(slow.objective), abs=1e-5)
    knob["weight"] = 10.0
    assert rad.fit(rad.shallow(risk=declared, l2=0.1), DATA).objective > fast.objective + 0.1
