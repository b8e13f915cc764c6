import json
import os
import pickle
import sys
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import rad_jax as rad
from rad_jax.runtime.devices import float64
from tests.reference import as_data, three_groups
from tests.scripts import own_parts

DATA = as_data(three_groups())


@pytest.fixture
def saved(tmp_path):
    rad.save(rad.fit(rad.shallow("square"), DATA), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, edit=lambda header: None, **replaced):
    with np.load(path) as file:
        arrays = dict(file)
    edit(header := json.loads(arrays["header"].tobytes()))
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays | replaced)


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        rad.shallow("square", l2="nonnegative"),
        rad.shallow("square", features="rbf", components=16),
        rad.deep(rad.networks.MLP([4], True, activation=jax.nn.gelu), steps=3, augment=None),
        rad.deep(risk="deep_sad", steps=3),
    ],
)
def test_a_loaded_model_is_the_saved_one(recipe, tmp_path):
    frames = [pd.DataFrame(x, columns=["a", 1, "é", ("c", 2), 4.5]) for x in three_groups()]
    fitted = rad.fit(recipe, as_data(frames))
    rad.save(fitted, tmp_path / "model")
    loaded = rad.load(tmp_path / "model")
    assert repr(loaded.recipe) == repr(recipe)
    assert (repr(loaded), loaded.history.keys()) == (repr(fitted), fitted.history.keys())
    np.testing.assert_array_equal(
        rad.score(loaded, frames[2].iloc[:, ::-1]), rad.score(fitted, frames[2])
    )


@pytest.mark.slow
def test_own_parts_in_a_new_process(tmp_path, start):
    recipe = rad.deep(own_parts.Net(), own_parts.loss, steps=3)
    fitted = rad.fit(recipe.replace(start=rad.fit(recipe, DATA)), DATA)
    rad.save(fitted, path := tmp_path / "model")
    assert start("own_parts", tmp_path, "flax.nnx" in sys.modules).wait(300) == 0
    with np.load(tmp_path / "found.npz") as found:
        np.testing.assert_allclose(found["scores"], rad.score(fitted, np.eye(5)), atol=1e-6)
        assert found["fingerprints"].tolist() == own_parts.fingerprints()

    with pytest.raises(ValueError, match=r"your own model, Net\(\).*model=\.\.\."):
        rad.load(path)
    with pytest.raises(ValueError, match="isn't the module that was saved"):
        rad.load(path, model=own_parts.Net(5))
    with pytest.raises(ValueError, match="your own loss, loss"):
        rad.fit(rad.load(path, model=own_parts.Net()).recipe, DATA)
    again = rad.fit(rad.load(path, model=own_parts.Net(), loss=own_parts.loss).recipe, DATA)
    assert again.objective == fitted.objective


def test_a_module_with_the_same_shapes_and_other_code_is_refused(tmp_path):
    recipe = rad.deep(rad.networks.MLP((4,), activation=lambda x: x**2), steps=3)
    rad.save(rad.fit(recipe, DATA), tmp_path / "model")
    with pytest.raises(ValueError, match="its scores differ"):
        rad.load(tmp_path / "model", model=rad.networks.MLP((4,)))


def test_an_nnx_module(tmp_path):
    nnx = pytest.importorskip("flax.nnx", exc_type=Exception)

    def module(seed):
        rngs = nnx.Rngs(seed)
        layers = nnx.Dropout(0.1, rngs=rngs), nnx.BatchNorm(5, rngs=rngs)
        return nnx.Sequential(*layers, nnx.Linear(5, 1, rngs=rngs))

    fitted = rad.fit(rad.deep(module(0), steps=3), DATA)
    rad.save(fitted, tmp_path / "model")
    loaded = rad.load(tmp_path / "model", model=module(1))
    np.testing.assert_array_equal(rad.score(loaded, DATA.x), rad.score(fitted, DATA.x))


def test_a_damaged_file_is_an_error_or_the_same_model(saved):
    whole, weights, rng = saved.read_bytes(), rad.load(saved).weights, np.random.default_rng(0)
    for length in range(0, len(whole), 97):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="isn't a whole rad_jax model file"):
            rad.load(saved)
    for place in rng.integers(len(whole), size=200):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :])
        try:
            np.testing.assert_array_equal(rad.load(saved).weights, weights)
        except ValueError as error:
            assert "isn't a whole" in str(error)


def test_foreign_and_newer_files(saved, tmp_path):
    np.savez(tmp_path / "foreign.npz", x=np.ones(3))
    with pytest.raises(ValueError, match="isn't a whole rad_jax model file"):
        rad.load(tmp_path / "foreign.npz")
    rewrite(saved, lambda header: header.update(version=99))
    with pytest.raises(ValueError, match=r"version 99 .* Upgrade rad_jax"):
        rad.load(saved)


def test_loading_runs_no_code(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    whole, call = saved.read_bytes(), {"class": "os.mkdir", "fields": {"path": f"{tmp_path}/ran"}}
    for spoil in (
        lambda: saved.write_bytes(pickle.dumps(Trap())),
        lambda: rewrite(saved, **{"0": np.array([Trap()])}),
        lambda: rewrite(saved, lambda header: header.update(content=call)),
    ):
        saved.write_bytes(whole)
        spoil()
        with pytest.raises(ValueError, match="isn't a whole"):
            rad.load(saved)
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    whole = saved.read_bytes()
    with pytest.raises(TypeError, match="baseline"):
        rad.save(rad.fit(rad.baseline(SVC()), DATA), saved)

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        rad.save(rad.load(saved), saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (whole, [saved])


def test_a_float64_model_scores_in_float64_where_that_is_off(tmp_path):
    groups = [x + [1e9, 0, 0, 0, 0] for x in three_groups()]  # noqa: RUF005
    with float64(True):
        rad.save(fitted := rad.fit(rad.shallow("square"), as_data(groups)), tmp_path / "model")
        expected = np.asarray(rad.score(fitted, groups[2]))
    for model in (fitted, rad.load(tmp_path / "model")):
        np.testing.assert_allclose(rad.score(model, groups[2]), expected, atol=1e-9)
        assert np.asarray(model.intercept).dtype == np.float64
        for rounded in (
            partial(jax.jit(rad.score), model),
            partial(rad.score, pickle.loads(pickle.dumps(model))),
        ):
            with pytest.raises(ValueError, match="fitted in float64"):
                rounded(groups[2])
