"""Tell when a table that is being scored is no longer like the training table."""

from typing import NamedTuple, Self

import numpy as np

from rad_jax.detector import columns
from rad_jax.detector.tables import Encoded, Encoder

TAIL = 0.005
"""A column's usual range leaves out this share of training rows at each end."""
NOTABLE_SHARE = 0.3
"""A share of rows must have grown by this much to be reported."""
FEWEST_ROWS = 5
FEWEST_FOR_RANGES = 20
SAMPLE_ROWS = 20_000


class Profile(NamedTuple):
    """What the training table was like, by the first feature of each column that is used."""

    low: np.ndarray
    high: np.ndarray
    empty: np.ndarray
    """The share of rows with no value."""
    rare: np.ndarray
    """For categories, the share of rows with one too rare to be known."""

    @classmethod
    def fit(cls, encoded: Encoded, encoder: Encoder) -> Self:
        """Of the training rows."""
        low, high = np.quantile(_sample(encoded, encoder), [TAIL, 1 - TAIL], 0)
        return cls(low, high, encoded.empty, encoded.rare)

    def changes(self, encoded: Encoded, encoder: Encoder) -> list[str]:
        """A sentence for each column that has drifted."""
        rows = len(encoded.features)
        if rows < FEWEST_ROWS:
            return []
        x = _sample(encoded, encoder)
        below, above = (x < self.low - 1e-4).mean(0), (x > self.high + 1e-4).mean(0)
        # A few rows may be odd by chance, or may have been picked for being odd.
        needed = NOTABLE_SHARE if rows >= FEWEST_FOR_RANGES else 0.7
        is_empty, is_new = encoded.empty - self.empty > needed, encoded.rare - self.rare > needed
        is_shifted = (below + above > NOTABLE_SHARE) & (rows >= FEWEST_FOR_RANGES)
        found = []
        for at in np.flatnonzero(is_empty | is_new | is_shifted):
            place, kind = encoder.used[at]
            if is_empty[at]:
                change = (
                    f"is empty in {encoded.empty[at]:.0%} of rows, up from {self.empty[at]:.0%}"
                )
            elif is_new[at]:
                change = f"has values unseen or rare in training in {encoded.rare[at]:.0%} of rows"
            elif isinstance(kind, columns.Numbers):
                side = "above" if above[at] > below[at] else "below"
                change = (
                    f"is {side} its usual training range in {max(above[at], below[at]):.0%} of rows"
                )
            else:
                continue
            found.append(f"Column {encoder.name_of(place)} {change}.")
        return found


def _sample(encoded: Encoded, encoder: Encoder) -> np.ndarray:
    return encoded.features[:: 1 + len(encoded.features) // SAMPLE_ROWS, encoder.first_features]
