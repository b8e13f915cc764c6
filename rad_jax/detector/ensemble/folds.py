"""Cross-fitting. A detector is the mean of five models, so every row has one that never saw it."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rad_jax.core.data import Data
from rad_jax.core.groups import Groups
from rad_jax.core.settings import refuse_unknown
from rad_jax.detector.encoding import cells
from rad_jax.detector.encoding.encoder import Table
from rad_jax.detector.ensemble.members import Ensemble
from rad_jax.fitted import Fitted, score
from rad_jax.fitting import fit
from rad_jax.priors.checking import ANOMALY
from rad_jax.recipes.recipe import Recipe

FOLDS = 5
"""Each model sees four fifths of the few labels, and scoring costs five models."""
LONE_ANOMALY_QUANTILE = 0.9
"""A lone anomaly has no held-out score, so it is credited with at most this quantile."""
NEVER = -1
"""The fold of a group's only row or family of rows, which every model needs."""


def assign(
    groups: np.ndarray, count: int, rng: np.random.Generator, families: np.ndarray
) -> np.ndarray:
    """Each row's fold. Every group is spread evenly, from where the last one stopped.

    Rows with one number in `families` share a fold, and are dealt with the rarest of their groups.
    """
    size = families.max() + 1
    holds = np.stack([np.bincount(families[groups == g], minlength=size) > 0 for g in range(3)])
    dealt_with = np.select([holds[1], holds[0]], [1, 0], 2)
    folds, dealt = np.empty(size, int), 0
    for group in range(3):
        members = rng.permutation(np.flatnonzero(dealt_with == group))
        folds[members], dealt = (dealt + np.arange(len(members))) % count, dealt + len(members)
    for held in holds:  # No model may lack a group that the table has.
        if len(np.unique(folds[held])) == 1:
            folds[held.argmax()] = NEVER
    return folds[families]


def grouping(groups: ArrayLike | None, table: Table, fewest: int = FOLDS) -> np.ndarray | None:
    """A number for each row's group, or -1 where it is blank. `groups` may name a column."""
    if groups is None:
        return None
    if isinstance(groups, str | int):
        frame = pd.DataFrame(table, copy=False)
        refuse_unknown("column", [groups], frame.columns.tolist())
        groups = frame[groups]
    values = np.asarray(groups, object)
    if values.shape != (len(table),):
        raise ValueError(
            f"groups has shape {values.shape}, but there are {len(table)} rows. Give one value a "
            "row, or the name of a column."
        )
    codes, distinct = cells.distinct(values)
    numbers = pd.factorize(np.array([cells.text(value) or None for value in distinct]))[0][codes]
    if (count := numbers.max(initial=-1) + 1 + (numbers < 0).sum()) < fewest:
        raise ValueError(f"The folds need at least {fewest} groups, but there are {count}.")
    return numbers


def training_masks(groups: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(folds, groups, rows): what each fold's model is fitted on."""
    return (folds != np.arange(FOLDS)[:, None, None]) & (groups == np.arange(3)[:, None])


def held_out(model: "Ensemble | RecipeFolds", x: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each row's member scores, from the model that didn't see it."""
    parts = {fold: np.flatnonzero(np.maximum(folds, 0) == fold) for fold in range(FOLDS)}
    scores = [model.only(fold).members(x[rows])[:, 0] for fold, rows in parts.items() if len(rows)]
    return np.concatenate(scores)[np.concatenate(list(parts.values())).argsort()]


def unflattered(scores: np.ndarray, groups: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The scores, with a modest one for a lone anomaly, which its own model saw."""
    is_seen = (folds == NEVER) & (groups == ANOMALY)
    return np.where(is_seen, np.minimum(scores, np.quantile(scores, LONE_ANOMALY_QUANTILE)), scores)


class RecipeFolds(NamedTuple):
    """A user's recipe, fitted once a fold."""

    fits: list[Fitted]

    @classmethod
    def fit(
        cls, recipe: Recipe, x: np.ndarray, groups: np.ndarray, folds: np.ndarray, seed: int
    ) -> "RecipeFolds":
        """All folds start from one key, so that their scores are on one scale."""
        masks, key = training_masks(groups, folds), jax.random.key(seed)
        return cls([fit(recipe, Data(x, Groups(*mask)), key) for mask in masks])

    def members(self, x: np.ndarray) -> np.ndarray:
        """Scores of shape (rows, folds, 1)."""
        return np.stack([score(fitted, x) for fitted in self.fits], 1, dtype=float)[..., None]

    def only(self, fold: int) -> "RecipeFolds":
        """One fold's fit."""
        return RecipeFolds([self.fits[fold]])

    def weights(self, held_out: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Of the one member."""
        return np.ones(1)
