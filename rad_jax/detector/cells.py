"""What one cell of a table means, whether it came typed or as text."""

import datetime as dt
import math
import numbers
from typing import Any

import numpy as np
import pandas as pd

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "<na>", "nat", "null"}
_TRUTHS = {"true": 1.0, "false": 0.0}
_EPOCH = dt.datetime(1970, 1, 1)


def distinct(cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Some values, and each cell's place among them, so that work is done once a value."""
    if len(cells) < 8:
        return np.arange(len(cells)), cells.tolist()
    try:
        codes, values = pd.factorize(cells, use_na_sentinel=False)
    except TypeError:  # Lists and dicts count as their text.
        codes, values = pd.factorize(np.array([text(cell) for cell in cells], object))
    return codes, values.tolist()


def text(cell: Any) -> str:
    """The cell as a category's name: empty if it is missing, and the same for 1, 1.0 and "1"."""
    if cell is None or isinstance(cell, bool | np.bool_):
        return "" if cell is None else str(cell)
    name = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    name = name.strip()
    if name.endswith(".0") and name[:-2].lstrip("-").isdecimal():
        return name[:-2]
    return "" if name.lower() in _BLANKS else name


def number(cell: Any) -> float | None:
    """The cell as a number: NaN if it is missing, and None if it isn't one."""
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return pd.Timedelta(cell).total_seconds()
    if isinstance(cell, dt.time):
        return 3600.0 * cell.hour + 60 * cell.minute + cell.second
    if isinstance(cell, numbers.Real):
        return float(cell)
    name = text(cell)
    try:
        return float(name.replace("−", "-") or math.nan)
    except ValueError:
        return _TRUTHS.get(name.lower())


def moment(cell: Any, pattern: str | None) -> dt.datetime | None:
    """The cell as a date and time, or None. Text is in ISO 8601, or in a `strptime` pattern."""
    if isinstance(cell, np.datetime64):
        cell = pd.Timestamp(cell)
    if isinstance(cell, dt.datetime):
        return None if cell is pd.NaT else cell
    name = text(cell)
    try:
        if pattern is None or (name[4:5] == "-" and not pattern.startswith("%Y")):
            return dt.datetime.fromisoformat(name) if name[4:5] == "-" else None
        return dt.datetime.strptime(name, pattern)
    except ValueError:
        return None


def calendar(when: dt.datetime) -> tuple[float, float, float]:
    """Seconds since 1970, the weekday and the hour. A time with a zone is taken to UTC."""
    seconds = when.timestamp() if when.tzinfo else (when - _EPOCH).total_seconds()
    days, rest = divmod(seconds, 86400)
    return seconds, (days + 3) % 7, rest / 3600
