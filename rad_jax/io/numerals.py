"""Numbers from text, as people and spreadsheets write them: 1234.5, $1,234.50, 1.234,5 or 12%."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_CURRENCY = (
    r"[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|kr|zł"
)
_DRESSED = re.compile(
    rf"(?P<before>[-+]? ?(?:{_CURRENCY})? ?[-+]?)"
    r"(?P<whole>\d*|[1-9]\d{0,2}(?P<gap>[,.'’ ])\d{3}(?:(?P=gap)\d{3})*)"
    r"(?:(?P<mark>[.,])(?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?"
    rf"(?P<minus>-?) ?(?P<after>{_CURRENCY}|%|)"
)
_OTHER = {".": ",", ",": "."}

USUALLY_COMMA = "usually a comma"
"""As `decimal`: where a column shows no mark, expect a comma, as in a file with semicolons."""


class AmbiguousNumberError(ValueError):
    """A number such as 1,234 can be read in two ways. Its argument is the text."""

    def __str__(self) -> str:
        text = self.args[0]
        mark = "," if "," in text else "."
        return (
            f"{text!r}, in which the '{mark}' could mark thousands or decimals. "
            "Give decimal='.' or decimal=','."
        )


class _Reading(NamedTuple):
    """What one text says by itself."""

    values: dict[str | None, float]
    """Its value under each decimal mark that it allows, or under None if it shows no mark."""
    shows_thousands: bool


def _read(text: str) -> _Reading | None:
    text = " ".join(text.split()).replace("−", "-")
    if is_debit := text[:1] == "(" and text[-1:] == ")":  # As accountants write a minus.
        text = text[1:-1]
    found = _DRESSED.fullmatch(text)
    if not found or not (found["whole"] or found["fraction"]):
        return None
    before, gap, mark = found.group("before", "gap", "mark")
    fraction, exponent = found["fraction"] or "", found["exponent"] or ""
    minuses = is_debit + before.count("-") + len(found["minus"])
    is_address = gap == "." and not mark and text.count(".") == 3  # Such as 192.168.100.200.
    is_malformed = (gap and gap == mark) or (mark == "," and not fraction)
    if minuses + before.count("+") > 1 or is_address or is_malformed:
        return None
    whole, divisor = re.sub(r"\D", "", found["whole"]), 100 if found["after"] == "%" else 1

    def value(digits: str) -> float:
        return float("-" * minuses + digits + exponent) / divisor

    if gap in _OTHER:
        return _Reading({_OTHER[gap]: value(f"{whole}.{fraction}")}, True)
    values: dict[str | None, float] = {mark: value(f"{whole}.{fraction}")}
    if len(fraction) == 3 and not (gap or exponent) and re.fullmatch(r"[1-9]\d{0,2}", whole):
        values[_OTHER[mark]] = value(whole + fraction)
        if before.strip("-+ ") in ("$", "£"):  # These are written with a decimal point.
            del values[","]
    return _Reading(values, False)


def is_number(text: str) -> bool:
    """Whether the text is a number in some reading."""
    return _read(text) is not None


def shown_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some of these texts can't be read without."""
    readings = filter(None, map(_read, texts))
    return {mark for values, _ in readings if len(values) == 1 for mark in values if mark}


def parse(texts: list[str], decimal: str | None = None) -> list[float | None]:
    """The values of one column's texts, with None for each that is no number.

    Only a text such as 1,234 or 1.234 has two readings. `decimal` settles it, or else the rest of
    the column does, or else a point is the decimal mark.

    >>> parse(["$1,234.50", "2,000", "(7)", "12%", "many"])
    [1234.5, 2000.0, -7.0, 0.12, None]
    """
    readings = list(map(_read, texts))
    sure = [reading for reading in readings if reading and len(reading.values) == 1]
    shown = {mark for reading in sure for mark in reading.values if mark}
    has_thousands = any(reading.shows_thousands for reading in sure)

    def settled(text: str, values: dict[str | None, float]) -> float:
        own = next(iter(values))
        if len(values) == 1:
            return values[own]
        if decimal in _OTHER:
            return values[decimal]
        if shown == {own} or (len(shown) == 1 and has_thousands):
            return values[next(iter(shown))]
        if not shown and own == ("," if decimal == USUALLY_COMMA else "."):
            return values[own]
        raise AmbiguousNumberError(text)

    return [r and settled(text, r.values) for text, r in zip(texts, readings, strict=True)]


def parse_plain(cells: np.ndarray, decimal: str | None) -> np.ndarray:
    """`parse`, many times as fast, for an array of objects that are numbers, empty or bare digits.

    Raises:
        TypeError, ValueError: If some cell needs `parse`.
    """
    if decimal not in (None, "."):
        joined = "\0".join(cells.ravel().tolist())
        if "." in joined:
            raise ValueError("A point may mark thousands.")
        cells = np.array(joined.replace(",", ".").split("\0"), object).reshape(cells.shape)
    try:
        return cells.astype(float)
    except ValueError:
        return np.where(cells == "", np.nan, cells).astype(float)
