"""Sweeps and a data-parallel fit give on eight devices what they give on one."""

import jax
import numpy as np
import optax
import pandas as pd
from sklearn.linear_model import LogisticRegression

import rad_jax as rad
from rad_jax.runtime.batching import Batch
from rad_jax.solvers.linear.exact import Exact
from tests.reference import as_data, table, three_groups

jax.config.update("jax_num_cpu_devices", 8)
ONE, TASK = jax.devices()[:1], rad.protocols.tabular(*table(), labeled_fraction=0.2)
MLP = rad.networks.MLP((8,), batch_norm=True, dropout=0.1)


def agree(recipe, task, grid, seeds):
    results = [
        rad.sweep(recipe, task, grid, seeds, keep=["model"], devices=devices, progress=False)
        for devices in (ONE, None)
    ]
    pd.testing.assert_frame_equal(*(r.to_pandas() for r in results), atol=1e-3)
    scores = [rad.score(r.model(len(r) - 1), table()[0]) for r in results]
    np.testing.assert_allclose(*scores, atol=1e-3)


def ragged(key):
    groups = three_groups(sizes=(30, 8, 100 + int(jax.random.key_data(key)[-1]) % 2))
    return rad.Split(as_data(groups), groups[2], np.arange(len(groups[2])) < 10)


teams, lift = set(), Batch.lift
Batch.lift = lambda batch, function: teams.add(batch.shape[0]) or lift(batch, function)
square = rad.shallow("square")
agree(square, TASK, {"a": np.linspace(0, 1, 11)}, 13)
agree(rad.deep(MLP, steps=10), TASK, {"loss": ["logistic", "square"], "a": [0, 0.1, 0.9]}, 3)
assert teams == {1, 8}
agree(square, ragged, None, 3)
agree(rad.baseline(LogisticRegression()), TASK, None, 3)
Exact.batch = lambda *_: Batch(2, 2)  # As on accelerators.
agree(square, TASK, {"a": [0.1, 0.5, 0.9]}, 19)

# The batch of 60 doesn't divide by eight, and most devices get rows of only one group.
recipe = rad.deep(
    MLP,
    steps=30,
    a=0.4,
    anomaly_prior=0.5,
    optimizer=optax.sgd,
    learning_rate=0.4,
    batch_size=(15, 15, 30),
)
train = TASK(jax.random.key(0)).train
alone, shared = (rad.fit(recipe, train, devices=devices) for devices in (None, jax.devices()))
assert 0 < alone.history["clipped"].mean() < 1
for one, other in zip(
    *(jax.tree.leaves((f.params, f.history)) for f in (alone, shared)), strict=True
):
    np.testing.assert_allclose(one, other, atol=1e-4)
np.testing.assert_allclose(rad.score(shared, train.x), rad.score(alone, train.x), atol=1e-4)
