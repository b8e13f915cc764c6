"""Find the columns that say where or when a row was recorded, and nothing of the row itself.

In a table sorted by label, or where the checked anomalies are the recent rows, such a column would
pass for the best of features. New rows then lie past all of its values, and would all be flagged.
"""

import re
from collections.abc import Collection

import numpy as np

MIN_ROWS_FOR_A_COUNTER = 20
"""In a shorter table, a measurement can rise row by row by chance."""
DAY = 86400.0
YEAR = 365.25 * DAY
LONGEST_RECORD = 15 * YEAR
"""Dates that span more than this, such as those of birth, are facts about a row."""
MAX_PERIOD_YEARS = 5
"""The same for bare years and months, which are as often a car's or a building's."""
UNIX_TIMES = 6e8, 2.6e9
"""The seconds from 1970 to about 1990 and 2050."""
RECENT_UNIX_TIMES = 1.2e9, 2.1e9
"""From 2008 to 2036: what a column must keep to, if its name doesn't say that it holds times."""
SERIAL_DAYS_TO_1970 = 25569
"""A spreadsheet counts days from the end of 1899."""

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|row)|^(row.?)?index|^unnamed: \d+|^)$|[a-z]I[dD]$")
_DATE_WORDS = {"date", "datetime", "timestamp", "dt", "day", "created", "updated", "when", "at"}
_CLOCK_WORDS = {"time", "t", "ts", "stamp", "epoch", "unix", "seconds"}
_PERIOD_WORDS = {"year", "yr", "fy", "quarter", "month", "yyyymm", "period", "week"}
_YEAR = r"((?:19|20)\d\d)"
_PERIOD = re.compile(
    rf"{_YEAR}(?:[-/ ](?:0[1-9]|1[0-2])|[-/ ]?(?:q[1-4]|w\d\d))|(?:q[1-4]|jan|feb|mar|apr|may|jun"
    rf"|jul|aug|sep|oct|nov|dec|0[1-9]|1[0-2])[a-z]*[-/ ]{_YEAR}",
    re.IGNORECASE,
)


def _words(name: object) -> set[str]:
    """Those of a name such as created_at or TransactionDT."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))}


def names_the_calendar(name: object) -> bool:
    """Whether a column is called such as a month or a day, whose values are bound to move on."""
    return bool(_words(name) & (_PERIOD_WORDS | _DATE_WORDS))


def counts_rows(name: object, values: np.ndarray) -> bool:
    """Whether a column of numbers is a counter, an identifier, a running clock or a period."""
    values = values[~np.isnan(values)]
    if len(values) < MIN_ROWS_FOR_A_COUNTER or not np.isfinite(values).all():
        return False
    words, are_whole = _words(name), not (values[:99] % 1).any() and not (values % 1).any()
    is_clock = bool(words) and words <= _CLOCK_WORDS | _DATE_WORDS
    steps = np.diff(values)
    if max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.98:
        # Fractions at uneven steps are a measurement that the table was sorted by.
        is_regular = are_whole or is_clock or np.allclose(steps, steps[0], rtol=1e-3)
        step = np.median(steps)
        if (is_regular and _is_even(values)) or (step and (steps == step).mean() > 0.8):
            return True
    if is_clock and np.ptp(values) > DAY and _is_even(values):
        return True
    if not are_whole:
        return False
    if words & _PERIOD_WORDS and _are_recent_years(values if values.max() < 1e4 else values // 100):
        return True
    is_id = isinstance(name, str) and bool(_ID_NAME.search(name.strip()))
    # Measurements with so few possible values would repeat far more often than a counter does.
    low, high = np.quantile(values[:: 1 + len(values) // 10_000], [0.25, 0.75])
    by_chance = min(len(values) ** 2 / (8 * max(high - low, 1)), len(values) / 2)
    if not is_id and (by_chance < 8 or 4 * (high - low) < len(values)):
        return False
    repeats = len(values) - len(np.unique(values))
    return repeats <= (len(values) / 50 if is_id else by_chance / 10)


def are_periods(texts: Collection[str]) -> bool:
    """Whether texts are the months or quarters of a few years, such as 2024-10 or Q4 2024."""
    years = []
    for text in texts:
        if not (found := _PERIOD.fullmatch(text)):
            return False
        years.append(int(found[1] or found[2]))
    return _are_recent_years(np.array(years))


def _are_recent_years(years: np.ndarray) -> bool:
    return 1990 < years.min() < 2050 and np.ptp(years) < MAX_PERIOD_YEARS


def _is_even(values: np.ndarray) -> bool:
    """Whether values are many, and spread without the tails that a measurement has."""
    least, low, high, most = np.quantile(values, [0, 0.1, 0.9, 1])
    is_flat = high - low > 0.6 * (most - least)
    return is_flat and len(np.unique(values)) >= min(100, 0.9 * len(values))


def span(seconds: np.ndarray) -> tuple[float, float]:
    """The range to hold dates to: their own if they are facts about a row, and otherwise a moment.

    A few placeholders, such as the first day of 1970, don't make them facts.
    """
    early, late = np.quantile(seconds, [0.05, 0.95], method="nearest")
    is_a_fact = late - early > 0.9 * LONGEST_RECORD
    return (float(seconds.min()), float(seconds.max())) if is_a_fact else (0.0, 0.0)


def may_be_packed_dates(values: np.ndarray) -> bool:
    """Whether numbers look like 20241231."""
    return np.nanmin(values) > 19e6 and np.nanmax(values) < 21e6 and not np.nansum(values % 1)


def time_scale(name: object, values: np.ndarray) -> tuple[float, float] | None:
    """The `calendar_scale` of a column, if its name or its spread also suggests times."""
    values, words = values[~np.isnan(values)], _words(name)
    if not (scale := calendar_scale(values)) or scale[0] * np.ptp(values) > LONGEST_RECORD:
        return None
    unit, origin = scale
    if origin:
        return scale if words & _DATE_WORDS and "per" not in words else None
    first, last, steps = unit * values.min(), unit * values.max(), np.diff(values)
    is_recent = RECENT_UNIX_TIMES[0] < first < last - 3600 and last < RECENT_UNIX_TIMES[1]
    runs_on = is_recent and (_is_even(values) or (steps >= 0).all() or (steps <= 0).all())
    return scale if runs_on or words & (_DATE_WORDS | _CLOCK_WORDS) else None


def calendar_scale(values: np.ndarray) -> tuple[float, float] | None:
    """If numbers can be Unix times or a spreadsheet's dates: their unit and origin, in seconds."""
    scales = [(1.0, 0.0), (1e-3, 0.0), (1e-6, 0.0), (1e-9, 0.0), (DAY, -DAY * SERIAL_DAYS_TO_1970)]
    least, most = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    for unit, origin in scales:
        if UNIX_TIMES[0] < origin + unit * least <= origin + unit * most < UNIX_TIMES[1]:
            return unit, origin
    return None
