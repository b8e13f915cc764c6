"""Choose each column's kind, from its cells and from what the user knows."""

import contextlib
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from rad_jax.core.settings import refuse_unknown
from rad_jax.detector.encoding import cells, columns
from rad_jax.io import numerals


class Hints(NamedTuple):
    """What the user knows of the columns, each by its name or, in an array, its position."""

    ignore: tuple[Hashable, ...] = ()
    categories: tuple[Hashable, ...] = ()
    numbers: tuple[Hashable, ...] = ()
    decimal: str | None = None

    @classmethod
    def parse(
        cls, ignore: object, categories: object, numbers: object, decimal: str | None
    ) -> Self:
        """From the Detector's settings, in which one column needs no list around it."""

        def listed(given: object) -> tuple[Hashable, ...]:
            if isinstance(given, Iterable) and not isinstance(given, str):
                return tuple(given)
            return () if given is None else (given,)

        if both := [name for name in listed(numbers) if name in listed(categories)]:
            raise ValueError(
                f"Column {both[0]!r} is in categories= and numbers= alike. Choose one."
            )
        return cls(listed(ignore), listed(categories), listed(numbers), parse_decimal(decimal))

    def kinds(self, table: pd.DataFrame | np.ndarray) -> list[columns.Kind | None]:
        """Each column's kind, or None. If all seem to count rows, they are learned from even so."""
        frame = pd.DataFrame(table, copy=False)
        refuse_unknown("column", [*self.ignore, *self.categories, *self.numbers], frame.columns)
        kinds = [self._kind(name, column) for name, column in frame.items()]
        if all(kind is None for kind in kinds):
            is_usable = frame.notna().any() & ~frame.columns.isin(self.ignore)
            are_numbers = [
                cells.as_floats(cells.of(frame[name]), None) is not None for name in frame
            ]
            kinds = [
                columns.Numbers() if usable else None
                for usable in is_usable & np.array(are_numbers)
            ]
        if all(kind is None for kind in kinds):
            names = tuple(frame.columns) or "none"
            raise ValueError(f"The table has no column to learn from: it has {names}.")
        return kinds

    def _kind(self, name: Hashable, column: pd.Series) -> columns.Kind | None:
        if name in self.ignore:
            return None
        if name in self.numbers:
            return columns.Numbers()
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype) or name in self.categories
        with naming_the_column(repr(name)):
            return columns.recognise(name, cells.of(column), is_categorical, self.decimal)


def parse_decimal(decimal: str | None) -> str | None:
    """The setting, if it is one that `numerals.parse` takes."""
    if decimal not in (None, ".", ",", numerals.USUALLY_COMMA):
        raise ValueError(f"decimal must be '.', ',' or None, but is {decimal!r}.")
    return decimal


@contextlib.contextmanager
def naming_the_column(name: str) -> Iterator[None]:
    """Have the error of a doubtful number say where it is."""
    try:
        yield
    except numerals.AmbiguousNumberError as error:
        raise ValueError(f"Column {name} has {error}") from error
