import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import rad_jax as rad
from tests.reference import as_data, three_groups

GROUPS = three_groups(shift=2.5)
DATA, POOL, TRUTH = as_data(GROUPS), GROUPS[2], np.arange(160) < 16
KEY = jax.random.key(0)
SMALL = rad.deep(rad.networks.MLP((16,)), steps=60)


def scores(recipe, data=DATA, key=KEY, **options):
    return rad.score(rad.fit(recipe, data, key, **options), POOL)


def test_the_default_finds_anomalies_that_no_line_separates():
    rng = np.random.default_rng(0)
    normal, far = rng.normal(size=(900, 2)), rng.normal(size=(90, 2))
    far *= 4 / np.linalg.norm(far, axis=1, keepdims=True)
    stamp = np.array([1.7e9, 0]), np.array([1e6, 1])  # The first column is a timestamp.
    normal, far = (stamp[0] + stamp[1] * x for x in (normal, far))
    fitted = rad.fit(
        rad.deep(), as_data([normal[:50], far[:12], np.r_[normal[50:600], far[12:40]]])
    )
    found = rad.score(fitted, np.r_[normal[600:], far[40:]])
    assert rad.metrics.auroc(found, np.arange(350) >= 300) > 0.97
    assert (fitted.status, fitted.steps) == (rad.Status.FINISHED, len(fitted.history["risk"]))


def test_the_history_holds_the_risks_terms():
    h = rad.fit(SMALL.replace(a=0.9, anomaly_prior=0.4), DATA).history
    np.testing.assert_allclose(
        h["bracket"], h["unlabeled"] - 0.4 * h["anomaly_as_normal"], atol=1e-6
    )
    expected = 0.06 * h["normal"] + 0.4 * h["anomaly"] + 0.9 * np.maximum(h["bracket"], 0)
    np.testing.assert_allclose(h["risk"], expected, atol=1e-6)
    np.testing.assert_array_equal(h["clipped"], h["bracket"] < 0)


def test_the_key_decides_the_fit():
    first = scores(SMALL)
    assert not np.allclose(scores(SMALL, key=jax.random.key(1)), first)
    np.testing.assert_array_equal(scores(SMALL), first)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"loss": "square"},
        {"a": 0.9},
        {"anomaly_prior": 0.5},
        {"learning_rate": 0.03},
        {"weight_decay": 0.3},
        {"schedule": "constant"},
        {"optimizer": optax.sgd},
        {"batch_size": 32},
        {"augment": lambda key, x: x + jax.random.normal(key, x.shape)},
        {"average": False},
        {"model": rad.networks.MLP((16,), dropout=0.5)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_every_setting_has_an_effect(change):
    assert abs(scores(SMALL.replace(**change)) - scores(SMALL)).max() > 1e-3


@pytest.mark.slow
def test_three_ways_to_give_a_schedule_agree():
    schedule, model = optax.linear_schedule(0.02, 0, 30), rad.networks.MLP((16,))
    built = scores(rad.deep(model, optimizer=optax.adamw(schedule), steps=30))
    for how in (
        {"learning_rate": schedule},
        {"learning_rate": 2, "schedule": lambda t: schedule(t) / 2},
    ):
        found = scores(rad.deep(model, optimizer=optax.adamw, steps=30, **how))
        np.testing.assert_allclose(found, built, atol=1e-4)


@pytest.mark.slow
def test_an_optimizer_that_evaluates_the_objective_itself():
    recipe = SMALL.replace(optimizer=optax.lbfgs(), steps=10, batch_size=198, average=False)
    risk = rad.fit(recipe, DATA).history["risk"]
    assert risk[-1] < risk[0] / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": optax.adam(0.1), "learning_rate": 0.1}, "has its own rate"),
        ({"steps": 5, "epochs": 5}, "not both"),
        ({"check_every": 5}, "Set patience"),
        ({"risk": "r1"}, "Choose from: unbiased"),
        ({"batch_size": (8, 0, 8)}, "Each count in batch_size"),
        ({"model": "lenet"}, "Choose from: mnist_lenet"),
        ({"model": "mnist_lenet"}, r"takes images.*shape \(5,\)"),
        ({"model": nn.Dense(2)}, "one score a row"),
        ({"epochs": 1e9}, "limits are"),
        ({"augment": lambda key, x: x[:1]}, "keep a batch's shape"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        rad.fit(rad.deep(**settings), DATA)


@pytest.mark.parametrize(("absent", "a"), [("normal", 1), ("unlabeled", 0), (None, 0.1)])
def test_one_anomaly_and_missing_groups(absent, a):
    groups = {"normal": GROUPS[0], "anomaly": GROUPS[1].mean(0, keepdims=True), "unlabeled": POOL}
    data = rad.Data.from_groups(**{name: x for name, x in groups.items() if name != absent})
    fitted = rad.fit(SMALL.replace(patience=20, learning_rate=0.01), data)
    assert fitted.details["a"] == pytest.approx(a)
    assert rad.metrics.auroc(rad.score(fitted, POOL), TRUTH) > 0.8


def test_divergence_is_an_error():
    with pytest.raises(rad.FitError, match="learning rate"):
        rad.fit(SMALL.replace(optimizer=optax.sgd, learning_rate=1e20), DATA)


@pytest.mark.slow
def test_early_stopping_returns_the_best_model():
    groups = three_groups(shift=0.5, sizes=(30, 40, 400))
    validation = as_data([x[len(x) // 4 :] for x in groups])
    recipe = rad.deep(steps=2000, patience=3, check_every=10)
    data = as_data([x[: len(x) // 4] for x in groups])
    fitted = rad.fit(recipe, data, KEY, validation=validation)
    curve, best = fitted.history["validation_auroc"], int(fitted.details["best_step"])
    assert (fitted.status, fitted.steps) == (rad.Status.STOPPED_EARLY, best + 30)
    assert np.isnan(fitted.history["risk"][best + 30 :]).all()
    auroc = rad.metrics.auroc(rad.score(fitted, validation.x), validation.groups.anomaly)
    np.testing.assert_allclose([curve[best - 1], np.nanmax(curve)], auroc, atol=1e-6)

    compiled = jax.jit(rad.fit)(recipe, data, KEY, validation=validation)
    assert compiled.steps == fitted.steps
    np.testing.assert_allclose(rad.score(compiled, POOL), rad.score(fitted, POOL), atol=1e-3)
    for without in (rad.deep(), rad.shallow()):
        with pytest.raises(ValueError, match="validation is for"):
            rad.fit(without, data, validation=validation)


def test_held_out_rows_are_not_trained_on():
    kept, held = DATA.hold_out(KEY)
    assert np.sum(kept.groups, 1).tolist() == [24, 6, 128]
    assert np.sum(held.groups, 1).tolist() == [6, 2, 32]
    rows = [part.x[np.any(part.groups, 0), 0] for part in (kept, held)]
    np.testing.assert_array_equal(np.sort(np.concatenate(rows)), np.sort(DATA.x[:, 0]))


def test_continuing_from_a_fit():
    first = rad.fit(SMALL, DATA)
    shifted = as_data([x + 1 for x in GROUPS])
    barely = rad.deep(start=first, steps=60, learning_rate=1e-9)
    np.testing.assert_allclose(scores(barely, shifted), rad.score(first, POOL), atol=1e-4)
    further = rad.fit(barely.replace(learning_rate=0.003), DATA)
    assert further.history["risk"][-10:].mean() < first.history["risk"][-10:].mean()
    with pytest.raises(ValueError, match="don't fit this model"):
        rad.fit(rad.deep(rad.networks.MLP((7,)), start=first), DATA)


@pytest.mark.slow
def test_vmap_over_keys_and_rates():
    keys, rates = jax.random.split(KEY), jnp.array([0.001, 0.01])
    fits = jax.vmap(lambda key, rate: rad.fit(SMALL.replace(learning_rate=rate), DATA, key))(
        keys, rates
    )
    alone = scores(SMALL.replace(learning_rate=0.01), key=keys[1])
    np.testing.assert_allclose(jax.vmap(rad.score, (0, None))(fits, POOL)[1], alone, atol=1e-4)


def test_continuing_matches_columns_by_name():
    frames = [pd.DataFrame(x, columns=list("abcde")) for x in GROUPS]
    recipe = SMALL.replace(start=rad.fit(SMALL, as_data(frames)))
    fits = [
        rad.fit(recipe, as_data([x[list(order)] for x in frames])) for order in ("abcde", "edcab")
    ]
    np.testing.assert_array_equal(*(rad.score(fitted, frames[2]) for fitted in fits))


def test_injected_rates_follow_the_schedule():
    injected = SMALL.replace(optimizer=optax.inject_hyperparams(optax.adam))
    np.testing.assert_allclose(scores(injected), scores(SMALL), atol=1e-4)


@pytest.mark.slow
def test_epochs_never_count_padding():
    recipe = SMALL.replace(steps=None, epochs=2, batch_size=99)
    assert rad.fit(recipe, DATA.bucketed()).steps == jax.jit(rad.fit)(recipe, DATA).steps == 4
    with pytest.raises(ValueError, match="Give steps"):
        jax.jit(rad.fit)(recipe, DATA.bucketed())


def test_only_pictures_for_our_networks_are_shifted_by_default():
    def shifts(shape, model=None):
        recipe = rad.deep(model)
        return recipe.solver.augmentation(recipe.model, shape) is not None

    assert shifts((28, 28))
    assert shifts((24, 32, 3), "mnist_lenet")
    assert not any([shifts((8, 8)), shifts((50, 20)), shifts((28, 28), nn.Dense(1))])
