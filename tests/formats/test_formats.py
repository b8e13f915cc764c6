import tarfile
from pathlib import Path

import numpy as np
import pytest

import rad_jax as rad
from rad_jax import fitting
from rad_jax.models.network import Network
from rad_jax.runtime.watch import Watch
from rad_jax.sweeps.journal import identity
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
        detector = rad.load(tmp_path / name)
        rad.save(detector, tmp_path / "again")
        for each in (detector, rad.load(tmp_path / "again")):
            np.testing.assert_allclose(each.decision_function(make.ROWS), expected[name], atol=1e-4)
            assert each.summary()[:3] == (35, 5, 40)
        assert detector.set_threshold(false_alarm_rate=0.1).summary().alert_rate > 0


def test_a_stored_checkpoint_resumes(expected, tmp_path, monkeypatch):
    monkeypatch.delattr(Watch, "check")  # It would be called before any further step.
    fitted = rad.fit(make.RECIPES["network"], make.DATA, checkpoint=tmp_path / "checkpoint")
    np.testing.assert_allclose(rad.score(fitted, make.X), expected["network"], atol=1e-4)


def test_a_stored_checkpoint_is_refused_if_todays_code_trains_otherwise(
    expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(Network, "scaling", lambda *_: (np.float32(9), np.float32(-3)))
    monkeypatch.setattr(fitting, "library_digest", lambda: "a later release")
    with pytest.raises(ValueError, match="code that has since changed"):
        rad.fit(make.RECIPES["network"], make.DATA, checkpoint=tmp_path / "checkpoint")


def test_a_stored_sweep_opens_whole_and_stays_after_a_rerun(expected, tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "library_digest", lambda: "a later release")
    make.sweep(tmp_path / "sweep")
    loaded = rad.load_sweep(tmp_path / "sweep", earlier=1)
    np.testing.assert_array_equal(loaded.columns["auroc"], expected["auroc"])
    assert loaded.model(3).recipe.settings["a"] == 0.5
    assert rad.metrics.auroc(*loaded.scores(3)) == pytest.approx(expected["auroc"][1, 1])
