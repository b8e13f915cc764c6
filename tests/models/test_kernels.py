import jax
import numpy as np
import pytest
from sklearn.metrics import pairwise

import rad_jax as rad
from tests.reference import as_data, table, three_groups

DATA = as_data(three_groups(features=2))
X = np.asarray(DATA.x, float)
EXACT = {
    "rbf": pairwise.rbf_kernel(X, gamma=1 / (2 * 6**2)),
    "laplacian": pairwise.laplacian_kernel(X, gamma=1 / 6),
    "polynomial": pairwise.polynomial_kernel(X, gamma=1 / 6**2),
    "sigmoid": pairwise.sigmoid_kernel(X, gamma=1 / 6**2),
}


def error(name, approximation, components):
    model = rad.shallow(
        features=name, width=6, approximation=approximation, components=components
    ).model
    features = np.asarray(model.transform(model.fit_map(DATA, jax.random.key(0)), DATA.x))
    return abs(features @ features.T - EXACT[name]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", EXACT)
def test_nystrom_converges_to_the_kernel(name):
    few, many = (error(name, "nystrom", size) for size in (2, 256))
    assert many < min(few, 3e-3 if name == "sigmoid" else 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rbf", "laplacian", "polynomial"])
def test_random_features_converge_to_the_kernel(name):
    few, many = (error(name, "random", size) for size in (25, 10_000))
    assert many < min(few / 4, 0.015)


@pytest.mark.slow
def test_a_ring_in_any_units_and_a_score_that_ignores_its_batch():
    rng = np.random.default_rng(0)
    normal, ring = rng.normal(size=(400, 2)), rng.normal(size=(60, 2))
    ring *= 3.5 / np.linalg.norm(ring, axis=1, keepdims=True)
    normal, ring = (x * [1e6, 1] + [1.7e9, 0] for x in (normal, ring))
    fitted = rad.fit(rad.shallow(features="rbf"), as_data([normal[:30], ring[:15], normal[30:300]]))
    x = np.r_[normal[300:], ring[15:]]
    scores = rad.score(fitted, x)
    assert rad.metrics.auroc(scores, np.arange(145) >= 100) > 0.97
    np.testing.assert_allclose(
        fitted.transform(x) @ fitted.weights + fitted.intercept, scores, atol=1e-4
    )
    assert rad.score(fitted, [x[0], [1e18, 1e18]])[0] == pytest.approx(float(scores[0]), abs=1e-4)


@pytest.mark.slow
def test_widths_sweep_with_no_new_trace_and_match_lone_fits(traces):
    task, recipe = (
        rad.protocols.tabular(*table()),
        rad.shallow("square", features="rbf", components=30),
    )
    rad.sweep(recipe, task, {"width": [1], "a": [0.5]}, seeds=1)
    traces.clear()
    rows = rad.sweep(recipe, task, {"width": [2, 5], "a": [0.1, 0.9]}, seeds=[3]).to_pandas()
    assert not traces
    key = jax.random.key(3)
    alone = [
        rad.fit(recipe.replace(width=r.width, a=r.a), task(key).train, key).objective
        for r in rows.itertuples()
    ]
    np.testing.assert_allclose(rows.objective, alone, atol=1e-4)
