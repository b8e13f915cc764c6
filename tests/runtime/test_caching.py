import sys

import jax
import pytest

import rad_jax as rad

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses XDG_CACHE_HOME")


@pytest.fixture
def changed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(jax.config, "update", (settings := {}).__setitem__)
    return settings


def test_the_cache_is_private(tmp_path, changed):
    folder = rad.enable_compilation_cache()
    assert folder.is_relative_to(tmp_path)
    assert folder.stat().st_mode & 0o777 == 0o700
    assert changed["jax_compilation_cache_dir"] == str(folder)


@pytest.mark.parametrize("opened", ["rad_jax", "rad_jax/compiled"])
def test_a_folder_that_others_could_write_to_is_refused(opened, tmp_path, changed):
    (tmp_path / opened).mkdir(parents=True)
    (tmp_path / opened).chmod(0o777)
    with pytest.raises(PermissionError, match="Other users can write"):
        rad.enable_compilation_cache()
    assert not changed
