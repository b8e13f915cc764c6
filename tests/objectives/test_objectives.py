import jax
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data, step_of, three_groups

GROUP = np.array([0, 0, 1, 2, 2, 2])
GROUPS = rad.Groups(GROUP == 0, GROUP == 1, GROUP == 2)
HINGE = {"loss": "hinge", "anomaly_prior": 0.25}


@pytest.mark.parametrize(
    ("settings", "scores", "expected"),
    [
        # P+ = 0.75, P- = 1.75, N- = 0.5, and U- with N joined is (0.5 + 2 + 1.5 + 0) / 4 = 1.
        ({"risk": "supervised", **HINGE}, [-2, 0.5, 0.5, -1, -0.5, 3], 0.75 * 0.75 + 0.25 * 0.5),
        ({"risk": "upu", **HINGE}, [-2, 0.5, 0.5, -1, -0.5, 3], 0.75 * 0.75 + 1 - 0.75 * 1.75),
        ({"risk": "nnpu", **HINGE}, [-2, 0.5, 0.5, -1, -0.5, 3], 0.75 * 0.75),
        ({"risk": "nnpu", **HINGE}, [0, 0, 0, 0, 0, 0], 0.75 + 0.25),
        ({"risk": "deep_sad", "eta": 2}, [1, 2, 4, 3, 0, 1], (2 * 3 + 2 / 4 + 4) / 6),
        ({"risk": "devnet"}, [1, -2, 3, 0, -1, 1], (5 / 5 + 2) / 2),
    ],
)
def test_hand_arithmetic(settings, scores, expected):
    assert rad.deep(**settings).objective.value(scores, GROUPS) == pytest.approx(expected, abs=1e-6)


def test_nnpus_corrective_step_descends_minus_z_alone():
    objective, scores = (
        rad.deep(risk="nnpu", **HINGE).objective,
        np.array([-2, 0.5, 0.5, -1, -0.5, 3]),
    )
    gradient = jax.grad(lambda s: objective.evaluate(step_of(s, GROUPS))[0])(scores)
    np.testing.assert_allclose(gradient, [-0.375, -0.375, 0.25, 0.25, 0.25, 0])


@pytest.mark.slow
@pytest.mark.parametrize("risk", ["supervised", "nnpu", "deep_sad", "devnet", "vpu", "dist_pu"])
def test_each_rival_trains_a_network(risk):
    groups = three_groups(shift=4)
    fitted = rad.fit(rad.deep(risk=risk, steps=200), as_data(groups))
    new = three_groups(shift=4, sizes=(30, 8, 900))[2]  # The same mixing, and other pool rows.
    assert rad.metrics.auroc(rad.score(fitted, new), np.arange(900) < 90) > 0.8


def test_deep_sad_measures_from_the_mean_initial_output():
    data, net = (
        as_data(three_groups()),
        rad.networks.MLP((9,), standardize=False, bias=False, outputs=6),
    )
    start = net.init(jax.random.key(0), data.x)
    fitted = rad.fit(rad.deep(net, risk="deep_sad", steps=5, start=start), data)
    mean = np.asarray(net.apply(start, data.x)).mean(0)
    centre = np.where(abs(mean) < 0.1, 0.1 * np.sign(mean), mean)
    expected = ((net.apply({"params": fitted.params.params}, data.x) - centre) ** 2).sum(1)
    np.testing.assert_allclose(rad.score(fitted, data.x), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (rad.shallow, {"risk": "upu", "a": 0.5}, "doesn't use a"),
        (rad.shallow, {"risk": "absolute"}, "needs rad.deep"),
        (rad.shallow, {"risk": "devnet"}, "needs rad.deep"),
        (rad.shallow, {"risk": "nnpu", "l2": "nonnegative"}, "is for risk='unbiased'"),
        (rad.shallow, {"width": 1}, "need a kernel"),
        (rad.shallow, {"features": "rbf", "degree": 2}, "degree is for"),
        (rad.shallow, {"features": "sigmoid", "approximation": "random"}, "no random features"),
        (rad.deep, {"risk": "devnet", "loss": "hinge"}, "doesn't use loss"),
        (rad.deep, {"eta": 2}, "doesn't use eta"),
    ],
)
def test_idle_settings_and_bad_pairings_are_refused(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


def test_a_users_own_risk_trains_as_the_built_in_one_does():
    def own(scores, groups):
        return rad.nonnegative_risk(scores, groups, "square", a=0.3)

    data, network = as_data(three_groups()), rad.networks.MLP(())
    recipes = rad.deep(network, risk=own, steps=9), rad.deep(network, "square", a=0.3, steps=9)
    np.testing.assert_allclose(*(rad.fit(r, data).history["risk"] for r in recipes), atol=1e-5)
    with pytest.raises(ValueError, match="doesn't use a"):
        rad.deep(risk=own, a=0.3)
    with pytest.raises(ValueError, match="The rows have weights"):
        rad.fit(recipes[0], data.with_rows(weights=np.ones(len(data.x))))


@pytest.mark.parametrize(
    "risk",
    ["deep_sad", *(pytest.param(r, marks=pytest.mark.slow) for r in ("devnet", "unbiased", "upu"))],
)
def test_shuffled_batches_that_often_miss_the_anomalies_give_them_their_weight(risk):
    data = as_data(three_groups(sizes=(30, 3, 967)))
    network = rad.networks.MLP((), standardize=False)
    recipe = rad.deep(network, risk=risk, batch_size=50, steps=4000, learning_rate=1e-12)
    fitted = rad.fit(recipe, data)
    whole = recipe.objective.evaluate(step_of(rad.score(fitted, data.x), data.groups))[1]
    for name in ("risk", "normal", "anomaly", "unlabeled"):
        np.testing.assert_allclose(fitted.history[name].mean(), whole[name], rtol=0.03, atol=0.01)
    assert (fitted.history["anomaly"] > 0).all() == (risk == "devnet")


def test_deep_nnpu_has_the_sigmoid_loss_unless_one_is_chosen():
    def loss_of(recipe):
        return recipe.settings["loss"].chosen.name

    assert loss_of(rad.deep(risk="nnpu")) == loss_of(rad.deep().replace(risk="nnpu")) == "sigmoid"
    assert loss_of(rad.shallow().replace(risk="nnpu")) == "modified_huber"
    assert loss_of(rad.deep(risk="nnpu").replace(risk="upu")) == "logistic"
    assert loss_of(rad.deep(loss="logistic").replace(risk="nnpu")) == "logistic"
