"""Find wild rows, such as one with -999999 for "missing", which alone would decide a fit.

A value is wild if an empty gap sets it far apart from the rest of its column. A heavy tail has no
such gap, and is left alone. The one implementation runs on NumPy for values in host memory, where
it needs no compiling, and on JAX for all others.
"""

from collections.abc import Iterator
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from rad_jax.core import checks, pixels
from rad_jax.core.arrays import Values
from rad_jax.core.lazy_rows import LazyRows
from rad_jax.core.settings import one_of, optional

GAP = 10
"""A wild value is over this many times as far from the median as the rest of its column reaches."""
WIDENINGS = 2
"""How often that reach grows to take in the values within `GAP` of it."""
SAMPLE_ROWS = 80
"""The bulk of a column is the middle four fifths of a sample of this many rows."""
RARE_VALUE_REACH = 100
"""A column whose bulk is one value reaches this many times as far as its nearest other value."""
LARGEST_SHARE = 0.15
"""If more of the rows than this look wild, that is what the data is like, and none is."""

parse_wild_rows = optional(one_of("ignore", "keep"))


def find(
    x: Values | LazyRows, suspect: Values, trusted: Values, weights: Values | None = None
) -> Values:
    """A mask of the wild rows.

    Args:
        x: Rows of any shape. All of a picture's pixels count as one column.
        suspect: The mask of rows that may be wild. The columns' bulk is measured on them.
        trusted: The mask of rows that never are. A value no farther out than theirs is tame.
        weights: How many times each row counts in the bulk.

    >>> x = np.r_[np.arange(20.0), 100, -999_999][:, None]
    >>> find(x, np.ones(22, bool), np.zeros(22, bool)).nonzero()
    (array([21]),)
    """
    if isinstance(x, LazyRows):
        return _find(np, x, *jax.device_get((suspect, trusted, weights)))
    if checks.is_on_host((x, suspect, trusted, weights)):
        counted = None if weights is None else np.asarray(weights)
        return _find(np, np.asarray(x), np.asarray(suspect), np.asarray(trusted), counted)
    return _find_on_device(x, suspect, trusted, weights)


@jax.jit
def _find_on_device(x: Values, suspect: Values, trusted: Values, weights: Values | None) -> Values:
    return _find(jnp, x, suspect, trusted, weights)


def _find(
    xp: ModuleType, x: Values | LazyRows, suspect: Values, trusted: Values, weights: Values | None
) -> Values:
    is_image, live = pixels.is_image(x.shape[1:]), suspect | trusted
    if is_image:
        x = xp.concatenate([_largest_pixels(xp, rows) for _, rows in _pieces(x)])
    counted = suspect if weights is None else suspect * weights
    totals = counted.cumsum(dtype=np.int32 if weights is None else xp.result_type(float))
    ranks = (xp.arange(0.5, SAMPLE_ROWS) * (totals[-1] / SAMPLE_ROWS)).astype(totals.dtype)
    sampled = xp.minimum(totals.searchsorted(ranks, "right"), len(x) - 1)
    sample = xp.sort(_as_table(x[sampled]).T).T
    median, tenth = sample[SAMPLE_ROWS // 2], SAMPLE_ROWS // 10
    reach = sample[-1 - tenth] - sample[tenth]
    if is_image:  # Most pictures have one brightest value, such as 255.
        reach = xp.maximum(reach, median)

    def distances(columns: Values | slice) -> Iterator[tuple[slice, Values]]:
        """Each piece's place, and its live rows' distances from the median: (columns, rows)."""
        for place, rows in _pieces(x):
            found = abs(_as_table(rows)[:, columns] - median[columns]).T
            yield place, xp.where(live[place], found, 0)

    # NumPy looks only at the columns that need it. A traced program can't know which those are.
    nearest = xp.where(sample == median, xp.inf, abs(sample - median)).min(0)
    is_flat = xp.isinf(nearest)
    if xp is not np:
        found = _nearest_other_value(xp, distances(slice(None)), median)
        nearest = xp.where(is_flat, found, nearest)
    elif is_flat.any():
        nearest[is_flat] = _nearest_other_value(np, distances(is_flat), median[is_flat])
    reach = xp.where(reach > 0, reach, RARE_VALUE_REACH * nearest)

    far: Values | slice = slice(None)
    if xp is np:
        low, high = _extremes(np.asarray(_as_table(rows)) for _, rows in _pieces(x))
        if not (far := np.maximum(high - median, median - low) > GAP * reach).any():
            return np.zeros(len(x), bool)

    held = None if isinstance(x, LazyRows) else list(distances(far))
    reach = reach[far][:, None]
    for _ in range(WIDENINGS):
        tame = GAP * reach
        for place, distance in held or distances(far):
            is_tame = trusted[place] | (distance <= tame)
            reach = xp.maximum(reach, (distance * is_tame).max(1, keepdims=True))
    is_wild = xp.concatenate([(d > GAP * reach).any(0) for _, d in held or distances(far)])
    one_row = xp.minimum(totals[-1] / xp.maximum(suspect.sum(), 1), 1)
    return is_wild & ((is_wild * counted).sum() <= xp.maximum(LARGEST_SHARE * totals[-1], one_row))


def _pieces(x: Values | LazyRows) -> Iterator[tuple[slice, Values]]:
    return x.pieces() if isinstance(x, LazyRows) else iter([(slice(None), x)])


def _as_table(rows: Values) -> Values:
    table = rows.reshape(len(rows), -1)
    is_float = table.dtype.kind == "f" and table.dtype.itemsize >= 4
    return table if is_float else table.astype(np.float32)


def _largest_pixels(xp: ModuleType, pictures: Values) -> Values:
    flat = pictures.reshape(len(pictures), -1)
    low, high = (_as_table(values) for values in (flat.min(1), flat.max(1)))
    return xp.maximum(-low, high)


def _nearest_other_value(
    xp: ModuleType, distances: Iterator[tuple[slice, Values]], median: Values
) -> Values:
    """Its distance from the median, in columns whose sample has only the one value.

    If there is just one other value, it can't vouch for itself, and is measured as a flag's 1 is.
    """
    nearest, farthest = xp.inf, 0
    for _, distance in distances:
        nearest = xp.minimum(nearest, xp.where(distance > 0, distance, xp.inf).min(1))
        farthest = xp.maximum(farthest, distance.max(1))
    return xp.where(nearest == farthest, xp.minimum(nearest, xp.maximum(abs(median), 1)), nearest)


def _extremes(pieces: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's least and greatest value. NumPy finds them far sooner in long rows."""
    found: list[np.ndarray] = []
    for table in pieces:
        width, whole = table.shape[1], len(table) // 32 * 32
        folded = table[:whole].reshape(-1, 32 * width)
        ends = [f(0).reshape(32, width) for f in (folded.min, folded.max) if whole]
        rest = np.vstack([*found, *ends, table[whole:]])
        found = [rest.min(0), rest.max(0)]
    return found[0], found[1]
