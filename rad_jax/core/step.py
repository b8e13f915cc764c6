"""What an objective is shown: a batch of rows, the model's view of them, and the fit's state."""

from collections.abc import Mapping
from dataclasses import field
from typing import Protocol

import chex
import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.arrays import Number, PyTree, Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Groups, GroupSizes, WeightedGroups
from rad_jax.core.settings import STATIC, pytree

ALWAYS_PRESENT = GroupSizes(1.0, 1.0, 1.0)


class Scorer(Protocol):
    """The model that is being fitted, as a function of rows."""

    def __call__(self, x: Array, *, train: bool = True) -> Array:
        """Scores of shape (m,) for rows of shape (m, ...), with gradients to the parameters."""


@pytree
class Step:
    """An objective's one argument. A deep fit shows it a batch of n rows, and a shallow fit all.

    Attributes:
        x: The rows, of shape (n, ...), as floats and after any augmentation.
        groups: The group of each row. They bring `weights` to rad's two risk functions.
        scores: The model's scores of `x`, of shape (n,). High means anomalous.
        weights: How many times each row counts, of shape (n,): ones, unless the data has weights.
        extras: The rows' entries of the arrays that were given to `with_rows`, by name.
        key: A random key, which is new at each step of a deep fit, and fixed in a shallow one.
        params: The model's parameters. A linear model's are `weights` and `offset`.
        progress: The share of training that is done, from 0 to 1. In a shallow fit it is 1.
        sizes: Each group's number of rows, or total weight, in the whole data.
        score: `score(x)` runs the model on other rows. Each call draws new dropout, and leaves
            batch norm's running statistics alone. With `train=False` it runs as in `rad.score`.
        features: The model's inner view of `x`, of shape (n, d): φ(x), a built-in network's last
            hidden layer, or the second output of a model that returns two. Otherwise None.
        presence: How much of each group this batch holds, over how much a batch holds on average.
            It is 1 except in shuffled batches, which may miss a small group.
        is_weighted: Whether the data has weights.
    """

    x: Array
    groups: Groups
    scores: Array
    weights: Array
    extras: Mapping[str, Values]
    key: Array
    params: PyTree
    progress: Number
    sizes: GroupSizes
    score: Scorer = field(metadata=STATIC)
    features: Array | None = None
    presence: GroupSizes = ALWAYS_PRESENT
    is_weighted: bool = field(default=False, metadata=STATIC)

    @classmethod
    def on(
        cls,
        rows: Data,
        scores: Array,
        score: Scorer,
        *,
        key: Array,
        params: PyTree,
        sizes: GroupSizes,
        progress: Number = 1.0,
        features: Array | None = None,
        presence: GroupSizes = ALWAYS_PRESENT,
    ) -> "Step":
        """The step on some checked rows, given what a solver knows beyond them."""
        chex.assert_shape(scores, (len(rows.x),))
        weights = jnp.asarray(rows.live_weights, scores.dtype)
        is_weighted = rows.weights is not None
        return cls(
            x=rows.x,
            groups=WeightedGroups.of(rows.groups, weights) if is_weighted else rows.groups,
            scores=scores,
            weights=weights,
            extras=_Extras(rows.extras),
            key=key,
            params=params,
            progress=jnp.asarray(progress),
            sizes=sizes,
            score=score,
            features=features,
            presence=presence,
            is_weighted=is_weighted,
        )

    def shares(self, *masks: Values) -> Array:
        """Each row's share of a mean over the whole data, which undoes how batches are drawn.

        A batch usually holds far more than its share of checked rows. Here each group gets back
        the weight that it has in the data.

        Args:
            masks: The rows to include, such as `step.groups.unlabeled`. By default, all.

        Returns:
            Shape (n,). The shares sum to 1, or are all 0 if no row is included.

        >>> def pool_share(step):
        ...     return (step.shares() * step.groups.unlabeled).sum() + 0 * step.scores[0]
        >>> import rad_jax as rad
        >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [2.0]])
        >>> fitted = rad.fit(rad.deep(risk=rad.objective(pool_share), steps=1), data)
        >>> print(f"{fitted.history['risk'][0]:.2f}")
        0.75
        """
        shares = jnp.zeros_like(self.weights)
        for mask, size, presence in zip(self.groups, self.sizes, self.presence, strict=True):
            shares += size * presence * _normalised(mask * self.weights)
        return _normalised(shares * jnp.stack(masks).any(0) if masks else shares)

    def mean(self, values: Array, *masks: Values) -> Array:
        """An estimate of a mean over the whole data, which honours the rows' weights.

        Args:
            values: One number a row, of shape (n,).
            masks: The rows to include, such as `step.groups.unlabeled`. By default, all.

        Returns:
            The mean of `values` under `shares`: 0 if no row is included.

        >>> def pool_mean(step):
        ...     return step.mean(step.x[:, 0], step.groups.unlabeled) + 0 * step.scores[0]
        >>> import rad_jax as rad
        >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0]])
        >>> recipe = rad.deep(risk=rad.objective(pool_mean), steps=1, batch_size="all")
        >>> fitted = rad.fit(recipe, data.with_rows(weights=[1, 1, 3]))
        >>> print(f"{fitted.history['risk'][0]:.2f}")
        0.75
        """
        if jnp.shape(values) != self.scores.shape:
            raise ValueError(
                f"step.mean needs one value a row, of shape {self.scores.shape}, but got shape "
                f"{jnp.shape(values)}. First sum or average over the other axes."
            )
        shares = self.shares(*masks)
        return (shares * jnp.where(shares > 0, values, 0)).sum()


class _Extras(dict[str, Values]):
    """A batch's extras, which say what to do about one that is missing."""

    def __missing__(self, name: str) -> Values:
        raise KeyError(
            f"The rows carry no extra called {name!r}, only {list(self)}. Add it with "
            f"with_rows({name}=...), to any validation rows too."
        )


jax.tree_util.register_pytree_node(
    _Extras, lambda extras: ([dict(extras)], None), lambda _, held: _Extras(*held)
)


def _normalised(weights: Values) -> Array:
    total = weights.sum()
    return jnp.divide(weights, jnp.where(total > 0, total, 1))
