"""Tell when a table that is being scored is no longer like the training table."""

from typing import NamedTuple, Self

import numpy as np

from rad_jax.detector.encoding import columns
from rad_jax.detector.encoding.encoder import Encoded, Encoder

TAIL = 0.05
"""A column's usual range leaves out this share of training rows at each end."""
NOTABLE_SHARE = 0.3
"""A share of rows must have grown by this much to be reported, and by more than chance allows."""
STANDARD_ERRORS = 3.5
"""What chance allows: wide enough that a table of many columns rarely warns for nothing."""
MIN_ROWS = 5
"""A smaller table says nothing about a column as a whole."""
MIN_ROWS_FOR_RANGES = 20
"""A few rows may well all be anomalies, so a shifted range needs more."""
SAMPLE_ROWS = 20_000
"""Shares are measured on at most this many rows, so that the check costs little."""

_BARE = {
    columns.Categories: "values unseen or rare in training",
    columns.Words: "none of the training table's common words",
    columns.Dates: "no time of day",
}


class Profile(NamedTuple):
    """What the training table was like, by the first feature of each column that is used.

    `empty` and `bare` are the shares of rows that `Encoded` has under those names.
    """

    low: np.ndarray
    high: np.ndarray
    empty: np.ndarray
    bare: np.ndarray

    @classmethod
    def fit(cls, encoded: Encoded, encoder: Encoder) -> Self:
        """Of the training rows."""
        low, high = np.quantile(_sample(encoded, encoder), [TAIL, 1 - TAIL], 0)
        # A category that was only just common enough wouldn't have been, without the row itself.
        counts = [
            list(kind.counts.values()) if isinstance(kind, columns.Categories) else []
            for _, kind in encoder.used
        ]
        barely = np.array(
            [sum(n for n in some if n == columns.MIN_ROWS_PER_CATEGORY) for some in counts]
        )
        has_many = np.array([len(some) > columns.MAX_INDICATORS for some in counts])
        return cls(
            low, high, encoded.empty, encoded.bare + has_many * barely / len(encoded.features)
        )

    def changes(self, encoded: Encoded, encoder: Encoder) -> list[str]:
        """A sentence for each column that has drifted."""
        rows = len(encoded.features)
        if rows < MIN_ROWS:
            return []

        def has_grown(now: np.ndarray, before: np.ndarray | float) -> np.ndarray:
            by_chance = STANDARD_ERRORS * np.sqrt(np.clip(before * (1 - before), 0.05, None) / rows)
            return now - before > np.maximum(NOTABLE_SHARE, by_chance)

        x = _sample(encoded, encoder)
        below, above = (x < self.low - 1e-4).mean(0), (x > self.high + 1e-4).mean(0)
        outside = np.maximum(below, above)
        is_empty, is_bare = has_grown(encoded.empty, self.empty), has_grown(encoded.bare, self.bare)
        is_shifted = has_grown(outside, TAIL) & (rows >= MIN_ROWS_FOR_RANGES)
        found = []
        for at in np.flatnonzero(is_empty | is_bare | is_shifted):
            place, kind = encoder.used[at]
            if is_empty[at]:
                change = (
                    f"is empty in {encoded.empty[at]:.0%} of rows, up from {self.empty[at]:.0%}"
                )
            elif is_bare[at]:
                change = f"has {_BARE[type(kind)]} in {encoded.bare[at]:.0%} of rows"
            elif isinstance(kind, columns.Numbers):
                side = "above" if above[at] > below[at] else "below"
                change = f"is {side} its usual training range in {outside[at]:.0%} of rows"
            else:
                continue
            found.append(f"Column {encoder.name_of(place)} {change}.")
        return found


def _sample(encoded: Encoded, encoder: Encoder) -> np.ndarray:
    return encoded.features[:: 1 + len(encoded.features) // SAMPLE_ROWS, encoder.first_features]
