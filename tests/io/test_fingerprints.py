import functools
import sys
import threading
import types

import numpy as np
import optax
import pytest
from sklearn.svm import SVC

import rad_jax as rad
from rad_jax.io.fingerprints import digest

SOURCE = """
import flax.linen as nn, jax, helpers
SCALE = 1
def inner(x): return x + 2
class Net(nn.Module):
    width: int = 3
    @nn.compact
    def __call__(self, x): return self.last(nn.Dense(self.width)(x))
    def last(self, x): return nn.relu(x) * SCALE * helpers.shift + jax.jit(inner)(x)
"""


def test_every_edit_to_a_modules_code_shows_and_moving_it_does_not(monkeypatch):
    def of(source, shift=0):
        monkeypatch.setitem(sys.modules, "helpers", helpers := types.ModuleType("helpers"))
        monkeypatch.setitem(sys.modules, "script", script := types.ModuleType("script"))
        helpers.shift = shift
        exec(source, vars(script))
        return digest(script.Net())

    edits = [("= 1", "= 1.0"), ("+ 2", "- 2"), ("= 3", "= 4"), ("relu", "tanh")]
    found = [of(SOURCE), of(SOURCE, 1), *(of(SOURCE.replace(*edit)) for edit in edits)]
    assert len(set(found)) == 6
    assert of("\nrelu = 'a namesake of an attribute'\n" + SOURCE) == found[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: optax.chain(optax.clip(1), optax.adam(1e-3, b1=n / 10)),
        lambda n: functools.partial(optax.sgd, momentum=n / 10),
        lambda n: SVC(C=n),
        lambda n: np.arange(5000) % (4998 + n),
        lambda n: np.zeros((2, 3)).reshape(n, -1),
        lambda n: rad.networks.MLP((n,)),
        lambda n: [optax.adam, optax.adamw][n - 1],
        lambda n: [np.mean, np.median][n - 1],
        lambda n: types.SimpleNamespace(lock=threading.Lock(), n=n),
    ],
)
def test_equal_values_agree_and_others_differ(make):
    assert digest(make(1)) == digest(make(1)) != digest(make(2))
