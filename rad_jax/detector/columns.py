"""The kinds of column: how each is recognised, and how it turns a cell into a few numbers."""

import math
import re
import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from rad_jax.detector import cells

MOST_INDICATORS = 32
MOST_COUNTED = 10_000
FEWEST_ROWS = 3
"""A category or a word with fewer rows than this is like one that was never seen."""

_WORD = re.compile(r"\w\w+")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|row)|^unnamed: \d+|^)$|[a-z]I[dD]$")
_DRESSED_NUMBER = re.compile(
    r"[-+(]?[$€£]?\s?[-+]?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?([eE][-+]?\d+)?\s?[%€)]?"
)


class Numbers(NamedTuple):
    """One number. `blanks` are the words, such as "?", that stood for a missing one."""

    blanks: tuple[str, ...] = ()

    @property
    def widths(self) -> tuple[int, int]:
        """How many measurements and how many indicators it makes."""
        return 1, 0

    def encode(self, cell: Any) -> Any:
        """The cell's numbers, or None if it isn't of this kind."""
        value = cells.number(cell)
        return math.nan if value is None and cells.text(cell) in self.blanks else value


class Dates(NamedTuple):
    """The time, the weekday and the hour.

    The time is held to the training span, or every later row would seem stranger by the day.
    """

    pattern: str | None
    span: tuple[float, float]

    @property
    def widths(self) -> tuple[int, int]:
        return 3, 0

    def encode(self, cell: Any) -> Any:
        if (when := cells.moment(cell, self.pattern)) is not None:
            seconds, *cycles = cells.calendar(when)
            return min(max(seconds, self.span[0]), self.span[1]), *cycles
        return None if cells.text(cell) else (math.nan,) * 3


class Categories(NamedTuple):
    """How common the category is, and an indicator for each of the commonest."""

    counts: dict[str, int]
    indicated: list[str]

    @property
    def widths(self) -> tuple[int, int]:
        return 1, len(self.indicated)

    def encode(self, cell: Any) -> Any:
        name = cells.text(cell)
        return [math.log(self.counts.get(name, 1)), *[name == other for other in self.indicated]]


class Words(NamedTuple):
    """Free text: its length, and an indicator for each of the commonest words."""

    indicated: list[str]

    @property
    def widths(self) -> tuple[int, int]:
        return 1, len(self.indicated)

    def encode(self, cell: Any) -> Any:
        words = set(_WORD.findall(name := cells.text(cell).lower()))
        return [math.log1p(len(name)), *[word in words for word in self.indicated]]


Kind = Numbers | Dates | Categories | Words


def recognise(name: Any, column: np.ndarray, is_categorical: bool) -> Kind | None:
    """A column's kind, or None for one that is empty or only tells rows apart."""
    if not is_categorical:
        try:
            values = np.asarray(column, float)
        except (TypeError, ValueError):
            pass
        else:
            return None if np.isnan(values).all() or _is_row_number(name, values) else Numbers()
    codes, found = cells.distinct(column)
    texts = [cells.text(cell) for cell in found]
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        counts[text] += count
    if not is_categorical:
        present = {text: cell for text, cell in zip(texts, found, strict=True) if text}
        if not present:
            return None
        if (kind := _as_dates(name, present) or _as_numbers(name, present, counts)) is not None:
            return kind
    rows = np.array(texts, object)[codes[:: 1 + len(codes) // 100_000]]
    if len(counts) > 2 * MOST_INDICATORS and sum(" " in text for text in counts) > len(counts) / 2:
        return _as_words(rows)
    return _as_categories(rows, counts)


def _is_row_number(name: Any, values: np.ndarray) -> bool:
    """In a file sorted by label, such a column would pass for the best of features."""
    if not (isinstance(name, str) and _ID_NAME.search(name.strip())):
        return False
    return len(values) > 20 and len(np.unique(np.floor(values))) == len(values)


def _as_numbers(name: Any, present: dict[str, Any], counts: Counter[str]) -> Numbers | None:
    others = [text for text, cell in present.items() if cells.number(cell) is None]
    numbers = len(present) - len(others)
    if others and all(map(_DRESSED_NUMBER.fullmatch, others)):
        raise ValueError(
            f"Column {name!r} has numbers such as {others[0]!r}, with a separator or a unit that "
            "can be read in several ways. Write them as 1234.5, or make the column categorical."
        )
    if len(others) <= min(3, numbers / 2) and not re.search(r"\d", "".join(others)):
        return Numbers(tuple(others))
    if numbers > MOST_INDICATORS and sum(counts[text] for text in others) < counts.total() / 20:
        raise ValueError(
            f"Column {name!r} has numbers, but also {others[0]!r}. Correct or blank that cell, or "
            "make the column categorical."
        )
    return None


def _as_dates(name: Any, present: dict[str, Any]) -> Dates | None:
    from pandas.tseries.api import guess_datetime_format

    def read_by(pattern: str | None) -> Dates | None:
        seconds = []
        for cell in present.values():
            if (when := cells.moment(cell, pattern)) is None:
                return None
            seconds.append(cells.calendar(when)[0])
        return Dates(pattern, (min(seconds), max(seconds)))

    if kind := read_by(None):
        return kind
    first = next(iter(present))
    with warnings.catch_warnings(action="ignore"):  # It warns when the order can't be as asked.
        orders = (False,) if first[:4].isdecimal() else (False, True)
        guesses = {guess_datetime_format(first, dayfirst=order) or "" for order in orders}
    guesses = {guess for guess in guesses if "%d" in guess and not first.isdecimal()}
    kinds = list(filter(None, map(read_by, guesses)))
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

    common = {text: n for text, n in counts.most_common(MOST_COUNTED) if n >= FEWEST_ROWS}
    if not common and len(rows) > 20:
        return None
    fewest = FEWEST_ROWS if common else 1
    encoder = OneHotEncoder(min_frequency=fewest, max_categories=MOST_INDICATORS + 1)
    (rare,) = encoder.fit(rows[:, None]).infrequent_categories_
    return Categories(
        common, sorted(set(encoder.categories_[0]) - set(() if rare is None else rare))
    )


def _as_words(rows: np.ndarray) -> Words:
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(
        token_pattern=_WORD.pattern,
        binary=True,
        min_df=FEWEST_ROWS,
        max_df=0.95,
        max_features=2 * MOST_INDICATORS,
    )
    try:
        return Words(counter.fit(rows).get_feature_names_out().tolist())
    except ValueError:  # No word is common enough.
        return Words([])
