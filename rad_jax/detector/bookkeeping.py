"""Find the columns that say where or when a row was recorded, and nothing of the row itself.

In a table sorted by label, or where the checked anomalies are the recent rows, such a column would
pass for the best of features. New rows then lie past all of its values, and would all be flagged.
"""

import re

import numpy as np

FEWEST_ROWS = 20
YEAR = 365.25 * 86400
LONGEST_RECORD = 15 * YEAR
"""Dates that span more than this, such as those of birth, are facts about a row."""
UNIX_TIMES = 6e8, 2.6e9
"""The seconds from 1970 to about 1990 and 2050."""
SERIAL_DAYS_TO_1970 = 25569
"""A spreadsheet counts days from the end of 1899."""

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|row)|^unnamed: \d+|^)$|[a-z]I[dD]$")
_TIME_NAME = re.compile(r"(?i)date|time|stamp|epoch|when|created|updated|(^|[\W_])(at|day|ts?)$")


def counts_rows(name: object, values: np.ndarray) -> bool:
    """Whether a column of numbers is a counter, an identifier or a running clock."""
    values = values[~np.isnan(values)]
    if len(values) < FEWEST_ROWS or not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    if max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.98 and _is_even(values):
        return True
    if (values % 1).any():
        return False
    repeats = len(values) - len(np.unique(values))
    if isinstance(name, str) and _ID_NAME.search(name.strip()):
        return repeats <= len(values) / 50
    # Measurements with so few possible values would repeat far more often than this, by chance.
    low, high = np.quantile(values, [0.25, 0.75])
    by_chance = min(len(values) ** 2 / (8 * max(high - low, 1)), len(values) / 2)
    return by_chance >= 8 and repeats <= by_chance / 10


def _is_even(values: np.ndarray) -> bool:
    """Whether values are many, and spread without the tails that a sorted measurement has."""
    least, low, high, most = np.quantile(values, [0, 0.1, 0.9, 1])
    return high - low > 0.65 * (most - least) and len(np.unique(values)) >= min(
        100, 0.9 * len(values)
    )


def time_scale(name: object, values: np.ndarray) -> tuple[float, float] | None:
    """The `calendar_scale` of a column, if its name or its whole numbers also suggest times."""
    values = values[~np.isnan(values)]
    if not (scale := calendar_scale(values)):
        return None
    is_named = isinstance(name, str) and bool(_TIME_NAME.search(name.strip()))
    is_unix = scale[1] == 0 and not (values % 1).any()
    return (
        scale
        if (is_named or is_unix) and 3600 < scale[0] * np.ptp(values) < LONGEST_RECORD
        else None
    )


def calendar_scale(values: np.ndarray) -> tuple[float, float] | None:
    """If numbers can be Unix times or a spreadsheet's dates: their unit and origin, in seconds."""
    scales = [(unit, 0.0) for unit in (1, 1e-3, 1e-6, 1e-9)]
    for unit, origin in [*scales, (86400, -86400.0 * SERIAL_DAYS_TO_1970)] if len(values) else []:
        first, last = origin + unit * float(values.min()), origin + unit * float(values.max())
        if UNIX_TIMES[0] < first and last < UNIX_TIMES[1]:
            return unit, origin
    return None
