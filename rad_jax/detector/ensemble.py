"""The default model: two rAD fits, two forests and four distances, each fitted once a fold."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import blas, metrics, programs
from rad_jax.data import Data, Groups
from rad_jax.detector import forest, views
from rad_jax.detector.folds import FOLDS, training_masks
from rad_jax.detector.labels import ANOMALY
from rad_jax.fitting import fit, in_pieces
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.recipes import Recipe, shallow

MEMBERS = {
    "plain trees": 2.5,
    "guided trees": 2.0,
    "rAD on ramps": 3.5,
    "rAD on a kernel": 1.3,
    "nearness to an anomaly": 1.3,
    "whitened nearness": 1.3,
    "distance from the rest": 1.5,
    "whitened distance": 3.0,
}
"""Each member's weight before any evidence. The last two are divided by √(checked anomalies)."""
MOST_LABELED = 6144, 2048
LABELED_ROWS = 1024, sum(MOST_LABELED)
POOL_ROWS = 1536
RAMPS = 256
PIECE_ROWS = 1, 512

_ADDITIVE = shallow("square", anomaly_prior=0.3)
_KERNEL = _ADDITIVE.replace(features="laplacian", components=128, width=1)


class Ensemble(NamedTuple):
    """All but `ramps` have a first axis of folds."""

    ramps: views.Ramps
    emphasis: Any
    """What each column is multiplied by: more where the checked anomalies stand out."""
    geometry: views.Geometry
    plain: forest.Forest
    """On the columns as they are."""
    guided: forest.Forest
    """On those, components and distances too, favouring where anomalies stand out."""
    additive: tuple[LinearFeatures, LinearParams]
    kernel: tuple[LinearFeatures, LinearParams]

    def members(self, x: np.ndarray, fold: int | None = None) -> np.ndarray:
        """Each member's scores, (rows, members): one fold's, or the mean of all folds'."""
        folds = np.array([0, FOLDS] if fold is None else [fold, fold + 1], np.int32)
        width = self.emphasis.shape[1]
        with jax.enable_x64(False):
            return in_pieces(
                lambda rows: _members(self, _widened(rows, width), folds),
                x,
                PIECE_ROWS[len(x) > 8],
            )

    def weights(self, held_out: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Of the members' scores. They leave the default as anomalies to validate on accrue."""
        is_anomaly = groups == ANOMALY
        weights, count = np.array(list(MEMBERS.values())), is_anomaly.sum()
        weights[-2:] /= np.sqrt(count)
        if count > 1:
            aurocs = metrics.summarize(held_out.T, is_anomaly[None])["auroc"][0]
            weights *= np.exp(2 * np.sqrt(min(count, 400)) * (aurocs - aurocs.max()))
        # A member that scores all ordinary rows alike is scaled by its anomalies instead.
        spread = np.maximum(held_out[~is_anomaly].std(0), held_out.std(0) / 10)
        return weights / weights.sum() / np.where(spread > 1e-5, spread, np.inf)


def fit_ensemble(x: np.ndarray, groups: np.ndarray, folds: np.ndarray, seed: int) -> Ensemble:
    """Fit every fold's members, on a sample of a standard size so that tables share programs."""
    rng = np.random.default_rng(seed)
    limits = zip(range(3), (*MOST_LABELED, POOL_ROWS), strict=True)
    chosen = [rng.permutation(np.flatnonzero(groups == group))[:most] for group, most in limits]
    rows = np.concatenate(chosen)
    head = min(size for size in LABELED_ROWS if size >= len(chosen[0]) + len(chosen[1]))
    spare = (0, head + POOL_ROWS - len(rows))
    masks = np.pad(training_masks(groups[rows], folds[rows]), ((0, 0), (0, 0), spare))
    count = x.shape[1]
    width = min(max(32, 1 << (count - 1).bit_length()), -(-count // 256) * 256)
    sample = np.pad(_widened(x[rows], width), (spare, (0, 0)))
    live, anomalies = slice(len(rows)), len(chosen[ANOMALY])
    # The pool stands in for checked normals while those are few.
    a = max(0.1, 10 / (10 + len(chosen[0]))) if len(chosen[2]) else 0.0
    keys = rng.integers(2**31, size=FOLDS, dtype=np.int32)

    programs.make_room()
    with blas.one_thread(), ThreadPoolExecutor(2) as pool:
        ramps, emphases, geometries, seen = views.Ramps.fit(sample[live], max(width, RAMPS)), [], [], []
        for mask in masks:
            weights = 4 + 60 / anomalies + views.evidence(sample[:, :count], mask)
            emphases.append(_widened(np.sqrt(weights / weights.mean())[None], width)[0])
            scaled, references = sample * emphases[-1], views.reference_rows(mask, rng)
            geometries.append(views.Geometry.fit(scaled[mask[0] | mask[2]], scaled[references]))
            with jax.enable_x64(False):
                seen.append(_features(ramps, emphases[-1], geometries[-1], sample, references))
        features, columns = map(np.stack, zip(*seen, strict=True))
        components = columns[:, :, width : width + views.COMPONENTS]

        l2 = 0.05 * max(features[0, live].var(0).sum(), 1e-3) / np.sqrt(anomalies)
        reach = max(components[0, live].std(0).sum(), 1e-3)
        additive, kernel = (
            pool.submit(_fit_folds, recipe.replace(a=a), rows, masks, keys, head)
            for recipe, rows in [
                (_ADDITIVE.replace(l2=l2), features),
                (_KERNEL.replace(l2=0.06 / anomalies, width=reach), components),
            ]
        )

        own = (np.arange(columns.shape[-1]) < count) * 1.0
        offered = own.copy()
        offered[width : width + min(count, views.COMPONENTS)], offered[-2:] = 1, max(1, count // 10)
        plain, guided = [], []
        for its, mask, key in zip(columns, masks, keys, strict=True):
            shares = offered * (15 + 60 / anomalies + views.evidence(its, mask))
            plain.append(forest.grow(its, mask, own, key, few=4, shrinkage=0))
            guided.append(forest.grow(its, mask, shares, key ^ 1, few=32, shrinkage=10))
        geometry = jax.tree.map(lambda *parts: np.stack(parts), *geometries)
        fits = additive.result(), kernel.result()
    return jax.device_put(Ensemble(ramps, np.stack(emphases), geometry, forest.stack(plain), forest.stack(guided), *fits))


def _widened(x: np.ndarray, width: int) -> np.ndarray:
    wide = np.zeros((len(x), width), np.float32)
    wide[:, : x.shape[1]] = x
    return wide


def _fit_folds(recipe: Recipe, x: Any, masks: Any, seeds: Any, head: int) -> Any:
    with jax.enable_x64(False):
        return jax.block_until_ready(_batched_fit(recipe, x, masks, seeds, head))


@partial(jax.jit, static_argnames="head")
def _batched_fit(recipe: Recipe, x: Array, masks: Array, seeds: Array, head: int) -> Any:
    def one(x: Array, mask: Array, seed: Array) -> Any:
        fitted = fit(recipe, Data(x, Groups(*mask), head), jax.random.key(seed))
        return fitted.features, fitted.params

    return jax.vmap(one)(x, masks, seeds)


@jax.jit
@jax.default_matmul_precision("highest")
def _features(
    ramps: views.Ramps, emphasis: Array, geometry: views.Geometry, x: Array, references: Array
) -> tuple[Array, Array]:
    """One fold's ramps, and the columns for its trees."""
    components, distances, _ = geometry.of(x * emphasis, references[:, None] == jnp.arange(len(x)))
    return ramps.of(x, emphasis), jnp.concatenate([x, components, distances], 1)


@jax.jit
@jax.default_matmul_precision("highest")
def _members(ensemble: Ensemble, x: Array, folds: Array) -> Array:
    programs.traced.set()

    def add(fold: Array, total: Array) -> Array:
        emphasis, geometry, plain, guided, additive, kernel = jax.tree.map(lambda part: part[fold], ensemble[1:])
        components, distances, nearness = geometry.of(x * emphasis)
        scores = [
            plain.votes(x),
            guided.votes(jnp.concatenate([x, components, distances], 1)),
            _ADDITIVE.model.apply(*additive, ensemble.ramps.of(x, emphasis)),
            _KERNEL.model.apply(*kernel, components),
        ]
        return total + jnp.column_stack([*scores, nearness, distances])

    total = jax.lax.fori_loop(folds[0], folds[1], add, jnp.zeros((len(x), len(MEMBERS))))
    return total / (folds[1] - folds[0])
