"""The review loop: which rows to check next, and what a refit did to the alerts."""

from typing import NamedTuple

import numpy as np

from rad_jax.core.settings import refuse_unknown

STRATEGIES = ("doubtful", "top", "random")


def suggest(log_odds: np.ndarray, pool: np.ndarray, count: int, strategy: str) -> np.ndarray:
    """Some of the pool's row numbers, those most worth checking first."""
    refuse_unknown("strategy", [strategy], STRATEGIES)
    scores = log_odds[pool]
    if strategy == "random":
        return np.random.default_rng(len(pool)).permutation(pool)[:count]
    priority = -scores if strategy == "top" else abs(scores)
    # Copies of a row tie, and checking one of them says as much as checking all.
    is_copy = np.ones(len(pool), bool)
    is_copy[np.unique(scores, return_index=True)[1]] = False
    return pool[np.lexsort((priority, is_copy))[:count]]


class AlertChanges(NamedTuple):
    """How one table's alerts differ between two detectors. Each field holds positions of rows.

    Attributes:
        kept: Flagged by both.
        added: Flagged only by the newer.
        dropped: Flagged only by the earlier.
    """

    kept: np.ndarray
    added: np.ndarray
    dropped: np.ndarray

    def __repr__(self) -> str:
        kept, added, dropped = map(len, self)
        return (
            f"{kept + added:,} alerts, from {kept + dropped:,}: "
            f"{kept:,} kept, {added:,} added and {dropped:,} dropped"
        )


def changes(earlier: np.ndarray, now: np.ndarray) -> AlertChanges:
    """From two masks of alerts."""
    return AlertChanges(*map(np.flatnonzero, (earlier & now, now & ~earlier, earlier & ~now)))
