import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rad_jax as rad
from rad_jax.solvers.linear import exact
from tests.reference import as_data, theta_of, three_groups

GROUPS = NORMAL, ANOMALY, POOL = three_groups()
DATA = as_data(GROUPS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"a": -0.1}, r"a must be a number in \[0, 1\]"),
        ({"a": float("nan")}, "a must be"),
        ({"a": "0.5"}, "a must be"),
        ({"anomaly_prior": 1}, r"in \(0, 1\)"),
        ({"l2": -1}, r"l2 must be a number in \[0, inf\)"),
        ({"max_steps": 1.5}, "max_steps must be an integer"),
        ({"loss": "log"}, "Choose from: hinge"),
        ({"lambda": 1}, "Choose from: loss, a, anomaly_prior.*l2"),
    ],
)
def test_bad_settings_are_refused_before_compiling(settings, message, traces):
    with pytest.raises(ValueError, match=message):
        rad.fit(rad.shallow().replace(**settings), DATA)
    assert not traces


def test_fit_checks_a_recipe_that_was_changed_as_a_tree():
    with pytest.raises(ValueError, match="anomaly_prior"):
        rad.fit(jax.tree.map(lambda v: v + 1 if v == 0.2 else v, rad.shallow()), DATA)


@pytest.mark.parametrize(
    "change",
    [{"loss": "square"}, {"a": 0.9}, {"anomaly_prior": 0.4}, {"l2": 3}, {"tolerance": 0.3}],
)
def test_every_setting_has_an_effect(change):
    usual, changed = (rad.fit(r, DATA) for r in (rad.shallow(), rad.shallow(**change)))
    assert abs(theta_of(usual) - theta_of(changed)).max() > 1e-3


@pytest.mark.parametrize(("absent", "a"), [("normal", 1), ("unlabeled", 0)])
def test_a_follows_the_groups_present(absent, a):
    data = rad.Data.from_groups(
        **dict(zip(rad.Groups._fields, GROUPS, strict=True)) | {absent: None}
    )
    fitted = rad.fit(rad.shallow(l2=0.1), data)
    assert fitted.details["a"] == a
    with_all = rad.fit(rad.shallow(a=a, l2=0.1), DATA)
    np.testing.assert_allclose(theta_of(fitted), theta_of(with_all), atol=1e-3)
    with pytest.raises(ValueError, match=f"Use a={a}"):
        rad.fit(rad.shallow(a=0.5), data)
    assert jax.jit(rad.fit)(rad.shallow(a=0.5), data).status == rad.Status.MISSING_GROUP


def test_data_needs_an_anomaly_and_something_else():
    with pytest.raises(ValueError, match="At least one checked anomaly"):
        rad.fit(rad.shallow(), rad.Data(POOL, rad.Groups(unlabeled=np.ones(160, bool))))
    with pytest.raises(ValueError, match="only anomalies"):
        rad.fit(rad.shallow(), rad.Data.from_groups(anomaly=ANOMALY))


def test_score_is_the_linear_model_whatever_rows_are_beside_it():
    fitted = rad.fit(rad.shallow(), DATA)
    x = np.random.default_rng(0).normal(size=(513, 5))
    expected = np.c_[x, np.ones(513)] @ theta_of(fitted)
    np.testing.assert_allclose(rad.score(fitted, x), expected, atol=1e-5)
    for rows in (x[:1], np.stack([x[0], np.full(5, 1e30)])):
        assert rad.score(fitted, rows)[0] == pytest.approx(expected[0], abs=1e-5)
    assert rad.score(fitted, x[:0]).shape == (0,)


def test_score_refuses_bad_rows():
    fitted = rad.fit(rad.shallow(), DATA)
    with pytest.raises(ValueError, match=r"shape \(1,\), but the training rows had \(5,\)"):
        rad.score(fitted, POOL[:, :1])
    with pytest.raises(ValueError, match="row 0, column 0"):
        rad.score(fitted, POOL * np.nan)
    assert np.isnan(jax.jit(rad.score)(fitted, POOL * np.nan)).all()


def test_the_same_fit_twice():
    first = rad.fit(rad.shallow("hinge"), DATA, jax.random.key(0))
    rad.fit(rad.shallow("square"), DATA)
    again = rad.fit(rad.shallow("hinge"), DATA, jax.random.key(0))
    np.testing.assert_array_equal(theta_of(first), theta_of(again))


def test_a_stack_of_recipes_is_a_recipe():
    recipes = [
        rad.shallow(loss, a=a) for loss, a in [("square", 0.1), ("logistic", 0.5), ("hinge", 0.9)]
    ]
    fits = jax.vmap(rad.fit, (0, None, None))(rad.stack(recipes), DATA, jax.random.key(0))
    alone = [rad.fit(recipe, DATA) for recipe in recipes]
    np.testing.assert_allclose(fits.objective, [one.objective for one in alone], atol=2e-5)
    scores = jax.vmap(rad.score, (0, None))(fits, POOL)
    np.testing.assert_allclose(scores, [rad.score(one, POOL) for one in alone], atol=5e-3)
    with pytest.raises(ValueError, match="stack of fits"):
        rad.score(fits, POOL)
    with pytest.raises(ValueError, match="differ only in numbers"):
        rad.stack([rad.shallow(l2=1), rad.shallow()])


def test_vmap_over_a_number():
    fits = jax.vmap(lambda l2: rad.fit(rad.shallow(l2=l2), DATA))(jnp.array([0.1, 10]))
    np.testing.assert_allclose(
        fits.weights[1], rad.fit(rad.shallow(l2=10), DATA).weights, atol=1e-4
    )


def test_new_numbers_and_like_sizes_cause_no_new_trace(traces):
    rad.fit(rad.shallow("hinge", a=0.5, l2=1), DATA)
    other = as_data(three_groups(1, sizes=(33, 5, 171)))
    traces.clear()
    rad.fit(rad.shallow("hinge", a=np.float32(0.2), anomaly_prior=0.3, l2=0.01), other)
    assert not traces


@pytest.mark.slow
def test_the_default_penalty_ignores_units_and_copies():
    def scores(change, recipe=rad.shallow()):  # noqa: B008
        return rad.score(rad.fit(recipe, as_data(map(change, GROUPS))), change(POOL))

    plain = scores(lambda x: x)
    for change in (
        lambda x: x * [1e-6, 1e6, 1, 30, 1] + [0, 0, 100, 0, 0],
        lambda x: np.tile(x, 3),
        lambda x: np.c_[x, np.full(len(x), 0.1)],
    ):
        np.testing.assert_allclose(scores(change), plain, atol=1e-3)
    huber = rad.losses.modified_huber
    tripled = dataclasses.replace(huber, function=lambda z: 3 * huber(z))
    np.testing.assert_allclose(scores(lambda x: x, rad.shallow(tripled)), plain, atol=1e-3)


def test_data_past_the_limit_is_refused():
    huge = rad.Data(
        jax.ShapeDtypeStruct((10_001, 10_001), np.float32),
        rad.Groups(*[np.zeros(10_001, bool)] * 3),
    )
    with pytest.raises(ValueError, match="at most 10,000 features"):
        jax.eval_shape(rad.fit, rad.shallow(), huge)


def test_the_limit_counts_the_users_rows_and_not_our_padding(monkeypatch):
    monkeypatch.setattr(exact, "MAX_RANK", 200)
    wide = as_data([np.tile(x, 60) for x in GROUPS])
    assert rad.fit(rad.shallow("square"), wide).weights.shape == (300,)
    monkeypatch.setattr(exact, "MAX_RANK", 197)
    with pytest.raises(ValueError, match=r"shape \(198, 300\)"):
        rad.fit(rad.shallow("square"), wide)


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize(
    "fit_at",
    [
        lambda v: rad.fit(rad.shallow("logistic", a=v), DATA),
        lambda v: rad.fit(rad.shallow(), rad.Data(DATA.x * v, DATA.groups)),
        lambda v: rad.fit(rad.deep(learning_rate=v), DATA),
        pytest.param(
            lambda v: rad.fit(rad.shallow(lambda z: (v - z) ** 2), DATA), marks=pytest.mark.slow
        ),
    ],
    ids=["setting", "rows", "deep", "closure"],
)
def test_a_derivative_through_a_fit_is_an_error(derivative, fit_at):
    with pytest.raises(TypeError, match="can't be differentiated"):
        derivative(lambda v: rad.score(fit_at(v), POOL).sum())(0.5)


def test_a_derivative_of_the_scores_is_the_weights():
    gradient = jax.grad(lambda x: rad.score(rad.fit(rad.shallow(), DATA), x)[0])(DATA.x[:1])
    np.testing.assert_allclose(gradient[0], rad.fit(rad.shallow(), DATA).weights, atol=1e-6)
