import gzip
import struct
from urllib.error import URLError

import numpy as np
import pytest
import sklearn.datasets

import rad_jax as rad
from rad_jax.datasets import pictures

X = np.random.default_rng(0).integers(0, 256, (3, 28, 28), np.uint8)
Y = np.array([4, 0, 9], np.uint8)
pytestmark = pytest.mark.usefixtures("server")


def test_reads_the_local_folder(tmp_path, monkeypatch):
    (tmp_path / "images").mkdir()
    np.savez(tmp_path / "images/mnist.npz", x_train=X, y_train=Y, x_test=X[:1], y_test=Y[:1])
    monkeypatch.setenv("RAD_JAX_DATA", str(tmp_path))
    np.testing.assert_equal(tuple(rad.datasets.mnist()), (X[..., None], Y, X[:1, ..., None], Y[:1]))


def test_reads_debians_idx_files(tmp_path, monkeypatch):
    for part, n in (("train", 3), ("t10k", 1)):
        images = struct.pack(">4i", 2051, n, 28, 28) + X[:n].tobytes()
        labels = struct.pack(">2i", 2049, n) + Y[:n].tobytes()
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    monkeypatch.setattr(pictures, "DEBIAN_FASHION_MNIST", tmp_path)
    np.testing.assert_equal(
        tuple(rad.datasets.fashion_mnist()), (X[..., None], Y, X[:1, ..., None], Y[:1])
    )


def test_unpacks_openmls_rows(monkeypatch):
    rows = np.zeros((10_002, 3072), np.int16)
    rows[1, 1024 + 32 * 5 + 7] = 255  # Green, in row 5 and column 7.
    classes = np.array(["3", "6"] * 5001, object)
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", lambda *_, **__: (rows, classes))
    found = rad.datasets.cifar10()
    assert np.argwhere(found.x_train).tolist() == [[1, 5, 7, 1]]
    assert (found.y_train.tolist(), found.x_test.shape) == ([3, 6], (10_000, 32, 32, 3))


def test_offline_names_the_way_round(monkeypatch):
    def offline(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", offline)
    with pytest.raises(OSError, match=r"RAD_JAX_DATA.*images/mnist\.npz"):
        rad.datasets.mnist()
