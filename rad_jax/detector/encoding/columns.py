"""The kinds of column: how each is recognised, and how it turns cells into a few numbers."""

import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rad_jax.detector.encoding import bookkeeping, cells

MAX_INDICATORS = 32
"""A column's commonest categories get a feature each, up to this many, which bounds its width."""
MAX_COUNTED_CATEGORIES = 10_000
"""How many categories' counts are kept, which bounds a saved detector's size."""
MIN_ROWS_PER_CATEGORY = 3
"""A category or a word with fewer rows than this is like one that was never seen."""

_WORD = re.compile(r"\w\w+")
_CODE = re.compile(r"[A-Z]{1,4}[- /]?\d[A-Z\d /-]*|\d+([-/]\d+)+|\d+[- ]?[A-Z]{1,2}")
"""Such as C536379, 12345-6789, K1A 0B1 or 85123A, which stand among plain numbers."""
_LOOSE_CODE = re.compile(r"[^\W\d]+[-/#]?\d[\w/-]*|\d+[a-h]")

Features = float | list[float] | None
"""What a kind makes of one cell, or None if the cell isn't of that kind."""


class Numbers(NamedTuple):
    """One number. `blanks` are the words, such as "?", that stood for a missing one."""

    blanks: tuple[str, ...] = ()

    @property
    def widths(self) -> tuple[int, int]:
        """How many measurements and how many indicators it makes."""
        return 1, 0

    def encode(self, values: list[object], decimal: str | None) -> list[Features]:
        """The features of a column's distinct cells. `decimal` is as in `numerals.parse`."""
        return [
            math.nan if number is None and cells.text(cell) in self.blanks else number
            for cell, number in zip(values, cells.to_numbers(values, decimal), strict=True)
        ]


class Dates(NamedTuple):
    """The time, held to `span`, and the weekday and the hour.

    The span is a single moment where the dates only say when rows were recorded: see `bookkeeping`.
    """

    pattern: str | None
    span: tuple[float, float]
    scale: tuple[float, float] | None = None
    """If the dates came as numbers, their unit and origin in seconds."""

    @property
    def widths(self) -> tuple[int, int]:
        return 3, 0

    def encode(self, values: list[object], decimal: str | None) -> list[Features]:
        numbers = cells.to_numbers(values, decimal) if self.scale else [None] * len(values)
        return list(map(self._of_cell, values, numbers))

    def _of_cell(self, cell: object, number: float | None) -> Features:
        if not cells.text(cell):
            return [math.nan] * 3
        if self.scale and number is not None:
            seconds = round(number * self.scale[0] + self.scale[1], 3)
            if not bookkeeping.YEAR < seconds < 2 * bookkeeping.UNIX_TIMES[1]:
                return None  # It is in another unit.
        elif (when := cells.moment(cell, self.pattern)) is not None:
            seconds = cells.unix_time(when)
        else:
            return None
        days, rest = divmod(seconds, 86400)
        return [min(max(seconds, self.span[0]), self.span[1]), (days + 3) % 7, rest / 3600]


@dataclass(frozen=True)
class Categories:
    """How common the category is, and an indicator for each of the commonest."""

    counts: dict[str, int]
    indicated: list[str]
    matches_loosely: bool = True
    """Whether an unknown name is looked up again as `cells.loose` writes it."""

    @property
    def widths(self) -> tuple[int, int]:
        return 1, len(self.indicated)

    def encode(self, values: list[object], decimal: str | None) -> list[Features]:
        return [
            [math.log(self.counts.get(name, 1)), *[name == other for other in self.indicated]]
            for name in map(self._known_as, map(cells.text, values))
        ]

    def _known_as(self, name: str) -> str:
        """So that the code 007 is still itself when a spreadsheet has made it 7."""
        is_exact = name in self.counts or name in self.indicated or not self.matches_loosely
        return name if is_exact else self._by_loose_name.get(cells.loose(name), name)

    @cached_property
    def _by_loose_name(self) -> dict[str, str]:
        return {cells.loose(name): name for name in reversed([*self.counts, *self.indicated])}


class Words(NamedTuple):
    """Free text: its length, and an indicator for each of the commonest words."""

    indicated: list[str]
    composes_accents: bool = True
    """Whether a letter and its accent count as the one character that they can also be."""

    @property
    def widths(self) -> tuple[int, int]:
        return 1, len(self.indicated)

    def encode(self, values: list[object], decimal: str | None) -> list[Features]:
        texts = list(map(_lowered if self.composes_accents else str.lower, map(cells.text, values)))
        return [
            [math.log1p(len(text)), *[word in words for word in self.indicated]]
            for text, words in zip(texts, map(set, map(_WORD.findall, texts)), strict=True)
        ]


Kind = Numbers | Dates | Categories | Words


def are_bare(kind: Kind, features: np.ndarray) -> np.ndarray:
    """Which rows of a column's unscaled features have a category that is unseen or rare, a text
    with no known word, or a date with no time of day."""
    if isinstance(kind, Words):
        return features[:, 1:].sum(1) == 0
    return features[:, 2 if isinstance(kind, Dates) else 0] == 0


def recognise(
    name: Hashable, column: np.ndarray, is_categorical: bool, decimal: str | None
) -> Kind | None:
    """A column's kind, or None for one that is empty or only tells rows apart."""
    if not is_categorical and (values := cells.as_floats(column, decimal)) is not None:
        return of_numbers(name, values, Numbers())
    codes, found = cells.distinct(column)
    texts = [cells.text(cell) for cell in found]
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        counts[text] += count
    if not is_categorical:
        present = {text: cell for text, cell in zip(texts, found, strict=True) if text}
        if not present or bookkeeping.are_periods(present):
            return None
        if (dates := _as_dates(name, present)) is not None:
            return dates
        if (numbers := _as_numbers(name, present, counts)) is not None:
            return of_numbers(name, np.array(numbers.encode(found, decimal), float)[codes], numbers)
    rows = np.array(texts, object)[codes[:: 1 + len(codes) // 100_000]]
    is_prose = (
        len(counts) > 2 * MAX_INDICATORS and sum(" " in text for text in counts) > len(counts) / 2
    )
    return _as_words(rows) if is_prose and not is_categorical else _as_categories(rows, counts)


def of_numbers(name: object, values: np.ndarray, kind: Numbers) -> Kind | None:
    """The kind of a column that holds these numbers, which is `kind` unless they keep the books."""
    if np.isnan(values).all():
        return None
    is_packed = not kind.blanks and bookkeeping.may_be_packed_dates(values)
    if is_packed and (dates := _read_by("%Y%m%d", np.unique(values[~np.isnan(values)]).tolist())):
        return dates
    if not kind.blanks and (scale := bookkeeping.time_scale(name, values)):
        return Dates(None, (0.0, 0.0), scale)
    return None if bookkeeping.counts_rows(name, values) else kind


def restyled(kind: Dates, name: object, values: list[object], decimal: str | None) -> Dates:
    """A column of dates as it is now written, as a spreadsheet saves dates in its own way."""
    present = {cells.text(value): value for value in values if cells.text(value)}
    if all(map(cells.is_number, present.values())):
        numbers = np.array(cells.to_numbers(list(present.values()), decimal), float)
        if bookkeeping.may_be_packed_dates(numbers):
            return kind._replace(pattern="%Y%m%d", scale=None)
        return kind._replace(scale=bookkeeping.calendar_scale(numbers))
    found = _as_dates(name, present)
    return kind._replace(pattern=found.pattern) if found else kind


def _as_numbers(name: Hashable, present: dict[str, object], counts: Counter[str]) -> Numbers | None:
    others = [text for text, cell in present.items() if not cells.is_number(cell)]
    numbers = len(present) - len(others)
    if len(others) <= min(3, numbers / 2) and not re.search(r"\d", "".join(others)):
        return Numbers(tuple(others))
    # One 12k or c156 may be a slip, but several of the sort are codes.
    code = _LOOSE_CODE if len(others) >= 3 else _CODE
    strays = [text for text in others if not (_CODE.fullmatch(text) or code.fullmatch(text))]
    are_codes = len(strays) < len(others) / 2 and not any("." in text for text in present)
    is_rare = sum(counts[text] for text in others) < counts.total() / 20
    if numbers > MAX_INDICATORS and is_rare and not are_codes:
        raise ValueError(
            f"Column {name!r} has numbers, but also {(strays or others)[0]!r}. Correct or blank "
            "that cell, or name the column in categories= if it holds codes."
        )
    return None


def _read_by(pattern: str | None, values: Iterable[object]) -> Dates | None:
    """The kind of these cells, if all are dates in this pattern."""
    seconds = []
    for cell in values:
        if (when := cells.moment(cell, pattern)) is None:
            return None
        seconds.append(cells.unix_time(when))
    return Dates(pattern, bookkeeping.span(np.array(seconds)))


def _as_dates(name: Hashable, present: dict[str, object]) -> Dates | None:
    from pandas.tseries.api import guess_datetime_format

    if kind := _read_by(None, present.values()):
        return kind
    first = " ".join(next(iter(present)).split())
    with warnings.catch_warnings(action="ignore"):  # It warns when the order can't be as asked.
        orders = (False,) if first[:4].isdecimal() else (False, True)
        guesses = {guess_datetime_format(first, dayfirst=order) or "" for order in orders}
    guesses = {guess for guess in guesses if "%d" in guess and not first.isdecimal()}
    kinds = list(filter(None, (_read_by(guess, present.values()) for guess in guesses)))
    if len(kinds) == 2:
        raise ValueError(
            f"Column {name!r} has dates such as {first!r}, in which the day could be first or "
            "second. Write them as 2024-12-31, or convert them with pandas.to_datetime."
        )
    if kinds:
        return kinds[0]
    for pattern in (None, *guesses):
        unread = [text for text, cell in present.items() if not cells.moment(cell, pattern)]
        if len(unread) < len(present) / 2:
            raise ValueError(
                f"Column {name!r} has dates, but also {unread[0]!r}. Correct or blank that cell."
            )
    return None


def _as_categories(rows: np.ndarray, counts: Counter[str]) -> Categories | None:
    from sklearn.preprocessing import OneHotEncoder

    common = {
        text: n
        for text, n in counts.most_common(MAX_COUNTED_CATEGORIES)
        if n >= MIN_ROWS_PER_CATEGORY
    }
    if not common and len(rows) > 20:
        return None
    fewest = MIN_ROWS_PER_CATEGORY if common else 1
    encoder = OneHotEncoder(min_frequency=fewest, max_categories=MAX_INDICATORS + 1)
    (rare,) = encoder.fit(rows[:, None]).infrequent_categories_
    return Categories(
        common, sorted(set(encoder.categories_[0]) - set(() if rare is None else rare))
    )


def _lowered(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _as_words(rows: np.ndarray) -> Words:
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(
        token_pattern=_WORD.pattern,
        preprocessor=_lowered,
        binary=True,
        min_df=MIN_ROWS_PER_CATEGORY,
        max_df=0.95,
        max_features=2 * MAX_INDICATORS,
    )
    try:
        return Words(counter.fit(rows).get_feature_names_out().tolist())
    except ValueError:  # No word is common enough.
        return Words([])
