"""From a table as it comes to a matrix of standardised float32 features.

scikit-learn's transformers learn the encoding. It is applied here, from plain values, because they
can't be stored without pickle and take milliseconds a call.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array

from rad_jax.core import checks
from rad_jax.core.arrays import ArrayInput, Columns
from rad_jax.detector.encoding import bookkeeping, cells, columns
from rad_jax.detector.encoding.hints import Hints, naming_the_column

MAX_FEATURES = 10_000
MAX_CELLS = 500_000_000
"""The limits on a table once it is encoded. That many values are 2 GB."""
PIECE_CELLS = 1 << 20
"""How many cells are encoded at once, as the work on them is in float64."""
SAMPLE_ROWS = 4096
"""Each feature's centre and spread are measured on this many rows."""
LINEAR_RANGE = 6
"""Beyond this many standard deviations a feature grows as a logarithm, so no cell dominates."""
CHANGED_CONSTANT = 4
"""The standard deviations that it counts for when a column that was constant has another value."""


Table = pd.DataFrame | np.ndarray


def as_table(given: ArrayInput) -> Table:
    """A pandas frame if the columns have names, and otherwise a matrix."""
    if type(given) is np.ndarray and given.ndim == 2 and given.size and given.dtype.kind in "biuf":
        return given
    table = checks.dense("X", given)
    if isinstance(table, Mapping):
        table = (
            [table] if all(np.ndim(cell) == 0 for cell in table.values()) else pd.DataFrame(table)
        )
    if isinstance(table, list) and table and isinstance(table[0], Mapping):
        table = pd.DataFrame(table)
    table = table.to_pandas() if hasattr(table, "to_pandas") else table
    if isinstance(table, pd.DataFrame):
        if not table.columns.is_unique:
            twice = table.columns[table.columns.duplicated()][0]
            raise ValueError(f"Two columns are named {twice!r}. Rename one.")
        return table
    table = table.tolist() if np.ma.isMA(table) else table  # Masked cells become None.
    array = np.asarray(table)
    array = np.asarray(table, object) if array.dtype.kind in "US" else array
    return check_array(array, dtype=None, ensure_all_finite=False, ensure_min_samples=0)


class Encoded(NamedTuple):
    """A table's features, and for each column that is used, two shares of its rows."""

    features: np.ndarray
    empty: np.ndarray
    bare: np.ndarray
    """Those that `columns.are_bare` finds."""


@dataclass(frozen=True)
class Encoder:
    """A fitted encoding. Features come in this order: plain numbers, other kinds, missing flags.

    Attributes:
        names: The columns' names, if they had any.
        kinds: Each column's kind, or None if it is ignored.
        centre, scale: For each feature but the flags.
        flagged: The features that had missing values.
        constant: The features that never varied, but may show that they now do.
    """

    names: Columns
    kinds: list[columns.Kind | None]
    centre: np.ndarray
    scale: np.ndarray
    flagged: np.ndarray
    constant: np.ndarray

    @classmethod
    def fit(cls, table: Table, hints: Hints = Hints()) -> Self:  # noqa: B008
        """Learn the encoding of what `as_table` gave."""
        names = checks.column_names(table)
        refuse_size(*table.shape)
        kinds = hints.kinds(table)
        raw = cls(names, kinds, np.zeros(0), np.zeros(0), np.zeros(0, int), np.zeros(0, int))
        refuse_size(len(table), len(raw.owners))

        is_sampled = np.zeros(len(table), bool)
        is_sampled[np.random.default_rng(0).permutation(len(table))[:SAMPLE_ROWS]] = True
        pieces, sampled = [], []
        for piece, _ in raw._pieces(table, hints.decimal):
            pieces.append((np.fmin.reduce(piece), np.fmax.reduce(piece), np.isnan(piece).any(0)))
            sampled.append(piece[is_sampled[: len(piece)]])
            is_sampled = is_sampled[len(piece) :]
        lows, highs, gaps = map(np.array, zip(*pieces, strict=True))
        low, high = np.nan_to_num(np.fmin.reduce(lows)), np.nan_to_num(np.fmax.reduce(highs))
        sample = np.concatenate(sampled)
        centre, spread = _centre_and_spread(sample, low, high)
        # Standardising would blow up a rare indicator. This gives an even one a spread of 1.
        centre[raw._indicators], spread[raw._indicators] = 0, 0.5
        varies = checks.varying_columns(low, high)
        # A change of a ten-thousandth counts in full, but not one that float32 could have made.
        is_constant = ~varies & raw.may_be_novel
        centre[is_constant], spread[is_constant] = (
            low[is_constant],
            np.maximum(abs(low[is_constant]), 1e-3) * 2e-5,
        )
        scale = np.divide(1, spread, np.zeros_like(spread), where=varies | is_constant)
        flagged, constant = np.flatnonzero(gaps.any(0)), np.flatnonzero(is_constant)
        return replace(raw, centre=centre, scale=scale, flagged=flagged, constant=constant)

    def transform(self, table: Table, decimal: str | None = None) -> Encoded:
        """Encode what `as_table` gave. A missing value becomes its column's median."""
        features, start = np.empty((len(table), len(self.owners)), np.float32), 0
        empty, bare = np.zeros((2, len(self.used)))
        for raw, blanks in self._pieces(self._matched(table), decimal):
            rows, start = features[start : start + len(raw)], start + len(raw)
            missing = np.isnan(raw)
            if len(table) > 1:
                empty += np.maximum(blanks, missing.sum(0)[self.first_features]) / len(table)
                for at in range(len(self._numbers), len(self.used)):
                    block = raw[:, self.first_features[at] :][:, : sum(self.used[at][1].widths)]
                    bare[at] += columns.are_bare(self.used[at][1], block).sum() / len(table)
            with np.errstate(over="ignore", invalid="ignore"):
                z = (raw - self.centre) * self.scale
            if len(self.constant):
                z[:, self.constant] = _as_a_change(z[:, self.constant])
            if not (near := abs(z) <= LINEAR_RANGE).all():
                far = np.nan_to_num(z[~near] / LINEAR_RANGE)
                z[~near] = LINEAR_RANGE * np.sign(far) * (1 + np.log(np.maximum(abs(far), 1)))
            rows[:, : z.shape[1]], rows[:, z.shape[1] :] = z, 2 * missing[:, self.flagged]
        return Encoded(features, empty, bare)

    def notes(self, ignored_by_user: tuple[Hashable, ...]) -> list[str]:
        """What the summary should say of columns that weren't taken as they stand."""
        names = self.names or range(len(self.kinds))
        dropped, clocks = [], []
        for name, kind in zip(names, self.kinds, strict=True):
            if kind is None and name not in ignored_by_user:
                dropped.append(repr(name))
            elif isinstance(kind, columns.Dates) and kind.span[0] == kind.span[1]:
                clocks.append(repr(name))
        found = {
            "Only the weekday and the hour are used, as new rows will be later": clocks,
            "Ignored as empty, or as only numbering or dating rows (numbers= keeps one)": dropped,
        }
        return [f"{reason}: {', '.join(some)}." for reason, some in found.items() if some]

    def name_of(self, place: int) -> str:
        """A column's name as messages show it."""
        return repr(self.names[place]) if self.names else str(place)

    @cached_property
    def used(self) -> list[tuple[int, columns.Kind]]:
        """The place and the kind of each column that is used, in the order of the features."""
        used = [(place, kind) for place, kind in enumerate(self.kinds) if kind is not None]
        return sorted(used, key=lambda pair: not isinstance(pair[1], columns.Numbers))

    @cached_property
    def owners(self) -> np.ndarray:
        """The column that each feature comes from."""
        owners = np.repeat([place for place, _ in self.used], [sum(k.widths) for _, k in self.used])
        return np.concatenate([owners, owners[self.flagged]])

    @cached_property
    def first_features(self) -> np.ndarray:
        """For each column that is used, its first feature."""
        return np.cumsum([0, *(sum(kind.widths) for _, kind in self.used[:-1])])

    @property
    def may_be_novel(self) -> np.ndarray:
        """Which features have a range that new rows should keep to: numbers, and a category that
        never varied. A new one among several is no surprise, and nor is a new month."""
        mask = np.zeros(len(self.owners), bool)
        for first, (place, kind) in zip(self.first_features, self.used, strict=True):
            is_constant = isinstance(kind, columns.Categories) and len(kind.counts) == 1
            moves_on = self.names and bookkeeping.names_the_calendar(self.names[place])
            mask[first] = (is_constant or isinstance(kind, columns.Numbers)) and not moves_on
        return mask

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.array([p for p, kind in self.used if isinstance(kind, columns.Numbers)], int)

    @property
    def _indicators(self) -> np.ndarray:
        return np.concatenate([np.repeat([False, True], kind.widths) for _, kind in self.used])

    def _matched(self, table: Table) -> Table:
        """The table with the training columns, in their order."""
        if self.names and isinstance(table, pd.DataFrame):
            found = tuple(table.columns.tolist())
            if found == self.names:
                return table
            # An ignored column needn't be there, so any other stands in for it.
            pairs = zip(self.names, self.kinds, strict=True)
            wanted = tuple(self.names[self.used[0][0]] if k is None else n for n, k in pairs)
            return table.iloc[:, checks.positions("The table", found, wanted)]
        if table.shape[1] != len(self.kinds):
            raise ValueError(
                f"X has {table.shape[1]} features, but Detector is expecting {len(self.kinds)} "
                "features as input."
            )
        return table

    def _pieces(self, table: Table, decimal: str | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Unscaled features in float64, some rows at a time, and each used column's blank texts."""
        size, count = max(1, PIECE_CELLS // len(self.owners)), len(self._numbers)
        for start in range(0, len(table), size):
            rows = (
                table if len(table) <= size else getattr(table, "iloc", table)[start : start + size]
            )
            given, blanks = cells.of(rows), np.zeros(len(self.used))
            raw = np.empty((len(given), len(self.owners) - len(self.flagged)))
            numbers = cells.as_floats(
                given if count == given.shape[1] else given[:, self._numbers], decimal
            )
            if numbers is not None:
                raw[:, :count] = numbers
            for at in range(0 if numbers is None else count, len(self.used)):
                (place, kind), first = self.used[at], self.first_features[at]
                block, blanks[at] = self._of_column(given[:, place], place, kind, decimal, start)
                raw[:, first : first + sum(kind.widths)] = block
            if np.isinf(raw).any():
                row, feature = np.argwhere(np.isinf(raw))[0]
                raise self._fault(start + row, self.owners[feature], math.inf, "must be finite")
            yield raw, blanks

    def _of_column(
        self, column: np.ndarray, place: int, kind: columns.Kind, decimal: str | None, start: int
    ) -> tuple[np.ndarray, int]:
        """The features of one column's cells from row `start` on, and how many are blank text."""
        if (
            isinstance(kind, columns.Numbers)
            and (plain := cells.as_floats(column, decimal)) is not None
        ):
            return plain[:, None], 0
        codes, values = cells.distinct(column)
        with naming_the_column(self.name_of(place)):
            encoded = kind.encode(values, decimal)
            if None in encoded and isinstance(kind, columns.Dates):
                name = self.names[place] if self.names else place
                encoded = columns.restyled(kind, name, values, decimal).encode(values, decimal)
        if None in encoded:
            row = start + int((codes == encoded.index(None)).argmax())
            expected = type(kind).__name__.lower()
            raise self._fault(row, place, values[encoded.index(None)], f"held {expected}")
        is_text = isinstance(kind, columns.Categories | columns.Words)
        blanks = (
            np.array([not cells.text(value) for value in values])[codes].sum() if is_text else 0
        )
        return np.array(encoded, float).reshape(len(values), -1)[codes], blanks

    def _fault(self, row: int, place: int, cell: object, rule: str) -> "CellError":
        shown, name = "infinity" if cell == math.inf else repr(cell), self.name_of(place)
        return CellError(row, f"has {shown} in column {name}, which {rule}. Correct or blank it.")


def _as_a_change(z: np.ndarray) -> np.ndarray:
    """A constant feature's deviations: none for mere rounding, and the same for any real change."""
    return np.where(abs(z) > 0.05, z, 0).clip(-CHANGED_CONSTANT, CHANGED_CONSTANT)


def stretched(features: np.ndarray) -> np.ndarray:
    """Features in plain standard deviations, with the logarithm past `LINEAR_RANGE` undone."""
    size = np.minimum(abs(features) / LINEAR_RANGE, 200)
    return np.where(size > 1, np.sign(features) * LINEAR_RANGE * np.exp(size - 1), features)


class CellError(ValueError):
    """A cell can't be read. Its arguments are the row, counted from 0, and the fault."""

    def __str__(self) -> str:
        return f"Row {self.args[0]} {self.args[1]}"


def _centre_and_spread(
    sample: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Medians, and standard deviations that a few wild values can't inflate."""
    ranked = np.sort(sample.T)
    present = np.maximum((~np.isnan(ranked)).sum(1), 1)
    places = np.round(np.outer(present - 1, [0.005, 0.5, 0.995])).astype(int)
    floor, centre, ceiling = np.nan_to_num(np.take_along_axis(ranked, places, 1)).T
    unit = np.where(ceiling > floor, ceiling / 2 - floor / 2, 1)
    trimmed = np.nan_to_num((np.clip(sample, floor, ceiling) - centre) / unit)
    spread = unit * np.sqrt(StandardScaler().fit(trimmed).var_ * len(sample) / present)
    return centre.copy(), np.where(ceiling > floor, spread, high / 8 - low / 8)


def refuse_size(rows: int, features: int) -> None:
    """Raise an error for a table past the limits."""
    if features > MAX_FEATURES or rows * features > MAX_CELLS:
        raise ValueError(
            f"The table makes {rows:,} rows of {features:,} features, but the limits are "
            f"{MAX_FEATURES:,} features and {MAX_CELLS:,} values. Drop columns, or sample the pool."
        )
