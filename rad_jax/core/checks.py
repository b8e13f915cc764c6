"""Turn users' arrays into ours, or say what is wrong with them.

Shapes are always checked. Values are checked when they are known, which is outside `jax.jit`.
"""

import math
from collections.abc import Hashable, Sized
from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import lazy_rows
from rad_jax.core.arrays import ArrayInput, Columns, Flag, Values
from rad_jax.core.lazy_rows import LazyRows

MAX_SPARSE_CELLS = 500_000_000
"""The largest sparse matrix that is made dense: 2 GB in float32."""


def is_traced(tree: object) -> bool:
    """Whether any value in `tree` is unknown until a compiled program runs."""
    if isinstance(tree, float | int):
        return False
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_on_host(tree: object) -> bool:
    """Whether NumPy can read every array in `tree` with no copy from an accelerator."""
    return not is_traced(tree) and all(
        device.platform == "cpu"
        for leaf in jax.tree.leaves(tree)
        if isinstance(leaf, jax.Array)
        for device in leaf.devices()
    )


def float_type() -> np.dtype:
    """float32, or float64 where the user has turned it on."""
    return np.dtype(jnp.result_type(float))


def as_key(key: object) -> Array:
    """A JAX random key."""
    if not isinstance(key, jax.Array):
        raise TypeError(f"key must be a JAX key, such as jax.random.key(0), but is {key!r}.")
    return key


def as_vector(name: str, given: ArrayInput) -> Values:
    """One value a row. A column of shape (n, 1), as a network's head gives, becomes (n,)."""
    values: Values
    if isinstance(given, jax.Array):
        values = given
    else:
        values = jnp.asarray(given) if is_traced(given) else np.asarray(given)
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(
            f"{name} must have shape (n,) or (n, 1), but has shape {values.shape}. "
            "Use jax.vmap for a batch."
        )
    return values


def as_mask(name: str, values: ArrayInput, length: int | None = None) -> Values:
    """A vector of booleans, from booleans or from 0 and 1.

    Traced numbers can't be refused, so a caller that may get them must also ask `is_binary`.
    """
    mask = as_vector(name, values)
    if length is not None and len(mask) != length:
        raise ValueError(f"{name} has {len(mask)} entries, but there are {length} rows.")
    if mask.dtype == bool:
        return mask
    if not is_traced(mask):
        found = set(np.asarray(mask).tolist())
        if not found <= {0, 1}:
            shown = ", ".join(sorted(map(repr, found))[:6])
            raise ValueError(
                f"{name} must hold True and False (or 1 and 0), but holds {shown}. "
                "Pass a comparison, such as `labels == ...`."
            )
    return mask.astype(bool)


def is_binary(*masks: ArrayInput | None) -> Flag:
    """Whether masks that passed `as_mask` hold only 0 and 1: plain True if that is known now."""
    result: Flag = True
    for mask in map(jnp.asarray, filter(is_traced, masks)):
        if mask.dtype != bool:
            result &= ((mask == 0) | (mask == 1)).all()
    return result


def column_names(table: object) -> Columns:
    """The column names of a pandas or polars frame; None for anything else."""
    return tuple(table.columns) if hasattr(table, "columns") else None


def positions(name: str, names: tuple[Hashable, ...], wanted: tuple[Hashable, ...]) -> list[int]:
    """Where each wanted column is among `names`."""
    place = {column: index for index, column in enumerate(names)}
    if missing := [column for column in dict.fromkeys(wanted) if column not in place]:
        raise ValueError(f"{name} lacks the columns {missing}. Add them, or fit without them.")
    return [place[column] for column in wanted]


def count_of(table: ArrayInput) -> int:
    """The number of rows in any table. A sparse matrix has a shape, but no length."""
    shape = getattr(table, "shape", None)
    return len(cast(Sized, table)) if shape is None else shape[0] if shape else 1


def as_rows(name: str, table: ArrayInput, columns: Columns = None) -> Values:
    """An array of finite numbers with one row an example, in its own precision.

    If `table` is a frame and `columns` is given, its columns are picked by those names.
    """
    names = column_names(table)
    if names is not None and columns is not None and names != columns:
        positions(name, names, columns)
        table, names = cast(Any, table)[list(columns)], columns
    rows = table if isinstance(table, jax.Array) else _to_numpy(name, table, names)
    if rows.ndim < 2 or 0 in rows.shape[1:]:
        raise ValueError(
            f"{name} must have shape (rows, features), but has shape {rows.shape}. "
            "Use x[:, None] for one feature, or x[None] for one row."
        )
    refuse_missing(name, rows, names)
    return rows


def refuse_missing(name: str, rows: Values, names: Columns = None, first_row: int = 0) -> None:
    """Refuse NaN and infinity, if the values are known. The message counts from `first_row`."""
    if is_traced(rows) or rows.dtype.kind in "biu":
        return
    if not (finite := np.isfinite(np.asarray(rows))).all():
        row, column = np.argwhere(~finite.reshape(len(rows), -1))[0]
        raise ValueError(
            f"{name} has a missing or infinite value in row {first_row + row}, "
            f"column {_label(column, names)}. Impute it, or drop the row."
        )


def dense(name: str, table: Any) -> Any:  # noqa: ANN401
    """A sparse matrix as an array, and anything else as it is."""
    if not hasattr(table, "toarray"):
        return table
    if math.prod(table.shape) > MAX_SPARSE_CELLS:
        raise ValueError(
            f"{name} is a sparse matrix of shape {table.shape}, and the limit for making one "
            f"dense is {MAX_SPARSE_CELLS:,} cells. Reduce it first, say with TruncatedSVD."
        )
    return table.toarray()


def _to_numpy(name: str, given: ArrayInput, names: Columns) -> np.ndarray:
    if lazy_rows.should_stay_lazy(given) and not isinstance(given, np.ndarray):
        return LazyRows.of(given).read()
    table = dense(name, given)
    if names is not None and len(set(names)) < len(names):
        raise ValueError(f"{name} has columns that share a name. Rename them.")
    try:
        rows = np.asarray(np.ma.filled(table.astype(float), np.nan) if np.ma.isMA(table) else table)
        if rows.dtype.kind in "biuf":
            return rows
        if rows.dtype.kind in "OV":  # Mixed columns, or bfloat16.
            return rows.astype(np.float64)
        cause = f"its type is {rows.dtype}"
    except (TypeError, ValueError) as error:
        cause = str(error).rstrip(".")
    for column in names or ():
        _to_numpy(f"Column {column!r} of {name}", table[column], None)
    raise ValueError(
        f"{name} must hold only numbers, in rows of one length: {cause}. "
        "Encode text and dates, and impute missing cells."
    )


def varying_columns(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Which columns, given their extremes, vary by more than float64's rounding."""
    return high - low > 1e-15 * np.maximum(abs(low), abs(high))


def to_float(name: str, rows: Values, columns: Columns = None) -> Values:
    """Cast training rows to JAX's float type, unless that would blur a column."""
    if is_traced(rows) or float_type() == np.float64 or len(rows) == 0:
        return rows.astype(float_type())
    rows = np.asarray(rows)
    flat = rows.reshape(len(rows), -1)
    _refuse_blurred(name, rows, flat.min(0), flat.max(0), columns)
    return rows.astype(float_type(), copy=False)


def checked_lazily(name: str, rows: LazyRows, columns: Columns) -> LazyRows:
    """The checks of `as_rows` and `to_float`, in one pass that holds a few rows at a time."""
    is_exact = rows.dtype.kind in "biu" and rows.dtype.itemsize <= 2
    if not (rows.is_checked or is_exact):
        low, high = np.full((2, math.prod(rows.shape[1:])), [[np.inf], [-np.inf]])
        for place, piece in rows.pieces():
            flat = piece.reshape(len(piece), -1)
            low, high = np.minimum(low, flat.min(0)), np.maximum(high, flat.max(0))
            if not np.isfinite([low, high]).all():
                refuse_missing(name, piece, columns, place.start)
        if float_type() == np.float32:
            _refuse_blurred(name, rows, low, high, columns)
    return replace(rows, is_checked=True)


def _refuse_blurred(
    name: str, rows: np.ndarray | LazyRows, low: np.ndarray, high: np.ndarray, columns: Columns
) -> None:
    """Refuse a column with these extremes, if float32 can't tell its values apart."""
    low, high = low.astype(np.float64), high.astype(np.float64)
    size, spread = np.maximum(abs(low), abs(high)), high - low
    # Squares must stay in float32's range. Only tables are rescaled column by column.
    bad = (size > 1e19) | ((spread < 1e-17) & (spread > 0) & (rows.ndim == 2))
    coarse = np.flatnonzero(varying_columns(low, high) & (size > 1e3 * spread) & ~bad)
    if len(coarse):
        stride = 1 + len(rows) * len(low) // lazy_rows.LARGE_VALUES
        sample = rows[::stride] if isinstance(rows, LazyRows) else rows
        exact = sample.reshape(len(sample), -1)[:, coarse].astype(np.float64)
        bad[coarse] = abs(exact.astype(np.float32) - exact).max(0) > 1e-3 * exact.std(0)
    if bad.any():
        column = int(bad.argmax())
        raise ValueError(
            f"Column {_label(column, columns)} of {name} runs from {float(low[column])!r} to "
            f"{float(high[column])!r}, which float32 can't resolve. Subtract its mean and divide "
            "by its standard deviation first, as rad.protocols.tabular does."
        )


def _label(column: int, names: Columns) -> str:
    return str(column) if names is None else repr(names[column])
