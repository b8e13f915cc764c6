"""The default model: two forests, two rAD fits and four distances, each once a fold."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import metrics
from rad_jax.detector.encoding.labels import ANOMALY
from rad_jax.detector.ensemble import forest, views
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.recipes.builders import shallow
from rad_jax.runtime import programs
from rad_jax.runtime.devices import cores, float64, has_float64, host_or_default_device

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
BASE_TRUST = 2
MAX_TRUSTED_ANOMALIES = 100
"""A member's weight falls exponentially with its held-out AUROC's gap to the best. The rate is the
base plus half the number of anomalies, and is capped so that near ties still share the weight."""
ROWS_TIMES_FOLDS_PER_PIECE = 320
"""Rows are scored in pieces of one size, which share a program and stay in the cache."""

ADDITIVE = shallow("square", anomaly_prior=0.3, wild_rows="keep")  # Its features are bounded.
KERNEL = ADDITIVE.replace(features="laplacian", components=128, width=1)


class Ensemble(NamedTuple):
    """Every fold's members.

    It scores in float64, on the CPU if JAX has one. In float32, rounding that varies with the
    number of rows would now and then tip a row across a tree's split. A TPU has only float32, so
    there all pieces of rows are padded to one size.
    """

    ramps: views.Ramps
    geometry: views.Geometry
    forests: forest.Forest
    """Each fold's plain forest and its guided one."""
    additive: tuple[LinearFeatures, LinearParams]
    kernel: tuple[LinearFeatures, LinearParams]

    def loaded(self) -> "Ensemble":
        """This ensemble, from NumPy's arrays, ready to score."""

        def widened(part: np.ndarray) -> np.ndarray:
            return part.astype(float) if part.dtype.kind == "f" else part

        wide = jax.tree.map(widened, jax.device_get(self))._replace(forests=self.forests)
        with float64(has_float64(device := host_or_default_device())):
            return jax.device_put(wide, device)

    def members(self, x: np.ndarray) -> np.ndarray:
        """Scores of shape (rows, folds, members)."""
        folds, width = self.geometry.emphasis.shape
        is_wide = self.geometry.emphasis.dtype == np.float64
        size = 1 if len(x) <= 4 and folds > 1 and is_wide else ROWS_TIMES_FOLDS_PER_PIECE // folds

        def of(start: int) -> np.ndarray:
            with float64(is_wide):
                scores = _members(self, padded(x[start : start + size], size, width))
                return np.asarray(scores, float)

        starts = range(0, len(x), size)
        if len(starts) <= 4:
            return np.concatenate(list(map(of, starts)))[: len(x)]
        with ThreadPoolExecutor(cores()) as pool:
            return np.concatenate(list(pool.map(of, starts)))[: len(x)]

    def only(self, fold: int) -> "Ensemble":
        """One fold's members."""
        references, *by_fold = self.geometry
        own = by_fold, self.additive, self.kernel
        by_fold, additive, kernel = jax.tree.map(lambda part: np.asarray(part)[[fold]], own)
        geometry = views.Geometry(references, *by_fold)
        forests = self.forests._replace(roots=np.asarray(self.forests.roots)[2 * fold :][:2])
        return Ensemble(self.ramps, geometry, forests, additive, kernel).loaded()

    def __reduce__(self) -> tuple[Callable[..., "Ensemble"], tuple[object, ...]]:
        """Unpickling JAX's own arrays would round them to float32."""
        return _unpickled, tuple(jax.device_get(tuple(self)))

    def weights(self, held_out: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Of the members' scores. They leave the default as anomalies to validate on accrue."""
        is_anomaly = groups == ANOMALY
        weights, count = np.array(list(MEMBERS.values())), is_anomaly.sum()
        weights[-2:] /= np.sqrt(count)
        if count > 1:
            aurocs = metrics.summarize(held_out.T, is_anomaly[None])["auroc"][0]
            weights *= np.exp(
                (BASE_TRUST + min(count, MAX_TRUSTED_ANOMALIES) / 2) * (aurocs - aurocs.max())
            )
        # A member that scores all ordinary rows alike is scaled by its anomalies instead.
        spread = np.maximum(held_out[~is_anomaly].std(0), held_out.std(0) / 10)
        return weights / weights.sum() / np.where(spread > 1e-5, spread, np.inf)


def _unpickled(*parts: object) -> Ensemble:
    return Ensemble._make(parts).loaded()


def padded(x: np.ndarray, *shape: int) -> np.ndarray:
    """`x` in the corner of an array of zeros."""
    whole = np.zeros(shape, np.float32)
    whole[tuple(map(slice, x.shape))] = x
    return whole


def tree_columns(x: Array, components: Array, distances: Array) -> Array:
    """(rows, folds, columns): what the trees may split on."""
    return jnp.concatenate([x[:, None].repeat(components.shape[1], 1), components, distances], 2)


@programs.jit
@jax.default_matmul_precision("highest")
def _members(e: Ensemble, x: Array) -> Array:
    x = x.astype(float)
    components, distances, nearness = e.geometry.of(x)
    votes = e.forests.votes(tree_columns(x, components, distances)).reshape(len(x), -1, 2)
    additive = jax.vmap(ADDITIVE.model.apply, (0, 0, None), 1)(*e.additive, e.ramps.of(x))
    kernel = jax.vmap(KERNEL.model.apply, (0, 0, 1), 1)(*e.kernel, components)
    return jnp.dstack([votes, additive, kernel, nearness, distances])
