"""Training data: the rows, the group of each, and the weights and extras that they carry."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import GetAttrKey

from rad_jax.core import checks, lazy_rows, pixels, row_values, wild_rows
from rad_jax.core.arrays import ArrayInput, Columns, Values
from rad_jax.core.groups import NO_ANOMALY, Group, Groups, GroupSizes
from rad_jax.core.lazy_rows import LazyRows
from rad_jax.core.settings import DIGESTED_UNLESS_EMPTY, UNDIGESTED, real


@dataclass(frozen=True)
class Data:
    """Training rows and the group of each. Build it with `from_groups`, or `Data(x, groups)`.

    Attributes:
        x: Features of shape (n, ...). A deep fit streams those of a memory-mapped file.
        groups: The group of each row.
        head: If given, only the first `head` rows carry labels. It saves solvers work.
        columns: The column names, where the rows came as frames.
        full: Whether it is known that no row is padding.
        weights: Shape (n,): how many times each row counts. None counts each once.
        extras: Further arrays with one entry a row, by name. See `with_rows`.

    `head` and `full` describe the groups, so `dataclasses.replace` drops them with the groups.
    """

    x: Any  # Any table as the user gave it; once checked, an array or `LazyRows`.
    groups: Groups
    head: int | None = None
    columns: Columns = None
    full: bool = False
    weights: Values | None = None
    extras: Mapping[str, Values] = field(default_factory=dict, metadata=DIGESTED_UNLESS_EMPTY)
    _described: Groups | None = field(default=None, repr=False, compare=False, metadata=UNDIGESTED)
    """The groups that `head` and `full` were given for."""

    def __post_init__(self) -> None:
        if self._described is not None and self._described is not self.groups:
            object.__setattr__(self, "head", None)
            object.__setattr__(self, "full", False)
        object.__setattr__(self, "_described", self.groups)

    @classmethod
    def from_groups(
        cls,
        *,
        normal: ArrayInput | None = None,
        anomaly: ArrayInput | None = None,
        unlabeled: ArrayInput | None = None,
    ) -> Self:
        """Join one array or frame a group. Frames' columns are matched by name.

        Args:
            normal: The checked normal rows, of shape (rows, ...), if there are any.
            anomaly: The checked anomalies. At least one is needed.
            unlabeled: The pool, if there is one.

        Returns:
            The data, with its rows in that order. Memory-mapped rows stay in their files, and
            pictures or large arrays of bytes stay bytes.

        >>> data = Data.from_groups(anomaly=[[9.0, 9.0]], unlabeled=[[0.0, 1.0], [1.0, 0.0]])
        >>> data.groups.anomaly.tolist()
        [True, False, False]
        """
        given = {
            name: table
            for name, table in zip(Groups._fields, (normal, anomaly, unlabeled), strict=True)
            if table is not None and checks.count_of(table)
        }
        if "anomaly" not in given:
            raise ValueError(NO_ANOMALY)
        names = [name for table in given.values() for name in checks.column_names(table) or ()]
        columns = tuple(dict.fromkeys(names)) or None
        parts = {
            name: LazyRows.of(table)
            if _stays_in_its_file(table)
            else checks.as_rows(name, table, columns)
            for name, table in given.items()
        }
        sizes = [len(parts.get(name, ())) for name in Groups._fields]
        groups = Groups.of_codes(np.repeat(list(Group), sizes))
        return cls(_joined(parts, columns), groups, int(groups.labeled.sum()), columns, full=True)

    def with_rows(self, *, weights: ArrayInput | None = None, **extras: ArrayInput) -> Self:
        """A copy whose rows carry weights or extras. Samplers and hold-outs keep them aligned.

        Args:
            weights: Shape (n,). A row counts this many times within its group, and 0 leaves it
                out. By default the rows keep the weights that they have.
            extras: Arrays of numbers with n rows each, by any name. An objective finds them in
                `step.extras`, and a method in `train.extras`.

        Returns:
            The same rows and groups, with these added.

        >>> data = Data.from_groups(anomaly=[[9.0]], unlabeled=[[0.0], [1.0]])
        >>> data = data.with_rows(weights=[1, 3, 1], site=[7, 7, 8])
        >>> data.weights.tolist(), data.extras["site"].tolist()
        ([1.0, 3.0, 1.0], [7, 7, 8])
        """
        length = checks.count_of(self.x)
        return replace(
            self,
            weights=self.weights if weights is None else row_values.as_weights(weights, length),
            extras={**self.extras, **row_values.as_extras(extras, length)},
        )

    def hold_out(self, key: Array, fraction: float = 0.2) -> tuple["Data", "Data"]:
        """Split off a random share of each group's rows. A group's only row goes to both parts.

        Args:
            key: Picks the rows. It can't be traced.
            fraction: The share to hold out, in (0, 1).

        Returns:
            The rows that are kept and those that are held out, each with their weights and extras.

        >>> data = Data.from_groups(anomaly=np.ones((5, 2)), unlabeled=np.zeros((20, 2)))
        >>> [len(part.x) for part in data.hold_out(jax.random.key(0))]
        [20, 5]
        """
        if checks.is_traced((self, key)):
            raise ValueError("Rows can't be held out under jit or vmap. Pass validation= to fit.")
        data = self.checked(lazily=_stays_in_its_file(self.x))
        fraction = real(0, 1, "()")("fraction", fraction)
        rng = np.random.default_rng([*np.asarray(jax.random.key_data(checks.as_key(key))), 1])
        is_kept, is_held = np.array(data.groups.live), np.zeros(len(data.x), bool)
        for rows in map(np.flatnonzero, data.groups):
            count = max(1, min(round(fraction * len(rows)), len(rows) - 1))
            chosen = rng.permutation(rows)[:count]
            is_held[chosen], is_kept[chosen] = True, len(rows) == 1
        return data.take(np.flatnonzero(is_kept)), data.take(np.flatnonzero(is_held))

    def wild_rows(self) -> Values:
        """Find the rows that fits leave out by default, such as one with -999999 in it.

        Returns:
            A boolean mask of shape (n,).

        >>> pool = np.r_[np.arange(20.0), -999_999][:, None]
        >>> Data.from_groups(anomaly=[[30.0]], unlabeled=pool).wild_rows().nonzero()
        (array([21]),)
        """
        return self.checked(lazily=True)._wild_rows()

    def checked(self, order: Columns = None, *, lazily: bool = False) -> "Data":
        """This data with float features and boolean masks, or an error that names the fault.

        Args:
            order: If the columns have names, these pick and order them.
            lazily: Leave rows that are stored, many, or bytes as they are, as `LazyRows`.
        """
        columns = checks.column_names(self.x) or self.columns
        is_reordered = bool(columns and order and columns != order)
        x: Values | LazyRows
        lazily = lazily and not is_reordered and not checks.is_traced(self)
        if lazily and lazy_rows.should_stay_lazy(self.x):
            x = checks.checked_lazily("x", LazyRows.of(self.x), columns)
        else:
            x = checks.to_float("x", checks.as_rows("x", self.x), columns)
        if columns and x.shape[1:] != (len(columns),):
            raise ValueError(
                f"x has shape {x.shape}, but columns has {len(columns)} names. "
                "Pass columns=None, or the new names."
            )
        if columns and order and is_reordered:
            x, columns = x[:, checks.positions("The data", columns, order)], order
        return self.with_checked_groups(x, columns)

    def with_checked_groups(self, x: Values | LazyRows, columns: Columns) -> "Data":
        """Data of these features, with all else checked. A row of no weight becomes padding."""
        groups, weights, is_full = self.groups.checked(len(x)), self.weights, self.full
        has_head = self.head is not None and not checks.is_traced(groups)
        if has_head and np.asarray(groups.labeled)[self.head :].any():
            raise ValueError(f"A row after head={self.head} has a label. Pass head=None.")
        if weights is not None:
            weights = row_values.as_weights(weights, len(x))
            groups = groups.restricted_to(weights != 0)
            is_full = is_full and not checks.is_traced(weights) and bool(weights.all())
        extras = row_values.as_extras(self.extras, len(x))
        return Data(x, groups, self.head, columns, is_full, weights, extras)

    @property
    def sizes(self) -> GroupSizes:
        """Each group's number of rows, or its total weight if the rows have weights."""
        return self.groups.checked(checks.count_of(self.x)).sizes(self.weights)

    @property
    def live_weights(self) -> Values:
        """Each checked row's weight, with 0 for padding. Without weights, it is a mask."""
        return self.groups.live if self.weights is None else self.groups.live * self.weights

    def count_rows(self) -> int | None:
        """The number of rows that aren't padding, or None if that is unknown under jit."""
        if self.full:
            return len(self.x)
        return None if checks.is_traced(self.groups) else int(np.count_nonzero(self.groups))

    def brightness(self) -> np.float32 | None:
        """For pictures, what tells the range of their pixels. See `pixels.brightness`."""
        return pixels.brightness(self.x, self.groups.live) if self.x.ndim > 2 else None

    def take(self, rows: Values) -> "Data":
        """The rows with these numbers, none of which may be padding, with all that they carry."""
        traced = checks.is_traced(rows)
        return self._mapped(lambda values: (jnp.asarray(values) if traced else values)[rows], rows)

    def without_padding(self) -> "Data":
        """This checked data with only its live rows, unless under jit those are unknown."""
        if self.full or checks.is_traced(self.groups):
            return self
        rows = np.flatnonzero(self.groups.live)
        return replace(self.take(rows), head=self.head and min(self.head, len(rows)))

    def without_wild_rows(self, setting: str | None) -> "Data":
        """This checked data with its wild rows made padding, unless `setting` is "keep"."""
        if setting == "keep":
            return self
        is_wild, x = self._wild_rows(), self.x
        if not checks.is_traced(is_wild) and not is_wild.any():
            return self
        if not isinstance(x, LazyRows):
            xp = np if isinstance(is_wild, np.ndarray) else jnp
            x = xp.where(is_wild.reshape(-1, *[1] * (x.ndim - 1)), 0, x)
        groups = self.groups.restricted_to(~is_wild)
        return replace(self, x=x, groups=groups, full=False, _described=None)

    def bucketed(self) -> "Data":
        """Put labeled rows first and pad to standard sizes, so that like tables share programs.

        Traced rows can't be moved, and stored rows needn't be.
        """
        if checks.is_traced(self) or (isinstance(self.x, LazyRows) and not self.x.is_in_memory):
            return replace(self, columns=None)
        labeled = np.flatnonzero(self.groups.labeled)
        order = np.concatenate([labeled, np.flatnonzero(self.groups.unlabeled)])
        total = _bucket(len(order))

        def padded(values: Values) -> np.ndarray:
            whole = np.zeros((total, *values.shape[1:]), values.dtype)
            np.take(np.asarray(values), order, axis=0, out=whole[: len(order)], mode="clip")
            return whole

        head = min(max(total // 8, 1 << (len(labeled) - 1).bit_length()), total)
        data = self._mapped(padded, np.pad(order, (0, total - len(order)), "edge"))
        return replace(data, head=head, columns=None, full=False)

    def _mapped(self, arrange: Callable[[Values], Values], rows: Values) -> "Data":
        """Data whose every array of rows is arranged alike. Lazy features select `rows` instead."""
        groups, weights, extras = jax.tree.map(arrange, (self.groups, self.weights, self.extras))
        x = self.x.select(np.asarray(rows)) if isinstance(self.x, LazyRows) else arrange(self.x)
        return Data(x, groups, None, self.columns, True, weights, extras)

    def _wild_rows(self) -> Values:
        normal, anomaly, unlabeled = self.groups
        is_wild = wild_rows.find(self.x, normal | unlabeled, anomaly, self.weights)
        if isinstance(is_wild, np.ndarray) and not is_wild.any():
            return is_wild
        for mask in (normal, unlabeled):  # No group is emptied.
            is_wild = is_wild & (~mask | (mask & ~is_wild).any())
        return is_wild


_ARRAYS = "x", "groups", "weights", "extras"

# In JAX 0.7, `register_dataclass` can't leave a field out.
jax.tree_util.register_pytree_with_keys(
    Data,
    lambda data: (
        [(GetAttrKey(name), vars(data)[name]) for name in _ARRAYS],
        (data.head, data.columns, data.full),
    ),
    lambda described, arrays: Data(
        **dict(zip((*_ARRAYS, "head", "columns", "full"), (*arrays, *described), strict=True))
    ),
)


def _stays_in_its_file(table: object) -> TypeGuard[lazy_rows.Indexable]:
    """Whether these are stored rows, as opposed to rows in memory that are merely many."""
    return lazy_rows.should_stay_lazy(table) and lazy_rows.is_stored(table)


def _joined(parts: Mapping[str, Values | LazyRows], columns: Columns) -> Values | LazyRows:
    """The groups' rows end to end, once they are seen to be alike."""
    if len({part.shape[1:] for part in parts.values()}) > 1:
        shapes = ", ".join(f"{name} has shape {part.shape}" for name, part in parts.items())
        raise ValueError(f"Every group needs the same features, but {shapes}.")
    usual = pixels.brightness(max(parts.values(), key=len))
    for name, part in parts.items():
        pixels.refuse_other_range(name, part, usual)
    if checks.is_traced(parts):
        return checks.to_float("the data", jnp.concatenate([part[:] for part in parts.values()]))
    if any(isinstance(part, LazyRows) for part in parts.values()):
        return LazyRows.of(*parts.values())
    x = np.concatenate(list(parts.values()))
    stays_bytes = x.itemsize == 1 and lazy_rows.should_stay_lazy(x)
    return x if stays_bytes else checks.to_float("the data", x, columns)


def _bucket(rows: int) -> int:
    """Round up to one of four sizes an octave, from 256."""
    step = max(256, 1 << max(rows.bit_length() - 3, 0))
    return -(-rows // step) * step
