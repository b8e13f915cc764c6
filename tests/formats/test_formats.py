import tarfile
from pathlib import Path

import numpy as np
import pytest

import rad_jax as rad
from rad_jax.solvers import training
from tests.formats import make

ARCHIVES = sorted(Path(__file__).parent.glob("v*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def expected(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    with np.load(tmp_path / "expected.npz") as arrays:
        return dict(arrays)


def test_stored_models_give_their_scores(expected, tmp_path):
    for name in make.RECIPES:
        np.testing.assert_allclose(
            rad.score(rad.load(tmp_path / name), make.X), expected[name], atol=1e-4
        )
    for name in ("detector", "detector of a recipe"):
        scores = rad.load(tmp_path / name).decision_function(make.ROWS)
        np.testing.assert_allclose(scores, expected[name], atol=1e-4)


def test_a_stored_checkpoint_resumes(expected, tmp_path, monkeypatch):
    monkeypatch.delattr(training, "advance")
    fitted = rad.fit(make.RECIPES["network"], make.DATA, checkpoint=tmp_path / "checkpoint")
    np.testing.assert_allclose(rad.score(fitted, make.X), expected["network"], atol=1e-4)


def test_a_stored_sweep_opens_and_is_reused(expected, tmp_path):
    loaded = rad.load_sweep(tmp_path / "sweep")
    np.testing.assert_array_equal(loaded.columns["auroc"], expected["auroc"])
    assert loaded.model(3).recipe.settings["a"] == 0.5
    chunks = set(tmp_path.glob("sweep/chunks/*"))
    make.sweep(tmp_path / "sweep")
    assert set(tmp_path.glob("sweep/chunks/*")) == chunks
    # If this fails, runs have changed: raise identity.REVISION.
    fresh = make.sweep(None).columns["objective"]
    np.testing.assert_allclose(fresh, loaded.columns["objective"], atol=1e-5)
