"""Which rows make up each mini-batch. No batch holds padding, which would upset batch norm."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core.data import Groups
from rad_jax.core.settings import one_of, whole

BatchSize = int | tuple[int, int, int]
SHUFFLE_ROUNDS = 48


def stream(key: Array, purpose: int) -> Array:
    """A fit's key for one purpose. A user's task may split the same key, with small numbers."""
    return jax.random.fold_in(key, 0x7AD00000 + purpose)


def parse_batch_size(name: str, size: Any) -> BatchSize | str:
    """The parser of `batch_size`."""
    if isinstance(size, str):
        return one_of("all")(name, size)
    if np.ndim(size) == 0:
        return whole(2)(name, size)
    if len(size) != 3:
        raise ValueError(
            f"{name} must be a number of rows, or the three counts of checked normals, checked "
            f"anomalies and unlabeled rows, but is {size!r}."
        )
    return tuple(whole(1)(f"Each count in {name}", count) for count in size)


class RowIndex(NamedTuple):
    """The row numbers sorted by group, with padding last, and the groups' sizes."""

    rows: Array
    sizes: Array

    @classmethod
    def of(cls, groups: Groups) -> "RowIndex":
        """Index the rows by counting, which is far faster than XLA's sort."""
        masks = jnp.stack(groups)
        count = masks.shape[1]
        places = jnp.where(masks, jnp.cumsum(masks.ravel()).reshape(masks.shape), 0).sum(0)
        rows = jnp.zeros(count + 1, int).at[places].set(jnp.arange(count))[1:]
        return cls(rows, masks.sum(1))

    def batches(self, size: BatchSize, key: Array, steps: Array) -> tuple[Array, Array]:
        """The rows of these steps' batches, and their groups as 0, 1 and 2: (steps, rows) each.

        Three counts draw that many rows from each group, with replacement. The places of an empty
        group go to the other group of normal rows. One number walks through shuffled epochs, and
        a batch that ends an epoch is filled from the next.
        """
        ends = jnp.cumsum(self.sizes)
        if isinstance(size, tuple):
            asked = np.repeat(np.arange(3), size)
            group = jnp.where(self.sizes[asked] > 0, asked, 2 - asked)
            bits = jax.vmap(lambda s: jax.random.bits(jax.random.fold_in(key, s), group.shape))(
                steps
            )
            within = bits % jnp.maximum(self.sizes[group], 1).astype(bits.dtype)
            places = ends[group] - self.sizes[group] + within.astype(int)
        else:
            epoch, place = jnp.divmod(steps[:, None] * size + jnp.arange(size), ends[-1])
            places = _shuffled(key, epoch, place, ends[-1])
        return self.rows[places], (places[..., None] >= ends[:2]).sum(-1)


def _shuffled(key: Array, epoch: Array, place: Array, count: Array) -> Array:
    """Where a random permutation of range(count), one an epoch, sends each place.

    This is the swap-or-not shuffle: each round pairs the places off and swaps half of the pairs.
    It needs no sort and no table, and `count` may be traced.
    """
    salts = jax.random.bits(key, (SHUFFLE_ROUNDS, 2), jnp.uint32)
    epoch, place, count = (v.astype(jnp.uint32) for v in (epoch, place, count))

    def swap(place: Array, salt: Array) -> tuple[Array, None]:
        pivot = (_scramble(epoch ^ salt[0]) >> 8).astype(jnp.float32) * (count / 2**24)
        pivot = jnp.minimum(pivot.astype(jnp.uint32), count - 1)
        partner = jnp.where(place > pivot, pivot + count, pivot) - place
        coin = _scramble(jnp.maximum(place, partner) ^ _scramble(epoch ^ salt[1])) >> 31
        return jnp.where(coin == 1, partner, place), None

    return jax.lax.scan(swap, place, salts)[0].astype(int)


def _scramble(x: Array) -> Array:
    for _ in range(2):
        x = (x ^ (x >> 16)) * np.uint32(0x9E3779B1)
    return x ^ (x >> 16)
