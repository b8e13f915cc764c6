"""Weights and extras, through every risk, solver, sampler, hold-out and protocol."""

import chex
import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rad_jax as rad
from tests.reference import as_data, table, three_groups

KEY, DATA = jax.random.key(0), as_data(three_groups())
NUMBERS = np.arange(len(DATA.x))
COUNTS = np.random.default_rng(0).integers(4, size=len(DATA.x))
WEIGHTED = DATA.with_rows(weights=COUNTS, number=NUMBERS)
slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:The best model found gives every row the same")


def repeated(data):
    rows = np.repeat(np.arange(len(data.x)), np.asarray(data.weights, int))
    return rad.Data(data.x[rows], rad.Groups(*(mask[rows] for mask in data.groups)))


def assert_same_fit(recipe, data=WEIGHTED, atol=2e-3):
    one, other = (rad.fit(recipe, d) for d in (data, repeated(data)))
    assert one.objective == pytest.approx(float(other.objective), abs=1e-4)
    np.testing.assert_allclose(rad.score(one, data.x), rad.score(other, data.x), atol=atol)


@pytest.mark.parametrize("risk", [rad.unbiased_risk, rad.nonnegative_risk])
def test_a_risk_counts_a_row_as_often_as_its_weight(risk):
    many = repeated(WEIGHTED)
    expected = risk(many.x[:, 0], many.groups, return_terms=True)
    for function in (risk, jax.jit(risk, static_argnames="return_terms")):
        found = function(DATA.x[:, 0], DATA.groups, weights=COUNTS, return_terms=True)
        chex.assert_trees_all_close(found, expected, atol=1e-5)
    no_normals = COUNTS * ~DATA.groups.normal
    assert risk(DATA.x[:, 0], DATA.groups, weights=no_normals) == risk(
        DATA.x[:, 0], DATA.groups, a=1, weights=no_normals
    )


@pytest.mark.parametrize(
    "loss", [n if n == "logistic" else pytest.param(n, marks=slow) for n in rad.losses.NAMES]
)
def test_integer_weights_give_the_fit_of_repeated_rows(loss):
    assert_same_fit(rad.shallow(loss), atol=0.02)
    assert_same_fit(rad.shallow(loss, l2=0.2), atol=0.02)


@slow
@pytest.mark.parametrize(
    "settings",
    [
        {"risk": "nonnegative"},
        {"risk": "upu"},
        {"l1": 0.02},
        {"l2": "nonnegative", "intercept": "penalized"},
        {"features": "rbf", "components": 24},
        {"features": "laplacian", "approximation": "random", "components": 24},
    ],
)
def test_so_they_do_with_other_risks_penalties_and_kernels(settings):
    assert_same_fit(rad.shallow("square", **settings), atol=0.01)


@slow
def test_so_they_do_with_more_columns_than_rows_and_at_any_scale():
    wide = as_data(three_groups(features=300, sizes=(10, 4, 30)))
    assert_same_fit(rad.shallow("square"), wide.with_rows(weights=1 + np.arange(44) % 3))
    fits = [
        rad.fit(rad.shallow("square"), DATA.with_rows(weights=s * COUNTS)) for s in (1, 1e-6, 1e9)
    ]
    chex.assert_trees_all_close(*(fitted.weights for fitted in fits), atol=1e-4)


@pytest.mark.parametrize(
    "risk",
    [
        "nonnegative",
        *(pytest.param(r, marks=slow) for r in ("unbiased", "nnpu", "deep_sad", "devnet")),
    ],
)
def test_so_they_do_in_a_full_batch_deep_fit(risk):
    network = rad.networks.MLP((4,), outputs=3 if risk == "deep_sad" else 1)
    assert_same_fit(rad.deep(network, risk=risk, steps=10, batch_size="all"))


@slow
@pytest.mark.parametrize("batch_size", [(8, 8, 16), 32])
def test_one_very_heavy_row_gets_its_weight_in_small_batches(batch_size):
    weights = np.ones(len(DATA.x))
    weights[np.where(DATA.groups.unlabeled, DATA.x[:, 0], -9).argmax()] = 200
    network = rad.networks.MLP((), standardize=False)
    recipe = rad.deep(
        network, "square", risk="unbiased", batch_size=batch_size, steps=3000, learning_rate=1e-12
    )
    fitted = rad.fit(recipe, DATA.with_rows(weights=weights))
    costs = (1 + rad.score(fitted, DATA.x)) ** 2 / 2
    expected = np.average(costs, weights=weights * DATA.groups.unlabeled)
    assert fitted.history["unlabeled"].mean() == pytest.approx(expected, rel=0.05)


@slow
def test_early_stopping_weighs_its_validation_rows():
    fitted = rad.fit(rad.deep(rad.networks.MLP(()), steps=4, patience=1), DATA, validation=WEIGHTED)
    expected = roc_auc_score(DATA.groups.anomaly, rad.score(fitted, DATA.x), sample_weight=COUNTS)
    assert fitted.details["validation_auroc"] == pytest.approx(expected, abs=1e-5)


def assert_aligned(data):
    rows = np.asarray(data.extras["number"])
    chex.assert_trees_all_equal(
        (data.x, data.groups), (DATA.x[rows], jax.tree.map(lambda m: m[rows], DATA.groups))
    )
    np.testing.assert_array_equal(data.weights, COUNTS[rows])
    assert COUNTS[rows].all()


def test_samplers_and_hold_outs_keep_rows_aligned():
    batch = rad.sample_batch(WEIGHTED, KEY, (3, 4, 5))
    assert [mask.sum() for mask in batch.groups] == [3, 4, 5]
    jitted = jax.jit(rad.sample_batch, static_argnums=2)(WEIGHTED, KEY, (3, 4, 5))
    closed_over = jax.jit(lambda key: rad.sample_batch(WEIGHTED, key, (3, 4, 5)))(KEY)
    chex.assert_trees_all_equal(batch.x, jitted.x, closed_over.x)
    shuffled = rad.sample_batch(WEIGHTED, KEY, 40)
    assert len(set(shuffled.extras["number"].tolist())) == 40
    for part in (batch, jitted, shuffled, *WEIGHTED.hold_out(KEY)):
        assert_aligned(part)


def test_protocols_carry_them_into_training_rows():
    x, truth = table()
    task = rad.protocols.tabular(x, truth).with_rows(weights=np.arange(len(x)) % 2, first=x[:, 0])
    train = task(KEY).train
    assert np.corrcoef(train.extras["first"], train.x[:, 0])[0, 1] == pytest.approx(1)
    assert (train.groups.live == (train.weights > 0)).all()
    pictures, classes = np.arange(50.0)[:, None, None] * np.ones((8, 8)), np.arange(50) // 30
    train = (
        rad.protocols.images(pictures, classes, pictures, classes)
        .with_rows(n=np.arange(50))(KEY)
        .train
    )
    np.testing.assert_allclose(train.x[:, 0, 0, 0] * 49, train.extras["n"], atol=1e-4)


def test_an_estimator_gets_them_or_is_refused():
    recipe = rad.baseline(make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8)))
    np.testing.assert_allclose(
        *(rad.score(rad.fit(recipe, d), DATA.x) for d in (WEIGHTED, repeated(WEIGHTED))), atol=5e-3
    )
    with pytest.raises(ValueError, match="takes no sample_weight"):
        rad.fit(rad.baseline(KNeighborsClassifier()), WEIGHTED)


def test_a_row_that_a_weight_makes_common_is_not_wild():
    pool = np.r_[np.arange(40.0), -999_999][:, None]
    data = rad.Data.from_groups(anomaly=[[50.0]], unlabeled=pool)
    for weight in (1, 30):
        weighted = data.with_rows(weights=[1] * 41 + [weight])
        assert weighted.wild_rows()[-1] == repeated(weighted).wild_rows()[-1] == (weight == 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"weights": -COUNTS}, "at least 0"),
        ({"weights": COUNTS * np.nan}, "finite"),
        ({"weights": COUNTS[1:]}, f"{len(COUNTS)} rows"),
        ({"site": NUMBERS.astype(str)}, "site must hold numbers"),
        ({"account": NUMBERS + 10**10}, "wrap around"),
        ({"weights": ~DATA.groups.anomaly}, "At least one checked anomaly"),
    ],
)
def test_bad_values_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        rad.fit(rad.shallow(), DATA.with_rows(**given))


@slow
def test_traced_weights_fit_or_say_that_they_are_negative():
    fits = jax.vmap(lambda w: rad.fit(rad.shallow("square"), DATA.with_rows(weights=w)))(
        np.stack([COUNTS, COUNTS - 1.0])
    )
    assert fits.status.tolist() == [rad.Status.CONVERGED, rad.Status.INVALID_GROUPS]
    np.testing.assert_allclose(
        fits.weights[0], rad.fit(rad.shallow("square"), WEIGHTED).weights, atol=1e-4
    )
