"""Lets the examples in docstrings run with no network, and leave nothing behind."""

import jax
import numpy as np
import pytest
from matplotlib import pyplot as plt

IMAGE_SHAPES = {"mnist": (28, 28), "fashion_mnist": (28, 28), "cifar10": (32, 32, 3)}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name.endswith(".report.check"):  # It tries every kind of fit.
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _surroundings_of_examples(request):
    if not isinstance(request.node, pytest.DoctestItem):
        yield
        return
    folder, monkeypatch = map(request.getfixturevalue, ("tmp_path", "monkeypatch"))
    monkeypatch.chdir(folder)
    if ".datasets." in request.node.name:
        monkeypatch.setenv("RAD_JAX_DATA", str(folder))
        write_stand_ins(folder)
    if ".caching." in request.node.name:
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
        monkeypatch.setattr(jax.config, "update", lambda *_: None)
    yield
    plt.close("all")


def write_stand_ins(folder):
    """Files with the layout of the public data sets, and two rows each."""
    for name in ("images", "adbench/Classical"):
        (folder / name).mkdir(parents=True)
    np.savez(folder / "adbench/Classical/38_thyroid.npz", X=np.ones((2, 6)), y=[0, 1])
    for name, shape in IMAGE_SHAPES.items():
        x = np.zeros((2, *shape), np.uint8)
        np.savez(folder / f"images/{name}.npz", x_train=x, y_train=[0, 1], x_test=x, y_test=[0, 1])
