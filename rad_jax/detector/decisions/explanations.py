"""Shapley values of a table's columns, by sampling orders in which to reveal them."""

from collections.abc import Callable

import numpy as np

BACKGROUND_ROWS = 16
"""How many ordinary rows a row is compared with. Each costs two passes over the columns."""
MAX_COLUMNS_TOLD_APART = 64
"""The cost grows with the columns, so a wide table's least unusual ones are taken as one."""
PIECE_VALUES = 1 << 22
"""How many values of mixed rows are held at once."""


def contributions(
    score: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    background: np.ndarray,
    owners: np.ndarray,
    columns: int,
) -> np.ndarray:
    """(rows, columns), where each row sums to its score less the background's mean score.

    Each background row is turned into the row a column at a time, in a random order and in its
    reverse, and each column is credited with the change that it makes. `owners` has each
    feature's column. The orders are fixed, so a row's values don't depend on the others.
    """
    used, owners = np.unique(owners, return_inverse=True)
    count, rng = min(len(used), MAX_COLUMNS_TOLD_APART), np.random.default_rng(0)
    turns = np.stack([rng.permutation(count) for _ in background])
    turns, starts = np.concatenate([turns, count - 1 - turns]), np.tile(background, (2, 1))
    found, at_once = np.zeros((len(x), columns)), max(1, PIECE_VALUES // (starts.size * count))
    for first in range(0, len(x), at_once):
        rows = x[first : first + at_once]
        players = _players(abs(rows - np.median(background, 0)), owners, len(used))
        # (rows, orders, steps, features): what has been revealed after each step.
        turn = turns[:, players[:, owners]].swapaxes(0, 1)
        is_revealed = turn[:, :, None] < np.arange(count + 1)[:, None]
        mixed = np.where(is_revealed, rows[:, None, None], starts[:, None])
        paths = score(mixed.reshape(-1, x.shape[1])).reshape(mixed.shape[:3])
        credit = np.take_along_axis(np.diff(paths), turns[None], 2).mean(1)
        credit[:, -1] /= len(used) - count + 1
        found[first : first + at_once, used] = np.take_along_axis(credit, players, 1)
    return found


def _players(surprise: np.ndarray, owners: np.ndarray, columns: int) -> np.ndarray:
    """Each row's number for each column. In a wide table, its least unusual share the last."""
    if columns <= MAX_COLUMNS_TOLD_APART:
        return np.tile(np.arange(columns), (len(surprise), 1))
    by_column = np.zeros((columns, len(surprise)))
    np.maximum.at(by_column, owners, surprise.T)
    return np.minimum((-by_column.T).argsort(kind="stable").argsort(), MAX_COLUMNS_TOLD_APART - 1)
