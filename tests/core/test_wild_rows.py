import jax
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data, pictures, table, three_groups

GROUPS = NORMAL, ANOMALY, POOL = three_groups()
SLOW = pytest.mark.slow


def spoiled(rows, value, count=1):
    rows = rows.copy()
    rows[-count:, :2] = value
    return rows


@pytest.mark.parametrize("value", [-999_999, 999, 1e15])
@pytest.mark.parametrize(
    "recipe",
    [
        rad.shallow(),
        rad.shallow("square"),
        pytest.param(rad.shallow("hinge", l2=0.1), marks=SLOW),
        pytest.param(rad.shallow(features="polynomial", components=16), marks=SLOW),
        pytest.param(rad.deep(rad.networks.MLP((8,)), steps=30), marks=SLOW),
    ],
    ids=["default", "square", "given l2", "kernel", "network"],
)
def test_the_fit_is_the_one_without_the_wild_rows(recipe, value):
    dirty = as_data([spoiled(NORMAL, value), ANOMALY, spoiled(POOL, value, 6)])
    clean = as_data([NORMAL[:-1], ANOMALY, POOL[:-6]])
    assert np.flatnonzero(dirty.wild_rows()).tolist() == [29, *range(192, 198)]
    found, expected = (rad.score(rad.fit(recipe, data), POOL) for data in (dirty, clean))
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_keep_fits_the_stated_objective():
    dirty = as_data([NORMAL, ANOMALY, spoiled(POOL, 999)])
    fitted = rad.fit(rad.shallow("square", l2=0.1, wild_rows="keep"), dirty)
    risk = rad.unbiased_risk(rad.score(fitted, dirty.x), dirty.groups, "square")
    assert fitted.objective == pytest.approx(
        float(risk + 0.1 * (fitted.weights**2).sum()), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_only_values_past_a_gap_are_wild_under_jit_too(seed):
    rng = np.random.default_rng(seed)
    columns = [
        rng.normal(1e4, 10, 2000),
        rng.lognormal(0, 2, 2000),
        rng.random(2000) < 0.05,
        rng.integers(0, 256, 2000) * (rng.random(2000) < 0.03),
        np.zeros(2000),
    ]
    x, group = np.stack(columns, 1).astype(np.float32), rng.choice(4, 2000)
    groups = rad.Groups(*(group == g for g in range(3)))
    assert not rad.Data(x, groups).wild_rows().any()
    x[np.flatnonzero(group == 3)[0]] = 1e9  # Padding.
    x[wild := np.flatnonzero(group == 2)[5:7], [0, 1]] = -999_999
    for find in (rad.Data.wild_rows, jax.jit(rad.Data.wild_rows)):
        assert np.flatnonzero(find(rad.Data(x, groups))).tolist() == wild.tolist()


def test_rows_as_far_out_as_a_checked_anomaly_are_what_the_fit_is_for():
    assert not as_data([NORMAL, spoiled(ANOMALY, 1e5), spoiled(POOL, 2e5)]).wild_rows().any()


def test_a_groups_only_row_stays():
    assert not as_data([spoiled(NORMAL[:1], 1e5), ANOMALY, POOL]).wild_rows().any()


def test_a_wild_picture():
    x = pictures()[0].astype(float)
    x[100, 3, 3] = -999_999
    assert np.flatnonzero(as_data([x[:20], x[20:30], x[30:]]).wild_rows()).tolist() == [100]


@pytest.mark.parametrize("value", [-999_999, 3e38])
def test_a_protocol_standardises_by_the_other_rows(value):
    x, truth = table()
    clean, dirty = (rad.protocols.tabular(rows, truth) for rows in (x, spoiled(x, value)))
    for key in jax.random.split(jax.random.key(0), 4):
        assert np.median(abs(dirty(key).x_test - clean(key).x_test)) < 0.01
    found, expected = (rad.sweep(rad.shallow("square"), t, seeds=4).columns for t in (dirty, clean))
    np.testing.assert_allclose(found["auroc"], expected["auroc"], atol=0.015)


@pytest.mark.parametrize("ones", [0, 9])
def test_a_wild_value_in_a_column_that_is_nearly_constant(ones):
    x = np.c_[table(rows=4000)[0], np.zeros(4000)]
    x[101 : 101 + ones, -1] = 1
    assert not as_data([x[:20], x[20:30], x[30:]]).wild_rows().any()
    x[2000, -1] = -999_999
    data = as_data([x[:20], x[20:30], x[30:]])
    for found in (data.wild_rows(), jax.jit(rad.Data.wild_rows)(data)):
        assert np.flatnonzero(found).tolist() == [2000]
