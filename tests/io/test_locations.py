import uuid
from pathlib import Path

import fsspec
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data, table, three_groups

TASK, SQUARE = rad.protocols.tabular(*table()), rad.shallow("square")
MEMORY = fsspec.filesystem("memory")


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield f"memory://{uuid.uuid4().hex}/runs[1]"
    assert not list(tmp_path.iterdir())


def test_a_sweep_resumes_and_loads_from_a_url(url):
    with pytest.raises(FileNotFoundError, match="holds no sweep"):
        rad.load_sweep(url)
    first = rad.sweep(SQUARE, TASK, seeds=2, directory=url, keep="scores")
    files = MEMORY.find(url)
    rad.sweep(SQUARE, TASK, seeds=2, directory=f"{url}/", keep="scores")
    assert MEMORY.find(url) == files
    assert len(files) == 2
    rad.sweep(SQUARE, TASK, seeds=3, directory=url)
    loaded = rad.load_sweep(url)
    np.testing.assert_array_equal(
        loaded.columns["auroc"], rad.sweep(SQUARE, TASK, seeds=3).columns["auroc"]
    )
    np.testing.assert_array_equal(loaded.scores(1), first.scores(1))


def test_a_failed_save_to_a_url_leaves_the_old_file(url, monkeypatch):
    data = as_data(three_groups())
    rad.save(fitted := rad.fit(SQUARE, data), f"{url}/model")
    monkeypatch.setattr(np.lib.format, "write_array", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rad.save(fitted, f"{url}/model")
    assert len(MEMORY.find(url)) == 1
    np.testing.assert_array_equal(rad.load(f"{url}/model").weights, fitted.weights)


@pytest.mark.slow
def test_a_checkpoint_at_a_url(url):
    recipe, data = rad.deep(rad.networks.MLP(()), steps=3), as_data(three_groups())
    rad.fit(recipe, data, checkpoint=f"{url}/state")
    with pytest.raises(ValueError, match=r"memory://.*another recipe"):
        rad.fit(recipe.replace(a=0.9), data, checkpoint=f"{url}/state")


@pytest.mark.parametrize(
    ("directory", "message"),
    [("nosuch://runs", "fsspec can't open"), (Path("memory://runs"), "lost a slash")],
)
def test_a_url_that_cant_be_used_makes_no_local_folder(directory, message, url):
    with pytest.raises(ValueError, match=message):
        rad.sweep(SQUARE, TASK, seeds=1, directory=directory)


def test_a_file_url_is_a_local_folder(tmp_path):
    rad.sweep(SQUARE, TASK, seeds=1, directory=tmp_path.as_uri())
    assert len(rad.load_sweep(tmp_path)) == 1
