"""Fit the default ensemble, on a sample of a standard shape so that tables share programs."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core.arrays import Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Group, Groups
from rad_jax.detector.ensemble import forest, views
from rad_jax.detector.ensemble.folds import FOLDS, training_masks
from rad_jax.detector.ensemble.members import ADDITIVE, KERNEL, Ensemble, padded, tree_columns
from rad_jax.fitting import fit
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.models.pieces import map_rows
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime import blas, programs
from rad_jax.runtime.devices import float64

LinearFit = tuple[LinearFeatures, LinearParams]

MAX_TRAINING_ROWS = {Group.NORMAL: 6144, Group.ANOMALY: 2048, Group.UNLABELED: 1536}
"""The members learn from a sample of at most these sizes, which bounds a fit's time and memory."""
LABELED_SIZES = 1024, sum(rows for group, rows in MAX_TRAINING_ROWS.items() if group.is_labeled)
"""The sample's labeled rows are padded to one of these, so that tables share compiled programs."""
MIN_RAMP_FEATURES = 256
"""The additive member has at least this many features, so a narrow table's columns get 8 each."""

# The numbers below were chosen on ADBench's sets.
MIN_A = 0.1
NORMALS_WORTH_THE_POOL = 10
"""With this many checked normals `a` is a half, and with more it falls towards `MIN_A`."""
DOUBT_OF_ONE_ANOMALY = 60
BASE_EMPHASIS = 4
BASE_SHARE_OF_SPLITS = 15
"""A column's emphasis, and how often guided trees try it, are a base plus the doubt plus its
evidence. The doubt falls with the number of anomalies, so that a few can't single out a column."""
ADDITIVE_L2 = 0.05
KERNEL_L2 = 0.06
"""The two rAD members' penalties with one anomaly. They fall as anomalies accrue."""


def fit_ensemble(x: np.ndarray, groups: np.ndarray, folds: np.ndarray, seed: int) -> Ensemble:
    """Fit every fold's members."""
    rng, count = np.random.default_rng(seed), x.shape[1]
    chosen = [
        rng.permutation(np.flatnonzero(groups == g))[:n] for g, n in MAX_TRAINING_ROWS.items()
    ]
    (normals, anomalies, unlabeled), rows = map(len, chosen), np.concatenate(chosen)
    head = min(size for size in LABELED_SIZES if size >= normals + anomalies)
    width = min(max(32, 1 << (count - 1).bit_length()), -(-count // 256) * 256)
    sample, live = (
        padded(x[rows], head + MAX_TRAINING_ROWS[Group.UNLABELED], width),
        slice(len(rows)),
    )
    masks = padded(training_masks(groups[rows], folds[rows]), FOLDS, 3, len(sample)) > 0
    seeds = rng.integers(2**31, size=FOLDS, dtype=np.int32)
    # While labels are few, the pool stands in for normals, and evidence counts for less.
    a = NORMALS_WORTH_THE_POOL / (NORMALS_WORTH_THE_POOL + normals)
    a, doubt = max(MIN_A, a) if unlabeled else 0.0, DOUBT_OF_ONE_ANOMALY / anomalies

    programs.make_room()
    with blas.one_thread(), ThreadPoolExecutor(2) as pool:
        evidence = np.stack([views.evidence(sample[:, :count], mask) for mask in masks])
        weights = BASE_EMPHASIS + doubt + evidence
        weights = padded(weights / weights.mean(1, keepdims=True), FOLDS, width)
        ramps = views.Ramps.fit(sample[live], max(width, MIN_RAMP_FEATURES))
        scale = weights[:, ramps.column]
        features = ramps.of(sample) * scale[:, None]
        l2 = ADDITIVE_L2 * max(features[0, live].var(0).sum(), 1e-3) / np.sqrt(anomalies)
        additive = pool.submit(_fit, ADDITIVE.replace(a=a, l2=l2), features, masks, seeds, head)

        references = views.reference_rows(groups[rows], rng)
        geometry = views.Geometry.fit(sample, masks, references, np.sqrt(weights))
        with float64(False):
            columns = np.asarray(_columns(geometry, sample, references)).swapaxes(0, 1)
        components = columns[:, :, width : width + views.COMPONENTS]
        reach = max(components[0, live].std(0).sum(), 1e-3)
        recipe = KERNEL.replace(a=a, l2=KERNEL_L2 / anomalies, width=reach)
        kernel = pool.submit(_fit, recipe, components, masks, seeds, head)

        forests = _forests(columns, masks, seeds, count, doubt)
        fits = _unscaled(scale, *additive.result()), _collapsed(*kernel.result())
    return Ensemble(ramps, geometry, forests, *fits).loaded()


def _forests(
    columns: np.ndarray, masks: np.ndarray, seeds: np.ndarray, count: int, doubt: float
) -> forest.Forest:
    """Plain trees use the table's own columns. Guided ones add components and distances, and
    favour the columns where anomalies stand out."""
    own = (np.arange(columns.shape[-1]) < count) * 1.0
    offered = own.copy()
    offered[-2 - views.COMPONENTS :][:count], offered[-2:] = 1, max(1, count // 10)
    grown = []
    for x, mask, seed in zip(columns, masks, seeds, strict=True):
        shares = offered * (BASE_SHARE_OF_SPLITS + doubt + views.evidence(x, mask))
        grown.append(forest.grow(x, mask, own, seed, few=4, shrinkage=0))
        grown.append(forest.grow(x, mask, shares, seed ^ 1, few=32, shrinkage=10))
    return forest.join(grown)


@programs.jit
@jax.default_matmul_precision("highest")
def _columns(geometry: views.Geometry, x: Array, references: Array) -> Array:
    def some(rows: Array) -> Array:
        components, distances, _ = geometry.of(x[rows], rows[:, None] == references)
        return tree_columns(x[rows], components, distances)

    return map_rows(some, jnp.arange(len(x)), 128)


def _fit(recipe: Recipe, x: Values, masks: Values, seeds: Values, head: int) -> LinearFit:
    with float64(False):
        return jax.device_get(_fit_folds(recipe, x, masks, seeds, head))


@partial(programs.jit, static_argnames="head")
def _fit_folds(recipe: Recipe, x: Values, masks: Values, seeds: Values, head: int) -> LinearFit:
    def one(x: Values, mask: Values, seed: Values) -> LinearFit:
        fitted = fit(recipe, Data(x, Groups(*mask), head), jax.random.key(seed))
        return fitted.features, fitted.params

    return jax.vmap(one)(x, masks, seeds)


def _unscaled(scale: np.ndarray, features: LinearFeatures, params: LinearParams) -> LinearFit:
    """The same scores from features that haven't been multiplied by `scale`."""
    offset = params.offset - (features.centre * params.weights).sum(1)
    return LinearFeatures(None, 0 * features.centre), LinearParams(params.weights * scale, offset)


def _collapsed(features: LinearFeatures, params: LinearParams) -> LinearFit:
    """The same scores from a kernel map with one feature, which is quicker to compute."""
    assert features.kernel is not None
    weights = params.weights.astype(float)[:, :, None]
    kernel = features.kernel._replace(mixing=features.kernel.mixing @ weights)
    centre = (features.centre[:, None] @ weights)[:, 0]
    return LinearFeatures(kernel, centre), LinearParams._make([np.ones_like(centre), params.offset])
