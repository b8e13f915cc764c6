"""Cross-fitting. A detector is the mean of five models, so every row has one that never saw it."""

from typing import Any, NamedTuple

import jax
import numpy as np

from rad_jax.data import Data, Groups
from rad_jax.fitted import Fitted, score
from rad_jax.fitting import fit
from rad_jax.recipes import Recipe

FOLDS = 5
NEVER = -1
"""The fold of a group's only row, which every model needs."""


def assign(groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Every group is spread evenly, from where the last one stopped."""
    folds, dealt = np.full(len(groups), NEVER), 0
    for group in range(3):
        if len(rows := rng.permutation(np.flatnonzero(groups == group))) > 1:
            folds[rows], dealt = (dealt + np.arange(len(rows))) % count, dealt + len(rows)
    return folds


def training_masks(groups: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(folds, groups, rows): what each fold's model is fitted on."""
    return (folds != np.arange(FOLDS)[:, None, None]) & (groups == np.arange(3)[:, None])


def held_out(model: Any, x: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each row's member scores, from the model that didn't see it."""
    parts = {fold: np.flatnonzero(np.maximum(folds, 0) == fold) for fold in range(FOLDS)}
    scores = [model.only(fold).members(x[rows])[:, 0] for fold, rows in parts.items() if len(rows)]
    return np.concatenate(scores)[np.concatenate(list(parts.values())).argsort()]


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
