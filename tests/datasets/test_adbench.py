import numpy as np
import pytest

import rad_jax as rad
from rad_jax.datasets import adbench_sets

X = np.arange(6, dtype=np.uint8).reshape(3, 2)


def write(path):
    path.parent.mkdir(parents=True)
    np.savez(path, X=X, y=[0, 1, 0])
    return path


@pytest.fixture(autouse=True)
def served(server, monkeypatch):
    monkeypatch.setattr(adbench_sets, "URL", server[1])
    return server[0]


@pytest.mark.parametrize(
    "name", ["Waveform", "waveform", "41_Waveform", "Classical/41_Waveform.npz"]
)
def test_reads_the_local_folder(name, tmp_path, monkeypatch):
    write(tmp_path / "adbench/Classical/41_Waveform.npz")
    monkeypatch.setenv("RAD_JAX_DATA", str(tmp_path))
    x, is_anomaly = rad.datasets.adbench(name)
    np.testing.assert_array_equal(x, X)
    assert is_anomaly.tolist() == [False, True, False]


def test_downloads_once(served):
    source = write(served / "NLP_by_BERT/imdb.npz")
    rad.datasets.adbench("imdb")
    source.unlink()
    np.testing.assert_array_equal(rad.datasets.adbench("imdb")[0], X)


def test_a_failed_download_names_the_way_round():
    with pytest.raises(OSError, match=r"RAD_JAX_DATA.*adbench/Classical/38_thyroid\.npz"):
        rad.datasets.adbench("thyroid")


def test_a_truncated_file_is_named(served):
    source = write(served / "Classical/38_thyroid.npz")
    source.write_bytes(source.read_bytes()[:100])
    with pytest.raises(ValueError, match=r"38_thyroid\.npz isn't a whole npz"):
        rad.datasets.adbench("thyroid")


def test_an_unknown_name_gets_suggestions():
    with pytest.raises(ValueError, match="'thyroid'"):
        rad.datasets.adbench("tyroid")


def test_a_mistyped_folder_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("RAD_JAX_DATA", str(tmp_path / "nowhere"))
    with pytest.raises(NotADirectoryError, match="RAD_JAX_DATA"):
        rad.datasets.adbench("thyroid")
