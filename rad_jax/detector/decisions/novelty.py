"""Raise the score of a row with a value far outside all that training had, on either side.

No model learns that from labels, as the training rows never show it. So it is added to any model.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from rad_jax.detector.encoding.encoder import LINEAR_RANGE, Encoder, stretched

MARGIN = 0.5
"""A value starts to count once it is this many times the training range past that range."""
NOVEL_ANOMALIES = 0.3
"""The share of anomalies that is taken to have such a value."""
MIN_NOVELTY_LOG_ODDS = 1.0
"""A far value gains at least this, even in a table whose own rows often have one."""


class Novelty(NamedTuple):
    """Each feature's training range, in standard deviations, and what it is worth to leave it.

    A feature that is never novel, such as a date's hour, has an infinite range.
    """

    low: np.ndarray
    high: np.ndarray
    weight: float
    """The log-odds that a row gains when a value is twice the range past it."""
    base: float
    """The log-odds of the anomaly share. Such a row gains from there at the least."""

    @classmethod
    def fit(
        cls, x: np.ndarray, encoder: Encoder, scores: np.ndarray, share: float
    ) -> tuple[Self, np.ndarray]:
        """The ranges, and the rows' held-out scores with what each gains when left out.

        The weight is a likelihood ratio, in which the share of rows that would gain stands for how
        often an ordinary new row is novel.
        """
        low, high = np.full(x.shape[1], -np.inf), np.full(x.shape[1], np.inf)
        beyond = np.zeros(len(x))
        for feature in np.flatnonzero(encoder.may_be_novel):
            column = x[:, feature].copy()
            ends = [column.argmin(), column.argmax()]
            column.partition([1, -2])
            least, low_next, high_next, most = stretched(column[[0, 1, -2, -1]].astype(float))
            low[feature], high[feature] = least, most
            ranges_without = np.array([low_next, least]), np.array([most, high_next])
            beyond[ends] = np.maximum(
                beyond[ends], _beyond(np.array([least, most]), *ranges_without)
            )
        usual = ((beyond > MARGIN).sum() + 1) / (len(x) + 1)
        weight = max(math.log(NOVEL_ANOMALIES / usual), MIN_NOVELTY_LOG_ODDS)
        base = math.log(share / (1 - share))
        return cls(low, high, weight, base), scores + _gain(
            beyond, weight + (base - scores).clip(0)
        )

    def added_to(self, score: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        """The log-odds of encoded rows, given the model's own."""
        scores = score(x)
        rows = np.flatnonzero(((x < self.low) | (x > self.high) | (abs(x) > LINEAR_RANGE)).any(1))
        if not len(rows):
            return scores
        beyond = _beyond(stretched(x[rows].astype(float)), self.low, self.high)
        if (is_novel := (beyond > MARGIN).any(1)).any():
            rows, beyond = rows[is_novel], beyond[is_novel]
            # A model may take the far value for a very normal one. That mustn't lower the score.
            without = score(np.where(beyond > MARGIN, np.float32(0), x[rows])).clip(self.base)
            scores[rows] += _gain(
                beyond.max(1), self.weight + np.maximum(without - scores[rows], 0)
            )
        return scores


def _beyond(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """How far values lie outside their ranges, in widths of those ranges."""
    return np.maximum(low - values, values - high).clip(0) / np.maximum(high - low, 1)


def _gain(beyond: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    """Nothing at the margin, the weight at four times the margin, and slowly more after that."""
    doublings = np.log2(np.maximum(beyond / MARGIN, 1))
    return np.minimum(doublings / 2, 1) * weight + np.log1p(doublings)
