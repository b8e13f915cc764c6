"""The programs lower for accelerators, though there may be none here."""

import jax
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data

RECIPES = {
    "shallow": [rad.shallow("hinge"), rad.shallow("logistic")],
    "deep": [rad.deep(), rad.deep(loss="sigmoid")],
    "paper": [rad.paper_recipe("cifar10_all_convolutional", steps=5)] * 2,
}


@pytest.mark.parametrize("kind", RECIPES)
def test_batched_fits_and_metrics_lower(kind, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    data = as_data([np.ones((n, 8, 8, 1)) for n in (7, 3, 61)])

    def run(recipe, data, key):
        scores = rad.score(rad.fit(recipe, data, key), data.x)
        return rad.metrics.auroc(scores, data.groups.anomaly)

    batched = jax.jit(jax.vmap(run, (0, None, None)))
    for platform in ("tpu", "cuda"):
        exported = jax.export.export(batched, platforms=[platform])(
            rad.stack(RECIPES[kind]), data, jax.random.key(0)
        )
        assert exported.out_avals[0].shape == (2,)
        assert "f64" not in exported.mlir_module()
        assert "lapack" not in exported.mlir_module()
