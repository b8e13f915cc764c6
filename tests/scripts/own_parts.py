"""A sweep of a user's own parts, and a saved model's scores, for comparing between processes."""

import functools
import sys

import flax.linen as nn
import jax
import numpy as np
import optax
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import rad_jax as rad
from rad_jax.io.fingerprints import Digester
from rad_jax.recipes import behaviours
from rad_jax.recipes import identity as recipes

NAMES = {"one", "two", "three"}


class Net(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(1)(nn.tanh(nn.BatchNorm(not train)(nn.Dense(self.width)(x))))


@jax.jit
def loss(z, power=2):
    return jax.nn.relu(len(NAMES) - z) ** power


def fingerprints():
    made = [
        rad.deep(Net(), loss, optimizer=optax.adamw(optax.cosine_decay_schedule(1e-3, 9))),
        rad.deep(
            rad.networks.LeNet(), functools.partial(loss, power=3), augment=rad.augment.Crop()
        ),
        rad.baseline(make_pipeline(StandardScaler(), SVC())),
    ]
    if nnx := sys.modules.get("flax.nnx"):
        made.append(rad.deep(nnx.Linear(5, 1, rngs=nnx.Rngs(0))))
    data = rad.Data(np.ones((2, 5), np.float32), rad.Groups())
    codes = [recipes.fingerprint(recipes.arguments(recipe), Digester()) for recipe in made]
    return codes + [behaviours.Tracer().stamp(recipe, data) for recipe in (made[0], *made[3:])]


if __name__ == "__main__":
    folder, with_nnx = sys.argv[1:]
    if with_nnx == "True":
        import flax.nnx  # noqa: F401
    scores = rad.score(rad.load(f"{folder}/model", model=Net()), np.eye(5))
    np.savez(f"{folder}/found.npz", fingerprints=fingerprints(), scores=scores)
