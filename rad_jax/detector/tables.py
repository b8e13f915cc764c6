"""From a table as it comes to a matrix of standardised float32 features.

scikit-learn's transformers learn the encoding. It is applied here, from plain values, because they
can't be stored without pickle and take milliseconds a call.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array

from rad_jax import checks
from rad_jax.detector import cells, columns

MAX_FEATURES = 10_000
MAX_CELLS = 500_000_000
PIECE_CELLS = 1 << 20
SAMPLE_ROWS = 4096
LINEAR_RANGE = 6
"""Beyond this many standard deviations a feature grows as a logarithm, so no cell dominates."""


def as_table(table: Any) -> Any:
    """A pandas frame if the columns have names, and otherwise a matrix."""
    if type(table) is np.ndarray and table.ndim == 2 and table.size and table.dtype.kind in "biuf":
        return table
    table = checks.dense("X", table)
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


def _cells(table: Any) -> np.ndarray:
    """The cells as numbers, or else as objects."""
    array = table if isinstance(table, np.ndarray) else table.to_numpy()
    if array.dtype.kind in "mM":
        return pd.DataFrame(table).astype(object).to_numpy().reshape(array.shape)
    return array


@dataclass(frozen=True)
class Encoder:
    """A fitted encoding. Features come in this order: plain numbers, other kinds, missing flags.

    Attributes:
        names: The columns' names, if they had any.
        kinds: Each column's kind, or None if it is ignored.
        centre, scale: For each feature but the flags.
        flagged: The features that had missing values.
    """

    names: tuple[Any, ...] | None
    kinds: list[columns.Kind | None]
    centre: np.ndarray
    scale: np.ndarray
    flagged: np.ndarray

    @classmethod
    def fit(cls, table: Any) -> Self:
        """Learn the encoding of what `as_table` gave."""
        is_frame = isinstance(table, pd.DataFrame)
        names = tuple(table.columns) if is_frame else None
        refuse_size(*table.shape)
        kinds: list[columns.Kind | None] = [columns.Numbers()] * table.shape[1]
        if is_frame or table.dtype.kind not in "biuf":
            for place, (name, column) in enumerate(pd.DataFrame(table, copy=False).items()):
                is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
                kinds[place] = columns.recognise(name, _cells(column), is_categorical)
        if not any(kind is not None for kind in kinds):
            raise ValueError(f"The table has no column to learn from: it has {names or 'none'}.")
        raw = cls(names, kinds, np.zeros(0), np.zeros(0), np.zeros(0, int))
        refuse_size(len(table), len(raw.owners))

        pieces = [
            (np.fmin.reduce(piece), np.fmax.reduce(piece), np.isnan(piece).any(0))
            for piece in raw._pieces(table)
        ]
        lows, highs, gaps = map(np.array, zip(*pieces, strict=True))
        low, high = np.nan_to_num(np.fmin.reduce(lows)), np.nan_to_num(np.fmax.reduce(highs))
        rows = np.sort(np.random.default_rng(0).permutation(len(table))[:SAMPLE_ROWS])
        sample = np.concatenate(list(raw._pieces(table.iloc[rows] if is_frame else table[rows])))
        centre, spread = _centre_and_spread(sample, low, high)
        # Standardising would blow up a rare indicator. This gives an even one a spread of 1.
        centre[raw._indicators], spread[raw._indicators] = 0, 0.5
        scale = np.divide(1, spread, np.zeros_like(spread), where=checks.varying_columns(low, high))
        return replace(raw, centre=centre, scale=scale, flagged=np.flatnonzero(gaps.any(0)))

    def transform(self, table: Any) -> np.ndarray:
        """The features of what `as_table` gave. A missing value becomes its column's median."""
        features, start = np.empty((len(table), len(self.owners)), np.float32), 0
        for raw in self._pieces(self._matched(table)):
            rows, start = features[start : start + len(raw)], start + len(raw)
            missing = np.isnan(raw)
            with np.errstate(over="ignore", invalid="ignore"):
                z = (raw - self.centre) * self.scale
            if not (near := abs(z) <= LINEAR_RANGE).all():
                far = np.nan_to_num(z[~near] / LINEAR_RANGE)
                z[~near] = LINEAR_RANGE * np.sign(far) * (1 + np.log(np.maximum(abs(far), 1)))
            rows[:, : z.shape[1]], rows[:, z.shape[1] :] = z, 2 * missing[:, self.flagged]
        return features

    @cached_property
    def owners(self) -> np.ndarray:
        """The column that each feature comes from."""
        owners = np.repeat(
            [place for place, _ in self._used], [sum(k.widths) for _, k in self._used]
        )
        return np.concatenate([owners, owners[self.flagged]])

    @cached_property
    def _used(self) -> list[tuple[int, Any]]:
        used = [(place, kind) for place, kind in enumerate(self.kinds) if kind is not None]
        return sorted(used, key=lambda pair: not isinstance(pair[1], columns.Numbers))

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.array([p for p, kind in self._used if isinstance(kind, columns.Numbers)], int)

    @property
    def _indicators(self) -> np.ndarray:
        return np.concatenate([np.repeat([False, True], kind.widths) for _, kind in self._used])

    def _matched(self, table: Any) -> Any:
        """The table with the training columns, in their order."""
        if self.names and isinstance(table, pd.DataFrame):
            found = tuple(table.columns.tolist())
            if found == self.names:
                return table
            # An ignored column needn't be there, so any other stands in for it.
            pairs = zip(self.names, self.kinds, strict=True)
            wanted = tuple(self.names[self._used[0][0]] if k is None else n for n, k in pairs)
            return table.iloc[:, checks.positions("The table", found, wanted)]
        if table.shape[1] != len(self.kinds):
            raise ValueError(
                f"X has {table.shape[1]} features, but Detector is expecting {len(self.kinds)} "
                "features as input."
            )
        return table

    def _pieces(self, table: Any) -> Iterator[np.ndarray]:
        """Unscaled features in float64, some rows at a time."""
        size, count = max(1, PIECE_CELLS // len(self.owners)), len(self._numbers)
        for start in range(0, len(table), size):
            rows = (
                table if len(table) <= size else getattr(table, "iloc", table)[start : start + size]
            )
            given = _cells(rows)
            raw = np.empty((len(given), len(self.owners) - len(self.flagged)))
            try:
                raw[:, :count] = given if count == given.shape[1] else given[:, self._numbers]
                first = count
            except (TypeError, ValueError):
                first = 0
            for place, kind in self._used[first:]:
                codes, values = cells.distinct(given[:, place])
                encoded = [kind.encode(value) for value in values]
                if None in encoded:
                    row = start + int((codes == encoded.index(None)).argmax())
                    expected = type(kind).__name__.lower()
                    raise self._fault(row, place, values[encoded.index(None)], f"held {expected}")
                block = np.array(encoded, float).reshape(len(values), -1)[codes]
                raw[:, first : first + block.shape[1]] = block
                first += block.shape[1]
            if np.isinf(raw).any():
                row, feature = np.argwhere(np.isinf(raw))[0]
                raise self._fault(start + row, self.owners[feature], math.inf, "must be finite")
            yield raw

    def _fault(self, row: int, place: int, cell: Any, rule: str) -> "CellError":
        name = repr(self.names[place]) if self.names else str(place)
        shown = "infinity" if cell == math.inf else repr(cell)
        return CellError(row, f"has {shown} in column {name}, which {rule}. Correct or blank it.")


class CellError(ValueError):
    """A cell can't be read. Its arguments are the row, counted from 0, and the fault."""

    def __str__(self) -> str:
        return f"Row {self.args[0]} {self.args[1]}"


def _centre_and_spread(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[Any, Any]:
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
