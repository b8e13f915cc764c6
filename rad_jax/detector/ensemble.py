"""The default model: two forests, two rAD fits and four distances, each once a fold."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import metrics, programs
from rad_jax.detector import forest, views
from rad_jax.detector.folds import FOLDS
from rad_jax.detector.labels import ANOMALY
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.recipes import shallow

MEMBERS = {
    "plain trees": 2.5,
    "guided trees": 2.0,
    "rAD on ramps": 4.0,
    "rAD on a kernel": 1.3,
    "nearness to an anomaly": 1.3,
    "whitened nearness": 1.3,
    "distance from the rest": 1.5,
    "whitened distance": 3.0,
}
"""Each member's weight before any evidence. The last two are divided by √(checked anomalies)."""
PIECE_ROWS = 64

ADDITIVE = shallow("square", anomaly_prior=0.3)
KERNEL = ADDITIVE.replace(features="laplacian", components=128, width=1)


class Ensemble(NamedTuple):
    """Every fold's members.

    It scores on the CPU in float64. In float32, rounding that varies with the number of rows would
    now and then tip a row across a tree's split.
    """

    ramps: views.Ramps
    geometry: views.Geometry
    forests: forest.Forest
    """Each fold's plain forest and its guided one."""
    additive: tuple[LinearFeatures, LinearParams]
    kernel: tuple[LinearFeatures, LinearParams]

    def loaded(self) -> "Ensemble":
        """This ensemble, from NumPy's arrays, ready to score."""

        def widened(part: Any) -> Any:
            return part.astype(float) if part.dtype.kind == "f" else part

        wide = jax.tree.map(widened, jax.device_get(self))._replace(forests=self.forests)
        with jax.enable_x64(True):
            return jax.device_put(wide, jax.local_devices(backend="cpu")[0])

    def members(self, x: np.ndarray) -> np.ndarray:
        """Scores of shape (rows, folds, members)."""
        size, width = 1 if len(x) <= 4 else PIECE_ROWS, self.geometry.emphasis.shape[1]
        with jax.enable_x64(True):
            pieces = range(0, len(x), size)
            found = [_members(self, padded(x[at : at + size], size, width)) for at in pieces]
        return np.concatenate([np.asarray(piece) for piece in found])[: len(x)]

    def __reduce__(self) -> Any:
        """Unpickling JAX's own arrays would round them to float32."""
        return _unpickled, tuple(jax.device_get(tuple(self)))

    def weights(self, held_out: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Of the members' scores. They leave the default as anomalies to validate on accrue."""
        is_anomaly = groups == ANOMALY
        weights, count = np.array(list(MEMBERS.values())), is_anomaly.sum()
        weights[-2:] /= np.sqrt(count)
        if count > 1:
            aurocs = metrics.summarize(held_out.T, is_anomaly[None])["auroc"][0]
            weights *= np.exp((2 + min(count, 100) / 2) * (aurocs - aurocs.max()))
        # A member that scores all ordinary rows alike is scaled by its anomalies instead.
        spread = np.maximum(held_out[~is_anomaly].std(0), held_out.std(0) / 10)
        return weights / weights.sum() / np.where(spread > 1e-5, spread, np.inf)


def _unpickled(*parts: Any) -> Ensemble:
    return Ensemble(*parts).loaded()


def padded(x: np.ndarray, *shape: int) -> np.ndarray:
    """`x` in the corner of an array of zeros."""
    whole = np.zeros(shape, np.float32)
    whole[tuple(map(slice, x.shape))] = x
    return whole


def tree_columns(x: Array, components: Array, distances: Array) -> Array:
    """(rows, folds, columns): what the trees may split on."""
    return jnp.concatenate([jnp.repeat(x[:, None], FOLDS, 1), components, distances], 2)


@jax.jit
def _members(e: Ensemble, x: Array) -> Array:
    programs.traced.set()
    x = x.astype(float)
    components, distances, nearness = e.geometry.of(x)
    votes = e.forests.votes(tree_columns(x, components, distances)).reshape(len(x), FOLDS, 2)
    additive = jax.vmap(ADDITIVE.model.apply, (0, 0, None), 1)(*e.additive, e.ramps.of(x))
    kernel = jax.vmap(KERNEL.model.apply, (0, 0, 1), 1)(*e.kernel, components)
    return jnp.dstack([votes, additive, kernel, nearness, distances])
