"""Which rows make up each mini-batch. No batch holds padding, which would upset batch norm."""

import enum
from collections.abc import Sized
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks, lazy_rows
from rad_jax.core.arrays import Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Group, Groups
from rad_jax.core.interfaces import BatchSize
from rad_jax.core.lazy_rows import LazyRows
from rad_jax.core.settings import one_of, whole

SHUFFLE_ROUNDS = 48
"""The rounds of the shuffle, after which a chi-squared test can't tell it from a uniform one."""
UNEVEN_WEIGHTS = 4
"""If a row has over this many times its group's mean weight, the group's heavier rows are drawn as
several lighter copies. Drawn as rarely as others, it would swamp a few batches and be missed by the
rest, and so count too little."""


def sample_batch(data: Data, key: Array, batch_size: BatchSize = (32, 32, 64)) -> Data:
    """Draw one mini-batch as a deep fit does, for a training loop of your own.

    It is a pure function, and works under jit, vmap and scan. Rows keep their weights and extras.
    A row of weight 0 is never drawn, and a very heavy one is drawn more often, at a lower weight.

    Args:
        data: The rows to draw from. Outside jit, only the drawn rows of a memory map are read.
        key: Picks the rows.
        batch_size: How many checked normals, checked anomalies and unlabeled rows to draw, with
            replacement. If there are no checked normals their places go to the pool, and the
            reverse. Or one number, for that many rows at random from all of the data.

    Returns:
        A `Data` of the drawn rows, as floats.

    >>> data = Data.from_groups(normal=[[0.0]], anomaly=[[9.0]], unlabeled=[[1.0]])
    >>> sample_batch(data, jax.random.key(0), (1, 1, 2)).x.ravel().tolist()
    [0.0, 9.0, 1.0, 1.0]
    """
    size, key = _parse_counts("batch_size", batch_size), checks.as_key(key)
    x: Values | LazyRows
    if lazy_rows.should_stay_lazy(data.x) and not checks.is_traced((data, key)):
        x = LazyRows.of(data.x)
    else:
        x = data.x if isinstance(data.x, jax.Array) else checks.as_rows("x", data.x)
    data = data.with_checked_groups(x, checks.column_names(data.x) or data.columns)
    if not checks.is_traced(data.groups):
        _refuse_nothing_to_draw(data.groups, size)
    rows, weights = _draw_one(data.groups, data.weights, key, size)
    batch = data.take(rows if checks.is_traced(rows) else np.asarray(rows))
    drawn = jnp.asarray(checks.as_rows("The batch", batch.x), checks.float_type())
    return Data(drawn, batch.groups, None, batch.columns, True, weights, batch.extras)


def _refuse_nothing_to_draw(groups: Groups, size: BatchSize) -> None:
    has_rows = [np.any(mask) for mask in groups]
    for group in Group:
        can_fill = has_rows[group] or has_rows[group.stand_in]
        if not (can_fill if isinstance(size, tuple) else any(has_rows)):
            raise ValueError(f"The {group.name.lower()} group has no rows to draw. Add some.")


@partial(jax.jit, static_argnames="size")
def _draw_one(
    groups: Groups, weights: Array | None, key: Array, size: BatchSize
) -> tuple[Array, Values | None]:
    index = RowIndex.of(groups, weights)
    rows = index.batches(size, key, jnp.zeros(1, int))[0][0]
    return rows, None if index.weights is None else index.weights[rows]


class Purpose(enum.IntEnum):
    """The uses of a fit's key, each of which gets a stream of its own."""

    MODEL = 0
    """A network's first weights, or a kernel's map."""
    BATCHES = 1
    STEPS = 2
    """Augmentation, dropout and the objective, at each step."""
    WHOLE_DATA = 3
    """The objective, on validation rows or in a shallow fit."""


def stream(key: Array, purpose: Purpose) -> Array:
    """A fit's key for one purpose. A user's task may split the same key, with small numbers."""
    return jax.random.fold_in(key, 0x7AD00000 + int(purpose))


def parse_batch_size(name: str, size: object) -> BatchSize | str:
    """The parser of the setting `batch_size`."""
    return one_of("all")(name, size) if isinstance(size, str) else _parse_counts(name, size)


def _parse_counts(name: str, size: object) -> BatchSize:
    if np.ndim(cast(np.ndarray, size)) == 0:
        return whole(2)(name, size)
    if len(cast(Sized, size)) != len(Group):
        raise ValueError(
            f"{name} must be a number of rows, or the three counts of checked normals, checked "
            f"anomalies and unlabeled rows, but is {size!r}."
        )
    return tuple(whole(1)(f"Each count in {name}", count) for count in cast(tuple, size))


class RowIndex(NamedTuple):
    """The rows that can be drawn, sorted by group. A place is a position in that order.

    Attributes:
        rows: The row at each place. Places past the groups' counts are unused.
        counts: Shape (groups,): how many places each group has.
        weights: Shape (n,): the weight of one draw of each row, if rows have weights.
    """

    rows: Array
    counts: Array
    weights: Values | None = None

    @classmethod
    def of(cls, groups: Groups, weights: Values | None = None) -> "RowIndex":
        """Index the rows of checked groups. Traced ones are counted, as XLA's sort is slow."""
        length = len(groups.live)
        if checks.is_traced(groups):
            masks = jnp.stack(groups)
            places = jnp.where(masks, jnp.cumsum(masks.ravel()).reshape(masks.shape), 0).sum(0)
            index = cls(
                jnp.zeros(length + 1, int).at[places].set(jnp.arange(length))[1:], masks.sum(1)
            )
        else:  # NumPy needs no program, and a fraction of the memory.
            by_group = [lazy_rows.numbers_of(np.asarray(mask)) for mask in groups]
            counts = np.array(list(map(len, by_group)))
            rows = np.concatenate([*by_group, np.zeros(length - counts.sum(), np.int32)])
            del by_group
            index = cls(*jax.device_put((rows, counts)))
        return index if weights is None else index._weighted(groups, weights)

    @jax.jit
    def _weighted(self, groups: Groups, weights: Values) -> "RowIndex":
        """This index with a place for each copy of a row. See `UNEVEN_WEIGHTS`."""
        masks, rows, counts = jnp.stack(groups), self.rows, self.counts
        by_group = masks * weights
        means = by_group.sum(1, keepdims=True) / jnp.maximum(counts, 1)[:, None]
        is_uneven = (by_group > UNEVEN_WEIGHTS * means).any(1, keepdims=True)
        copies = jnp.where(is_uneven, jnp.ceil(by_group / means), 1).max(0).clip(1).astype(int)
        rows = jnp.repeat(rows, copies[rows], total_repeat_length=2 * len(rows) + len(masks))
        return RowIndex(rows, (masks * copies).sum(1), weights / copies)

    def batches(self, size: BatchSize, key: Array, steps: Array) -> tuple[Array, Array]:
        """The rows of these steps' batches, and the `Group` of each: both (steps, rows).

        Counts draw that many rows from each group, with replacement, and an empty group's places
        go to its stand-in. One number walks through shuffled epochs, and a batch that ends an
        epoch is filled from the next.
        """
        ends = jnp.cumsum(self.counts)
        if isinstance(size, tuple):
            asked = np.repeat(list(Group), size)
            stand_ins = np.repeat([group.stand_in for group in Group], size)
            group = jnp.where(self.counts[asked] > 0, asked, stand_ins)
            keys = jax.vmap(jax.random.fold_in, (None, 0))(key, steps)
            bits = jax.vmap(lambda of_step: jax.random.bits(of_step, group.shape))(keys)
            within = bits % jnp.maximum(self.counts[group], 1).astype(bits.dtype)
            places = ends[group] - self.counts[group] + within.astype(int)
        else:
            places = shuffled_places(key, steps[:, None] * size + jnp.arange(size), ends[-1])
        return self.rows[places], (places[..., None] >= ends[:-1]).sum(-1)


def shuffled_places(key: Array, draws: Array, count: Array) -> Array:
    """The place of each numbered draw, in epochs that are each a permutation of range(count).

    This is the swap-or-not shuffle: each round pairs the places off and swaps half of the pairs.
    It needs no sort and no table, and `count` may be traced.
    """
    salts = jax.random.bits(key, (SHUFFLE_ROUNDS, 2), jnp.uint32)
    epoch, place, count = (v.astype(jnp.uint32) for v in (*jnp.divmod(draws, count), count))

    def swap(place: Array, salt: Array) -> tuple[Array, None]:
        pivot = (_scramble(epoch ^ salt[0]) >> 8).astype(jnp.float32) * (count / 2**24)
        pivot = jnp.minimum(pivot.astype(jnp.uint32), count - 1)
        partner = jnp.where(place > pivot, pivot + count, pivot) - place
        coin = _scramble(jnp.maximum(place, partner) ^ _scramble(epoch ^ salt[1])) >> 31
        return jnp.where(coin == 1, partner, place), None

    return jax.lax.scan(swap, place, salts)[0].astype(int)


def _scramble(x: Array) -> Array:
    """A hash of each 32-bit word."""
    for _ in range(2):
        x = (x ^ (x >> 16)) * np.uint32(0x9E3779B1)
    return x ^ (x >> 16)
