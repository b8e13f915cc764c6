"""The three groups of rows, training data, and a train and test split."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import GetAttrKey

from rad_jax.core import checks, pixels, wild_rows
from rad_jax.core.settings import UNDIGESTED, real
from rad_jax.core.wild_rows import Values


class Groups(NamedTuple):
    """Three boolean masks of shape (n,). A row in no group is padding, and has no effect.

    Attributes:
        normal: The checked normal rows (the paper's P).
        anomaly: The checked anomalies (N).
        unlabeled: The pool, a mixture of both (U). A mask that is left out is an empty group.
    """

    normal: Any = None
    anomaly: Any = None
    unlabeled: Any = None

    def checked(self, length: int) -> "Groups":
        """These groups as three boolean vectors of the given length, which don't overlap."""
        groups = Groups(
            *(
                np.zeros(length, bool) if mask is None else checks.as_mask(name, mask, length)
                for name, mask in zip(self._fields, self, strict=True)
            )
        )
        if not checks.is_traced(groups):
            member = np.stack(groups)
            if (twice := member.sum(0, dtype=np.int8) > 1).any():
                row = twice.argmax()
                names = " and ".join(np.array(self._fields)[member[:, row]])
                raise ValueError(f"Row {row} is in the groups {names}. Put it in only one.")
        return groups


@dataclass(frozen=True)
class Data:
    """Training rows and the group of each. Build it with `from_groups`, or `Data(x, groups)`.

    Attributes:
        x: Features of shape (n, ...).
        groups: The group of each row.
        head: If given, only the first `head` rows carry labels. It saves solvers work.
        columns: The column names, where the rows came as frames.
        full: Whether it is known that no row is padding.

    `head` and `full` describe the groups, so `dataclasses.replace` drops them with the groups.
    """

    x: Any
    groups: Groups
    head: int | None = None
    columns: checks.Columns = None
    full: bool = False
    _described: Groups | None = field(default=None, repr=False, compare=False, metadata=UNDIGESTED)
    """The groups that `head` and `full` were given for."""

    def __post_init__(self) -> None:
        if self._described is not None and self._described is not self.groups:
            object.__setattr__(self, "head", None)
            object.__setattr__(self, "full", False)
        object.__setattr__(self, "_described", self.groups)

    @classmethod
    def from_groups(cls, *, normal: Any = None, anomaly: Any = None, unlabeled: Any = None) -> Self:
        """Join one array or frame a group. Frames' columns are matched by name.

        >>> data = Data.from_groups(anomaly=[[9.0, 9.0]], unlabeled=[[0.0, 1.0], [1.0, 0.0]])
        >>> data.groups.anomaly.tolist()
        [True, False, False]
        """
        given = {
            name: table
            for name, table in zip(Groups._fields, (normal, anomaly, unlabeled), strict=True)
            if table is not None and not _is_empty(table)
        }
        if "anomaly" not in given:
            raise ValueError(NO_ANOMALY)
        names = [name for table in given.values() for name in checks.column_names(table) or ()]
        columns = tuple(dict.fromkeys(names)) or None
        parts = {name: checks.as_rows(name, table, columns) for name, table in given.items()}
        if len({part.shape[1:] for part in parts.values()}) > 1:
            shapes = ", ".join(f"{name} has shape {part.shape}" for name, part in parts.items())
            raise ValueError(f"Every group needs the same features, but {shapes}.")
        usual = pixels.brightness(max(parts.values(), key=len))
        for name, part in parts.items():
            pixels.refuse_other_range(name, part, usual)
        xp = jnp if checks.is_traced(parts) else np
        x = checks.to_float("the data", xp.concatenate(list(parts.values())), columns)
        sizes = [len(parts.get(name, ())) for name in Groups._fields]
        group = np.repeat(np.arange(3), sizes)
        groups = Groups(group == 0, group == 1, group == 2)
        return cls(x, groups, sizes[0] + sizes[1], columns, full=True)

    def checked(self, order: checks.Columns = None) -> Self:
        """This data with float features and boolean masks, or an error that names the fault.

        If the columns have names, `order` picks and orders them.
        """
        columns, rows = checks.column_names(self.x) or self.columns, checks.as_rows("x", self.x)
        if columns and rows.shape[1:] != (len(columns),):
            raise ValueError(
                f"x has shape {rows.shape}, but columns has {len(columns)} names. "
                "Pass columns=None, or the new names."
            )
        x = checks.to_float("x", rows, columns)
        if columns and order:
            x, columns = x[:, checks.positions("The data", columns, order)], order
        groups = self.groups.checked(len(x))
        if self.head is not None and not checks.is_traced(groups):
            labeled = np.asarray(groups.normal) | np.asarray(groups.anomaly)
            if labeled[self.head :].any():
                raise ValueError(f"A row after head={self.head} has a label. Pass head=None.")
        return type(self)(x, groups, self.head, columns, self.full)

    def has_valid_groups(self) -> jax.Array | bool:
        """What `checked` can't tell of traced masks: whether they would pass it."""
        if not checks.is_traced(self.groups):
            return True
        masks = jnp.stack(self.groups.checked(len(self.x)))
        is_valid = checks.is_binary(*self.groups) & (masks.sum(0) <= 1).all()
        return is_valid if self.head is None else is_valid & ~masks[:2, self.head :].any()

    def count_rows(self) -> int | None:
        """The number of rows that aren't padding, or None if that is unknown under jit."""
        if self.full:
            return len(self.x)
        return None if checks.is_traced(self.groups) else int(np.count_nonzero(self.groups))

    def brightness(self) -> np.float32 | None:
        """For pictures, what tells the range of their pixels. See `pixels.brightness`."""
        normal, anomaly, unlabeled = self.groups
        return pixels.brightness(self.x, normal | anomaly | unlabeled) if self.x.ndim > 2 else None

    def wild_rows(self) -> Values:
        """A mask of the rows that fits leave out by default, such as one with -999999 in it."""
        return self.checked()._wild_rows()

    def _wild_rows(self) -> Values:
        normal, anomaly, unlabeled = self.groups
        is_wild = wild_rows.find(self.x, normal | unlabeled, anomaly)
        if isinstance(is_wild, np.ndarray) and not is_wild.any():
            return is_wild
        for mask in (normal, unlabeled):  # No group is emptied.
            is_wild = is_wild & (~mask | (mask & ~is_wild).any())
        return is_wild

    def tamed(self, setting: str | None) -> "Data":
        """This checked data with its wild rows made padding, unless `setting` is "keep"."""
        if setting == "keep":
            return self
        is_wild = self._wild_rows()
        if not checks.is_traced(is_wild) and not is_wild.any():
            return self
        xp = np if isinstance(is_wild, np.ndarray) else jnp
        x = xp.where(is_wild.reshape(-1, *[1] * (self.x.ndim - 1)), 0, self.x)
        return Data(x, Groups(*(mask & ~is_wild for mask in self.groups)), self.head, self.columns)

    def bucketed(self) -> "Data":
        """Put labeled rows first and pad to standard sizes, so that like tables share programs."""
        if checks.is_traced(self):
            return Data(self.x, self.groups, self.head, full=self.full)
        normal, anomaly, unlabeled = masks = np.stack(self.groups)
        labeled, pool = np.flatnonzero(normal | anomaly), np.flatnonzero(unlabeled)
        total = _bucket(len(labeled) + len(pool))
        order = np.concatenate([labeled, pool])
        x = np.zeros((total, *self.x.shape[1:]), self.x.dtype)
        np.take(np.asarray(self.x), order, axis=0, out=x[: len(order)], mode="clip")
        groups = Groups(*np.pad(masks[:, order], ((0, 0), (0, total - len(order)))))
        head = max(total // 8, 1 << (len(labeled) - 1).bit_length())
        return Data(x, groups, min(head, total))

    def moments(self) -> tuple[Any, Any]:
        """Each value's mean and variance over the rows that aren't padding."""
        live = jnp.stack(self.groups).any(0)
        # Measuring from a real row gives a constant a variance of exactly zero.
        where, pivot = live.reshape(-1, *[1] * (self.x.ndim - 1)), self.x[live.argmax()]
        mean, variance = (f(self.x - pivot, 0, where=where) for f in (jnp.mean, jnp.var))
        return pivot + mean, variance

    def hold_out(self, key: Any, fraction: float = 0.2) -> tuple["Data", "Data"]:
        """Split off a random share of each group. A group's only row goes to both parts."""
        if checks.is_traced((self, key)):
            raise ValueError("Rows can't be held out under jit or vmap. Pass validation= to fit.")
        data, fraction = self.checked(), real(0, 1, "()")("fraction", fraction)
        rng = np.random.default_rng([*np.asarray(jax.random.key_data(checks.as_key(key))), 1])
        kept, held = np.stack(data.groups), np.zeros((3, len(data.x)), bool)
        for group, rows in enumerate(map(np.flatnonzero, kept)):
            chosen = rng.permutation(rows)[
                : max(1, min(round(fraction * len(rows)), len(rows) - 1))
            ]
            held[group, chosen], kept[group, chosen] = True, len(rows) == 1

        def part(masks: np.ndarray) -> Data:
            rows = masks.any(0)
            return Data(data.x[rows], Groups(*masks[:, rows]), columns=data.columns, full=True)

        return part(kept), part(held)


# In JAX 0.7, `register_dataclass` can't leave a field out.
jax.tree_util.register_pytree_with_keys(
    Data,
    lambda data: (
        [(GetAttrKey("x"), data.x), (GetAttrKey("groups"), data.groups)],
        (data.head, data.columns, data.full),
    ),
    lambda described, arrays: Data(*chain(arrays, described)),
)


def inverse_spread(variance: Any) -> Any:
    """What standardises a feature of this variance. A constant one becomes zero."""
    return jnp.where(variance > 0, jax.lax.rsqrt(variance), 0)


NO_ANOMALY = "At least one checked anomaly is needed, but the anomaly group is empty."
ONLY_ANOMALIES = (
    "The data has only anomalies, so only one class. Add checked normals or unlabeled rows."
)


def _is_empty(table: Any) -> bool:
    return table.shape[:1] == (0,) if hasattr(table, "shape") else len(table) == 0


def _bucket(rows: int) -> int:
    """Round up to one of four sizes an octave, from 256."""
    step = max(256, 1 << max(rows.bit_length() - 3, 0))
    return -(-rows // step) * step


class Split(NamedTuple):
    """What a task makes of a key: data to fit, and labeled rows to test on.

    Attributes:
        train: The training data. It holds no trace of the truth about unlabeled rows.
        x_test: Test features.
        is_anomaly: The truth about the test rows.
    """

    train: Data
    x_test: Any
    is_anomaly: Any

    def checked(self, order: checks.Columns = None) -> "Split":
        """This split as arrays, or an error that names the fault."""
        train = self.train.checked(order)
        shape, brightness = train.x.shape[1:], train.brightness()
        x_test = scoring_rows("x_test", self.x_test, shape, train.columns, brightness)
        return Split(train, x_test, checks.as_mask("is_anomaly", self.is_anomaly, len(x_test)))


def scoring_rows(
    name: str,
    table: Any,
    shape: tuple[int, ...],
    columns: checks.Columns,
    brightness: jax.Array | np.float32 | None = None,
) -> Any:
    """Rows to be scored by a model that was fitted on rows of this shape and these columns.

    For pictures, `brightness` is that of the training rows.
    """
    rows = checks.as_rows(name, table, columns)
    if rows.shape[1:] != shape:
        is_moved = pixels.is_image(shape) and pixels.has_channel_first(rows.shape[1:])
        raise ValueError(
            f"The rows of {name} have shape {rows.shape[1:]}, but the training rows had {shape}."
            + f" {pixels.CHANNEL_FIRST}" * is_moved
        )
    pixels.refuse_other_range(name, rows, brightness)
    if rows.dtype.itemsize <= checks.float_type().itemsize:
        return rows.astype(checks.float_type(), copy=False)
    with np.errstate(over="ignore"):
        return checks.as_rows(f"{name}, in float32,", rows.astype(np.float32))
