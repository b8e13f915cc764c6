"""Extremely randomised trees, grown by scikit-learn and held as flat arrays that JAX can walk."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core.arrays import Values

TREES_PER_FOREST = 40
"""With two forests in each of five folds, a row is scored by ten times this many."""
MAX_ROWS_PER_LABEL = 1024
"""One tree sees at most this many normals and as many anomalies, which keeps it small."""
BORROWED_POOL_ROWS = 32
"""With few checked normals, a tree takes this many pool rows as normal: few enough to be clean."""
MAX_DEPTH = 24
"""Scoring walks every tree for this many levels, so it sets the cost of a row."""


class Forest(NamedTuple):
    """Nodes in depth-first order, so a left child follows its parent. A leaf leads to itself.

    `roots` is (forests, trees).
    """

    roots: Values
    feature: Values
    threshold: Values
    right: Values
    value: Values

    def votes(self, x: Array) -> Array:
        """Each forest's mean share of anomalies at each row's leaves: (rows, forests).

        `x` is (rows, tables, columns), and the forests are dealt to those tables in equal runs.
        """
        starts = jnp.arange(0, x.size, x.shape[2], dtype=jnp.int32).reshape(*x.shape[:2], 1)
        node = jnp.tile(self.roots.reshape(x.shape[1], -1), (len(x), 1, 1))

        def pick(values: Values, places: Array) -> Array:
            return jnp.asarray(values).at[places].get(mode="clip", wrap_negative_indices=False)

        def descend(_: Array, node: Array) -> Array:
            found = pick(x.ravel(), starts + pick(self.feature, node))
            return jnp.where(found <= pick(self.threshold, node), node + 1, pick(self.right, node))

        # A loop lets many rows' memory reads overlap, but its own cost would double a lone row's.
        node = jax.lax.fori_loop(0, MAX_DEPTH, descend, node, unroll=len(x) == 1)
        return pick(self.value, node).reshape(len(x), *self.roots.shape).mean(2, dtype=x.dtype)


def grow(
    x: np.ndarray, masks: np.ndarray, shares: np.ndarray, seed: int, few: int, shrinkage: float
) -> Forest:
    """Trees that tell checked anomalies from normal rows.

    Args:
        x, masks: The rows, and their three groups.
        shares: How often each column is tried.
        seed: Of the splits.
        few: With fewer checked normals than this, each tree borrows some rows of the pool.
        shrinkage: A split of this many rows moves a tree's value half of the way.
    """
    import sklearn
    from sklearn.tree import ExtraTreeRegressor

    # scikit-learn tries all columns alike, so it is given more copies of those with larger shares.
    copies = np.round(2 * shares / shares[shares > 0].mean()).clip(shares > 0).astype(int)
    offered, tries = np.arange(len(shares)).repeat(copies), math.isqrt(np.count_nonzero(shares))
    rng, x = np.random.RandomState(seed), x.take(offered, 1)
    normal, anomaly, pool = map(np.flatnonzero, masks)
    borrowed = BORROWED_POOL_ROWS if len(normal) < few and len(pool) else 0

    def some(rows: np.ndarray) -> np.ndarray:
        return (
            rows
            if len(rows) <= MAX_ROWS_PER_LABEL
            else rng.choice(rows, MAX_ROWS_PER_LABEL, replace=False)
        )

    trees = []
    with sklearn.config_context(skip_parameter_validation=True):
        for _ in range(TREES_PER_FOREST):
            seen = np.concatenate([some(normal), some(anomaly), rng.choice(pool, borrowed)])
            tree = ExtraTreeRegressor(max_features=tries, max_depth=MAX_DEPTH, random_state=rng)
            trees.append(tree.fit(x[seen], masks[1, seen], check_input=False).tree_)

    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    feature, threshold, right, share, rows = (
        np.concatenate([getattr(tree, name).ravel() for tree in trees])
        for name in ("feature", "threshold", "children_right", "value", "n_node_samples")
    )
    nodes = np.arange(len(right))
    is_leaf, parent = right < 0, nodes - 1
    right = np.where(is_leaf, nodes, right + roots.repeat(sizes))
    parent[right[~is_leaf]], parent[roots] = nodes[~is_leaf], roots

    value, move = share, (share - share[parent]) / (1 + shrinkage / rows[parent])
    for _ in range(MAX_DEPTH):
        value = value[parent] + move
    return Forest(
        roots[None],
        offered[np.maximum(feature, 0)].astype(np.int32),
        np.where(is_leaf, np.nan, threshold).astype(np.float32),
        right.astype(np.int32),
        value.astype(np.float32),
    )


def join(forests: list[Forest]) -> Forest:
    """Several forests as one, padded to one of a few sizes so that programs are shared."""
    moved, count, size = [], 0, 1 << 16
    for forest in forests:
        moved.append(forest._replace(roots=forest.roots + count, right=forest.right + count))
        count += len(forest.value)
    while size < count:
        size *= 4
    roots, *nodes = map(np.concatenate, zip(*moved, strict=True))
    return Forest._make([roots, *(np.pad(part, (0, size - count)) for part in nodes)])
