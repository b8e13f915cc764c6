"""Find wild rows, such as one with -999999 for "missing", which alone would decide a fit.

A value is wild if an empty gap sets it far apart from the rest of its column. A heavy tail has no
such gap, and is left alone. The one implementation runs on NumPy for values in host memory, where
it needs no compiling, and on JAX for all others.
"""

from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from rad_jax.core import checks, pixels
from rad_jax.core.settings import one_of, optional

Values = np.ndarray | jax.Array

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


def find(x: Values, suspect: Values, trusted: Values) -> Values:
    """A mask of the wild rows.

    Args:
        x: Rows of any shape. All of a picture's pixels count as one column.
        suspect: The mask of rows that may be wild. The columns' bulk is measured on them.
        trusted: The mask of rows that never are. A value no farther out than theirs is tame.

    >>> x = np.r_[np.arange(20.0), 100, -999_999][:, None]
    >>> find(x, np.ones(22, bool), np.zeros(22, bool)).nonzero()
    (array([21]),)
    """
    if checks.is_on_host((x, suspect, trusted)):
        return _find(np, np.asarray(x), np.asarray(suspect), np.asarray(trusted))
    return _find_on_device(x, suspect, trusted)


@jax.jit
def _find_on_device(x: Values, suspect: Values, trusted: Values) -> Values:
    return _find(jnp, x, suspect, trusted)


def _find(xp: ModuleType, x: Values, suspect: Values, trusted: Values) -> Values:
    columns = x.reshape(len(x), -1)
    if pixels.is_image(x.shape[1:]):
        columns = xp.abs(columns).max(1, keepdims=True)
    counts = suspect.cumsum()
    ranks = (xp.arange(0.5, SAMPLE_ROWS) * (counts[-1] / SAMPLE_ROWS)).astype(counts.dtype)
    sample = xp.sort(columns[xp.minimum(counts.searchsorted(ranks, "right"), len(x) - 1)].T).T
    median, tenth = sample[SAMPLE_ROWS // 2], SAMPLE_ROWS // 10
    reach = sample[-1 - tenth] - sample[tenth]
    if pixels.is_image(x.shape[1:]):  # Most pictures have one brightest value, such as 255.
        reach = xp.maximum(reach, median)
    nearest = xp.where(sample == median, xp.inf, abs(sample - median)).min(0)
    if xp is not np or np.isinf(nearest).any():
        some = np.isinf(nearest) if xp is np else slice(None)
        found = _nearest_other_value(xp, columns[:, some], median[some], suspect | trusted)
        if xp is np:
            nearest[some] = found
        else:
            nearest = xp.where(xp.isinf(nearest), found, nearest)
    reach = xp.where(reach > 0, reach, RARE_VALUE_REACH * nearest)

    if xp is np:  # Most columns have no value far enough out to need the passes below.
        low, high = _extremes(np.asarray(columns))
        is_far = np.maximum(high - median, median - low) > GAP * reach
        if not is_far.any():
            return np.zeros(len(x), bool)
        columns, median, reach = columns[:, is_far], median[is_far], reach[is_far]

    distance = xp.where(suspect | trusted, abs(columns - median).T, 0)
    for _ in range(WIDENINGS):
        is_tame = trusted | (distance <= GAP * reach[:, None])
        reach = xp.maximum(reach, (distance * is_tame).max(1))
    is_wild = (distance > GAP * reach[:, None]).any(0)
    return is_wild & (is_wild.sum() <= xp.maximum(LARGEST_SHARE * counts[-1], 1))


def _nearest_other_value(xp: ModuleType, columns: Values, median: Values, live: Values) -> Values:
    """Its distance from the median, in columns whose sample has only the one value.

    If there is just one other value, it can't vouch for itself, and is measured as a flag's 1 is.
    """
    distance = xp.where(live[:, None], abs(columns - median), 0)
    nearest = xp.where(distance > 0, distance, xp.inf).min(0)
    is_alone = nearest == distance.max(0)
    return xp.where(is_alone, xp.minimum(nearest, xp.maximum(abs(median), 1)), nearest)


def _extremes(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's least and greatest value. NumPy finds them far sooner in long rows."""
    width, whole = columns.shape[1], len(columns) // 32 * 32
    folded = columns[:whole].reshape(-1, 32 * width)
    if whole:
        columns = np.vstack(
            [*(f(0).reshape(32, width) for f in (folded.min, folded.max)), columns[whole:]]
        )
    return columns.min(0), columns.max(0)
