"""Shapley values of a table's columns, by sampling orders in which to reveal them."""

from collections.abc import Callable

import numpy as np

BACKGROUND_ROWS = 16
PIECE_VALUES = 1 << 22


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
    rng = np.random.default_rng(0)
    turns = np.stack([rng.permutation(len(used)) for _ in background])
    turns, starts = np.concatenate([turns, len(used) - 1 - turns]), np.tile(background, (2, 1))
    shape = len(x), len(turns), len(used) + 1
    paths, size = np.empty(shape), max(1, PIECE_VALUES // x.shape[1])
    for start in range(0, paths.size, size):
        row, order, step = np.unravel_index(np.arange(start, min(start + size, paths.size)), shape)
        is_revealed = turns[:, owners][order] < step[:, None]
        paths[row, order, step] = score(np.where(is_revealed, x[row], starts[order]))
    found = np.zeros((len(x), columns))
    found[:, used] = np.take_along_axis(np.diff(paths), turns[None], 2).mean(1)
    return found
