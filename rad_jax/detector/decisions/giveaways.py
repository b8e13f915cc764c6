"""Find the columns that by themselves give the label away."""

import numpy as np

from rad_jax.detector.encoding.encoder import Encoder
from rad_jax.detector.encoding.labels import ANOMALY, NORMAL

MIN_ANOMALIES = 5
MIN_OTHERS = 20
"""With fewer rows than these, some column would tell the classes apart by chance."""
SAMPLE_ROWS = 2000
"""Each class is judged on at most this many rows, which is enough to see `OVERLAP`."""
MAX_NAMED_COLUMNS = 8
"""The summary counts any further ones, so that it stays short."""
OVERLAP = 0.02
"""The share of each class that may lie on the wrong side of a cut that tells them apart."""
HIDDEN_ANOMALIES = 0.1
"""The same for the pool, where it stands in for checked normals."""


def notes(places: list[int], encoder: Encoder) -> list[str]:
    """What the summary should say of the columns that `find` gave."""
    names = [encoder.name_of(place) for place in places]
    listed = ", ".join(
        names[:MAX_NAMED_COLUMNS]
    ) + f" and {len(names) - MAX_NAMED_COLUMNS} more" * (len(names) > MAX_NAMED_COLUMNS)
    return [
        f"These columns each give the label away: {listed}. If one is only filled in once a row is "
        "checked, name it in ignore= and refit."
    ] * bool(names)


def find(x: np.ndarray, groups: np.ndarray, owners: np.ndarray) -> list[int]:
    """The places of columns with a feature that one cut splits into anomalies and normal rows."""
    has_normals = (groups == NORMAL).sum() >= MIN_OTHERS
    masks = groups == ANOMALY, groups == NORMAL if has_normals else groups != ANOMALY
    anomalies, others = (
        x[rows[:: 1 + len(rows) // SAMPLE_ROWS]] for rows in map(np.flatnonzero, masks)
    )
    if len(anomalies) < MIN_ANOMALIES or len(others) < MIN_OTHERS:
        return []
    slack = OVERLAP if has_normals else HIDDEN_ANOMALIES
    low, high = np.quantile(anomalies, [OVERLAP, 1 - OVERLAP], 0)
    other_low, other_high = np.quantile(others, [slack, 1 - slack], 0)
    is_split = (low > other_high) | (high < other_low)
    # The pool is too mixed to show a clean cut, so there the anomalies must all have one value.
    return np.unique(owners[is_split & (has_normals | (low == high))]).tolist()
