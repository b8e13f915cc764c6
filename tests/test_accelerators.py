"""What can be known of an accelerator without one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rad_jax as rad
from rad_jax.detector.ensemble import members, training
from rad_jax.protocols import table_splits
from rad_jax.runtime import programs
from tests.reference import as_data, partly_labeled, table

TABLE = as_data([np.ones((n, 4)) for n in (7, 3, 61)])
WIDE = as_data([np.ones((n, 40)) for n in (7, 3, 11)])
PICTURES = as_data([np.ones((n, 8, 8, 1)) for n in (7, 3, 61)])
EXACT = {
    "every loss": ([rad.shallow(loss) for loss in rad.losses.NAMES], TABLE),
    "clipped, with l1": ([rad.shallow(risk="nnpu", l1=0.1, intercept="penalized")] * 2, TABLE),
    "wide": ([rad.shallow(l2="nonnegative")] * 2, WIDE),
    "rbf": ([rad.shallow(features="rbf", components=8)] * 2, TABLE),
    "random": ([rad.shallow(features="polynomial", approximation="random")] * 2, TABLE),
}
DEEP = {
    "default": ([rad.deep(), rad.deep(loss="sigmoid")], PICTURES),
    "paper": ([rad.paper_recipe("cifar10", steps=5)] * 2, PICTURES),
}


def rounded_products(traced):
    """The products that a GPU or TPU would round, having checked that there are products at all."""
    kinds = jax.lax.dot_general_p, jax.lax.conv_general_dilated_p
    products = [step for step in programs.equations(traced.jaxpr) if step.primitive in kinds]
    assert products
    highest = (jax.lax.Precision.HIGHEST,) * 2
    return [step for step in products if step.params["precision"] != highest]


def assert_lowers(traced):
    for platform in ("tpu", "cuda"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "f64" not in text
        assert "lapack" not in text
        assert "callback" not in text


@pytest.fixture
def traced_fits(monkeypatch):
    def run(recipe, data, key):
        fitted = rad.fit(recipe, data, key)
        return rad.metrics.auroc(rad.score(fitted, data.x), data.groups.anomaly)

    def trace(recipes, data):
        batched = jax.jit(jax.vmap(run, (0, None, None)))
        return batched.trace(rad.stack(recipes), data, jax.random.key(0))

    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    return trace


def test_a_plain_product_would_be_noticed():
    assert jax.config.jax_default_matmul_precision is None
    assert len(rounded_products(jax.jit(jax.jit(jnp.dot)).trace(TABLE.x.T, TABLE.x))) == 1


@pytest.mark.parametrize("kind", EXACT)
def test_exact_fits_round_no_product_and_lower(kind, traced_fits):
    traced = traced_fits(*EXACT[kind])
    assert not rounded_products(traced)
    assert_lowers(traced)


@pytest.mark.slow
@pytest.mark.parametrize("kind", DEEP)
def test_deep_fits_lower_and_round_no_product_when_scoring(kind, traced_fits):
    recipes, data = DEEP[kind]
    assert_lowers(traced_fits(recipes, data))
    fitted = jax.eval_shape(rad.fit, recipes[0], data)
    assert not rounded_products(jax.jit(rad.score).trace(fitted, data.x))


def test_standardising_rounds_no_product():
    rows = np.arange(9)
    assert not rounded_products(table_splits._standardize.trace(TABLE.x, rows, rows, rows > 0))


@pytest.mark.slow
@pytest.mark.parametrize("has_float64", [True, False], ids=["cuda", "tpu"])
def test_the_detector_with_no_cpu_back_end(has_float64, monkeypatch, tmp_path):
    x, truth = table()
    expected = rad.Detector().fit(x, partly_labeled(truth)).decision_function(x)

    def refusing_the_cpu(function):
        def devices(*args, **kwargs):
            if "cpu" in (*args, *kwargs.values()):
                raise RuntimeError("Unknown backend cpu. Available backends are ['tpu']")
            return function(*args, **kwargs)

        return devices

    traced = {}

    def record(module, name):
        program = getattr(module, name)

        def recording(*args):
            if name not in traced:
                traced[name] = program.trace(*args)
            return program(*args)

        monkeypatch.setattr(module, name, recording)

    for name in ("devices", "local_devices"):
        monkeypatch.setattr(jax, name, refusing_the_cpu(getattr(jax, name)))
    monkeypatch.setattr(members, "has_float64", lambda _: has_float64)
    for module, name in [(members, "_members"), (training, "_columns"), (training, "_fit_folds")]:
        record(module, name)
    rad.save(rad.Detector().fit(x, partly_labeled(truth)), tmp_path / "detector")
    detector = rad.load(tmp_path / "detector")
    found = detector.decision_function(x)
    assert np.median(abs(found - expected)) < 1e-2
    np.testing.assert_allclose(detector.decision_function(x[7:8]), found[7], atol=1e-5)
    assert len(traced) == 3
    for program in traced.values():
        assert not rounded_products(program)
        if not has_float64:
            assert_lowers(program)
