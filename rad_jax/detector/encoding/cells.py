"""What one cell of a table means, whether it came typed or as text."""

import datetime as dt
import math
import numbers
import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

from rad_jax.io import numerals

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "<na>", "nat", "null"}
_NAMED_NUMBERS = {"": math.nan, "true": 1.0, "false": 0.0} | {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_CLOCK = re.compile(r"(\d{1,5}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?:\s*([ap])\.?m\.?)?")
_EPOCH = dt.datetime(1970, 1, 1)


def of(table: pd.DataFrame | pd.Series | np.ndarray) -> np.ndarray:
    """A table's or a column's cells as numbers, or else as objects."""
    array = table if isinstance(table, np.ndarray) else table.to_numpy()
    if array.dtype.kind in "mM":
        return pd.DataFrame(table).astype(object).to_numpy().reshape(array.shape)
    return array


def distinct(cells: np.ndarray) -> tuple[np.ndarray, list[object]]:
    """Some values, and each cell's place among them, so that work is done once a value."""
    if len(cells) < 8:
        return np.arange(len(cells)), cells.tolist()
    try:
        codes, values = pd.factorize(cells, use_na_sentinel=False)
    except TypeError:  # Lists and dicts count as their text.
        codes, values = pd.factorize(np.array([text(cell) for cell in cells], object))
    return codes, values.tolist()


def text(cell: object) -> str:
    """The cell as a category's name: empty if it is missing, and the same for 1, 1.0 and "1"."""
    if cell is None or isinstance(cell, bool | np.bool_):
        return "" if cell is None else str(cell)
    name = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    name = name.strip()
    if name.endswith(".0") and name[:-2].lstrip("-").isdecimal():
        return name[:-2]
    return "" if name.lower() in _BLANKS else name


def loose(name: str) -> str:
    """A category's name without what a file's round trip changes: case, spacing, leading zeros."""
    name = (
        " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        .removesuffix(".")
        .strip('"')
    )
    if not numerals.is_number(name) or len(name) > 15:
        return {"true": "1.0", "false": "0.0"}.get(name, name)
    return repr(numerals.parse([name], ".")[0])


def to_numbers(values: list[object], decimal: str | None) -> list[float | None]:
    """One column's cells as numbers: NaN where one is missing, and None where it isn't a number."""
    found = list(map(_typed_number, values))
    places = [place for place, number in enumerate(found) if number is None]
    for place, number in zip(
        places, numerals.parse([text(values[p]) for p in places], decimal), strict=True
    ):
        found[place] = number
    return found


def is_number(cell: object) -> bool:
    """Whether the cell is a number in some reading."""
    return _typed_number(cell) is not None or numerals.is_number(text(cell))


def _typed_number(cell: object) -> float | None:
    """The value of a cell that isn't written in digits, or is a time of day."""
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return pd.Timedelta(cell).total_seconds()
    if isinstance(cell, dt.time):
        return 3600.0 * cell.hour + 60 * cell.minute + cell.second
    if isinstance(cell, numbers.Real | Decimal):
        return float(cell)
    name = text(cell).lower()
    if clock := ":" in name and _CLOCK.fullmatch(name):
        hours, half = int(clock[1]), clock[4]
        hours = hours % 12 + 12 * (half == "p") if half else hours
        return 3600 * hours + 60 * int(clock[2]) + float(clock[3] or 0)
    return _NAMED_NUMBERS.get(name)


def moment(cell: object, pattern: str | None) -> dt.datetime | None:
    """The cell as a date and time, or None. Text is in ISO 8601, or in a `strptime` pattern."""
    if isinstance(cell, np.datetime64):
        cell = pd.Timestamp(cell)
    if isinstance(cell, dt.datetime):
        return None if cell is pd.NaT else cell
    name = " ".join(text(cell).split())
    try:
        if pattern is None or (name[4:5] == "-" and not pattern.startswith("%Y")):
            return dt.datetime.fromisoformat(name) if name[4:5] == "-" else None
        return dt.datetime.strptime(name, pattern)
    except ValueError:
        return None


def unix_time(when: dt.datetime) -> float:
    """Seconds since 1970. A time with a zone is taken to UTC."""
    return when.timestamp() if when.tzinfo else (when - _EPOCH).total_seconds()


def as_floats(block: np.ndarray, decimal: str | None) -> np.ndarray | None:
    """The quick way to `to_numbers`, for cells that are all typed, blank or plain; or None."""
    try:
        if block.dtype.kind != "O":
            return np.asarray(block, float)
        return numerals.parse_plain(block, decimal)
    except (TypeError, ValueError):
        return None
