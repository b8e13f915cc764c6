import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import rad_jax as rad
from rad_jax import bounds
from tests import reference
from tests.reference import LOSSES, as_data, three_groups

each_loss = pytest.mark.parametrize("loss", LOSSES)


@each_loss
def test_condition_16(loss):
    assert bounds.check_condition(loss)
    assert bounds.check_condition(rad.losses.get(loss).function)
    assert not bounds.check_condition(loss, b1=rad.losses.get(loss).b1 / 5)
    assert not bounds.check_condition(loss, b3=5)


@pytest.mark.parametrize(
    "loss", [lambda z: jnp.exp(-z), lambda z: jax.nn.relu(1 - z) ** 2, lambda z: jax.nn.relu(-z)]
)
def test_losses_that_fail_condition_16(loss):
    assert not bounds.check_condition(loss)


@each_loss
def test_theorem_1_and_the_free_intercept_bound_on_random_problems(loss):
    rng, f = np.random.default_rng(0), LOSSES[loss]
    for seed in range(25):
        groups = three_groups(seed, 3, (3, 2, 4), shift=rng.uniform(0, 9))
        a, prior, anomaly = rng.uniform(0.05, 0.95), rng.uniform(0.05, 0.9), groups[1]
        given = loss, a, prior
        l2 = float(bounds.l2_threshold(*given, np.linalg.norm(anomaly, axis=1).max()))
        l1 = float(bounds.l1_threshold(*given, abs(anomaly).max()))
        distance = bounds.group_distance(loss, *groups[1:])
        floor = float(bounds.free_intercept_bound(*given, distance, 0.1))
        for _ in range(20):
            w = (anomaly.mean(0) + rng.normal(size=3)) * 10 ** rng.uniform(-3, 1)
            s, risk = anomaly @ w, reference.risk(*(x @ w for x in groups), *given)
            assert (
                prior * (f(s) - a * f(-s)).mean()
                >= bounds.anomaly_term_bound(*given, abs(s).mean()) - 1e-6
            )
            assert risk + min(l2 * w @ w, l1 * abs(w).sum()) >= -1e-6
            theta = np.append(w, rng.normal() - groups[2].mean(0) @ w)
            assert reference.objective(theta, groups, *given, 0.1) >= floor - 1e-6


def test_theorem_1_fails_with_a_free_intercept():
    groups = [np.array([[x]]) for x in (-10.0, 1, -10)]
    l2 = float(bounds.l2_threshold("hinge", 0.5, 0.2, 1))
    assert reference.objective(np.array([1, 9]), groups, "hinge", 0.5, 0.2, l2) == pytest.approx(
        -0.875
    )
    cure = float(
        bounds.free_intercept_l2_threshold(
            "hinge", 0.5, 0.2, bounds.group_distance("hinge", *groups[1:])
        )
    )
    assert cure == pytest.approx(0.5 * (0.2 * 2 * 11) ** 2 / (4 * 0.4))
    assert rad.fit(rad.shallow("hinge", l2="nonnegative"), as_data(groups)).details[
        "l2"
    ] == pytest.approx(cure)


def test_hand_arithmetic():
    # Ramp at c = 1 has C = 1 and L = 1/2. χ = 0.4 / 10 + 0.3 / 5 + 0.5 / 20.
    given, chi = ("ramp", 0.5, 0.2, (100, 25, 400), 1.0), 0.125
    epsilon = 0.1 * np.exp(-2 * 0.64 * 0.01**2 / (1 / 400 + 0.04 / 25))
    two, six = (np.sqrt(np.log(k / 0.05) / 2) * chi for k in (2, 6))
    clipped, capacity = {"risk": "nonnegative", "rho": 0.01}, 0.5 * (0.4 * 1 + 0.3 * 2 + 0.5 * 3)
    found = [
        bounds.bias_bound(*given, 0.01),
        bounds.deviation_bound(*given),
        bounds.deviation_bound(*given, **clipped),
        bounds.estimation_bound(*given, (1, 2, 3)),
        bounds.estimation_bound(*given, (1, 2, 3), **clipped),
    ]
    expected = [
        epsilon,
        two,
        two + epsilon,
        4 * capacity + 2 * six,
        8 * capacity + 2 * two + 2 * epsilon,
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def simulate(sizes, weights, draws=2000):
    """R2 and R1 of the models score = w x, and their true risks. x is N(∓0.6, 1), cut to ±1."""
    rng, f, grid = (
        np.random.default_rng(0),
        LOSSES["ramp"],
        stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000),
    )
    signs = (
        -np.ones((draws, sizes[0])),
        np.ones((draws, sizes[1])),
        np.where(rng.random((draws, sizes[2])) < 0.3, 1, -1),
    )
    x, group = (
        np.clip(rng.normal(0.6 * np.concatenate(signs, 1)), -1, 1),
        np.repeat(np.arange(3), sizes),
    )
    groups = rad.Groups(*(group == g for g in range(3)))
    found = [
        np.asarray(
            jax.vmap(jax.vmap(lambda s, risk=risk: risk(s, groups, "ramp", 0.5, 0.3)))(
                x[:, None] * weights[:, None]
            )
        )
        for risk in (rad.unbiased_risk, rad.nonnegative_risk)
    ]
    return *found, f(weights[:, None] * np.clip(grid + 0.6, -1, 1)).mean(1)


def test_each_bound_covers_in_simulation():
    sizes, weights = (8, 3, 6), np.linspace(-1, 1, 9)
    r2, r1, truth = simulate(sizes, weights)
    given, clipped = ("ramp", 0.5, 0.3, sizes, 1.0), {"risk": "nonnegative", "rho": truth.min()}
    complexities = [bounds.linear_rademacher_bound(np.ones((n, 1)), 1) for n in sizes]
    assert 0 < (r1 - r2)[:, -1].mean() <= bounds.bias_bound(*given, truth[-1])
    for found, options in ((r2, {}), (r1, clipped)):
        assert np.quantile(abs(found - truth), 0.95, 0).max() <= bounds.deviation_bound(
            *given, **options
        )
        excess = truth[found.argmin(1)] - truth.min()
        assert np.quantile(excess, 0.95) <= bounds.estimation_bound(*given, complexities, **options)


def test_r2s_error_shrinks_as_one_over_root_n():
    scales = np.array([1, 4, 16, 64])
    runs = [simulate(k * np.array([4, 2, 8]), np.ones(1)) for k in scales]
    errors = [np.sqrt(np.mean((r2 - truth) ** 2)) for r2, _, truth in runs]
    assert np.polyfit(np.log(scales), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.03)


def test_rademacher_complexity():
    key, x = jax.random.key(0), np.ones((4, 1))
    exact = (2 * 4 + 8 * 2) / 16 / 4  # The mean of |sum of four signs| / 4.
    assert bounds.rademacher_estimate(key, x, 2, draws=4000) == pytest.approx(2 * exact, rel=0.05)
    assert bounds.rademacher_estimate(key, np.c_[x, -x], draws=4000) == pytest.approx(
        exact, rel=0.05
    )
    assert bounds.linear_rademacher_bound(x, 2) == 1


@each_loss
def test_psi_inverts_and_bounds_misclassification(loss):
    x = np.linspace(0.1, 1, 10)
    np.testing.assert_allclose(bounds.psi_inverse(loss, bounds.psi(loss, x)), x, atol=1e-4)
    assert bounds.psi_inverse(loss, np.array([0, 9])).tolist() == [0, 1]
    rng, f = np.random.default_rng(0), LOSSES[loss]
    e, s = rng.random((2, 300, 3))
    s = 4 * s - 2
    excess = (e * f(s) + (1 - e) * f(-s) - rad.losses.get(loss).least_risk(e)).mean(1)
    errors = (np.where(s > 0, 1 - e, e) - np.minimum(e, 1 - e)).mean(1)
    assert (errors <= bounds.misclassification_bound(loss, excess) + 1e-5).all()


def test_a_loss_of_unknown_constants_says_so():
    with pytest.raises(ValueError, match="check_condition"):
        bounds.l2_threshold(jnp.abs, 0.5, 0.2, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"l2": "nonnegative"},
        {"l2": "nonnegative", "intercept": "penalized"},
        {"risk": "nonnegative", "features": "rbf", "components": 20},
    ],
)
def test_the_report(settings):
    data = as_data(three_groups())
    fitted = rad.fit(rad.shallow("logistic", **settings), data)
    report = bounds.report(fitted, data)
    values, w = report.values, np.asarray(fitted.weights)
    penalty = values["l2"] * (w @ w + ("intercept" in settings) * fitted.intercept**2)
    assert values["risk"] + penalty == pytest.approx(float(fitted.objective), abs=1e-5)
    assert abs(rad.score(fitted, data.x)).max() <= values["score_bound"]
    assert "l2" not in settings or values["l2"] == pytest.approx(values["l2_threshold"], rel=1e-4)
    assert "30 normals, 8 anomalies and 160 unlabeled" in str(report)
    assert "Assumptions" in str(report)
