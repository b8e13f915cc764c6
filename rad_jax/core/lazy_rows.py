"""Rows that are read only when they are needed, so that they never have to fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeGuard, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

Item = TypeVar("Item")
Result = TypeVar("Result")

PIECE_VALUES = 1 << 20
"""A pass over all rows reads this many values at a time, which as floats fit a CPU's cache."""
LARGE_VALUES = 1 << 24
"""An array in memory with more values than this is too large to copy for each check."""
READ_AHEAD = 2
"""How many reads may be finished or under way while an earlier one is in use."""


class Indexable(Protocol):
    """An array that gives some of its rows for a slice, or for sorted row numbers.

    NumPy's memory maps, h5py's datasets and Zarr's arrays all are.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows, and then the shape of one."""

    @property
    def dtype(self) -> np.dtype:
        """The type of its values."""

    def __getitem__(self, rows: Any, /) -> ArrayLike: ...  # noqa: ANN401


def is_stored(table: object) -> TypeGuard[Indexable]:
    """Whether these are rows of numbers that lie outside memory, as in a memory-mapped file."""
    if isinstance(table, np.ndarray):
        # A memory map's copies keep its class, and `np.asarray` drops it from its views.
        while isinstance(table.base, np.ndarray):
            table = table.base
        return isinstance(table, np.memmap) and table.filename is not None
    if isinstance(table, jax.Array) or hasattr(table, "toarray"):
        return False
    dtype, shape = getattr(table, "dtype", None), getattr(table, "shape", ())
    holds_numbers = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    return holds_numbers and len(shape) >= 2 and hasattr(table, "__getitem__")


def should_stay_lazy(table: object) -> TypeGuard[Indexable]:
    """Whether to leave rows where they are: stored rows, large arrays, and pictures of bytes."""
    if not isinstance(table, np.ndarray):
        return is_stored(table) and 0 not in table.shape
    if table.ndim < 2 or not table.size or table.dtype.kind not in "biuf" or np.ma.isMA(table):
        return False
    return table.size > LARGE_VALUES or (table.ndim > 2 and table.itemsize < 4) or is_stored(table)


@dataclass(frozen=True, eq=False, repr=False)
class LazyRows:
    """A selection of the rows of some arrays. Indexing reads rows, and `np.asarray` reads them all.

    Attributes:
        sources: The arrays, taken end to end.
        numbers: Which of their rows these are, in order.
        is_checked: Whether the values are known to be finite and to suit float32.
    """

    sources: Sequence[Indexable]
    numbers: np.ndarray
    is_checked: bool = False

    @classmethod
    def of(cls, *sources: Indexable) -> "LazyRows":
        """All the rows of these arrays, whose rows have one shape."""
        if len(sources) == 1 and isinstance(sources[0], LazyRows):
            return sources[0]
        return cls(sources, _numbers(sum(source.shape[0] for source in sources)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows, and then the shape of one."""
        return len(self.numbers), *self.sources[0].shape[1:]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        """The type of the values that are read."""
        return np.result_type(*(source.dtype for source in self.sources))

    @property
    def nbytes(self) -> int:
        """The memory that all the rows would take."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_in_memory(self) -> bool:
        """Whether no source is a file or the like."""
        return not any(map(is_stored, self.sources))

    def select(self, rows: np.ndarray | slice) -> "LazyRows":
        """Some of these rows, still unread."""
        return replace(self, numbers=self.numbers[rows])

    def read(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Some of these rows, in the order asked for. The result may be a view of a source."""
        numbers = self.numbers[rows]
        if len(self.sources) == 1:
            return _read(self.sources[0], numbers).astype(self.dtype, copy=False)
        found, first = np.empty((len(numbers), *self.shape[1:]), self.dtype), 0
        for source in self.sources:
            is_here = (numbers >= first) & (numbers < first + source.shape[0])
            found[is_here] = _read(source, numbers[is_here] - first)
            first += source.shape[0]
        return found

    def pieces(self, size: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """All the rows in order, `size` at a time, each piece with its place among them."""
        size = size or max(1, PIECE_VALUES // math.prod(self.shape[1:]))
        places = (slice(start, start + size) for start in range(0, len(self), size))
        return prefetched(lambda place: (place, self.read(place)), places)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: ArrayLike | slice | tuple[ArrayLike | slice, ...]) -> np.ndarray:
        rows, *within = index if isinstance(index, tuple) else (index,)
        numbers = self.numbers[rows if isinstance(rows, slice) else np.asarray(rows)]
        found = replace(self, numbers=np.ravel(numbers)).read()
        found = found[(slice(None), *within)]
        return found.reshape((*np.shape(numbers), *found.shape[1:]))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.read(), dtype, copy=copy or None)

    def __repr__(self) -> str:
        return f"LazyRows(shape={self.shape}, dtype={self.dtype})"


def _read(source: Indexable, numbers: np.ndarray) -> np.ndarray:
    """Rows by number, in any order and with repeats, asked for as every source understands."""
    if len(numbers) == 0:
        return np.empty((0, *source.shape[1:]), source.dtype)
    first, last = int(numbers.min()), int(numbers.max())
    if last - first == len(numbers) - 1 and (np.diff(numbers) == 1).all():
        return np.asarray(source[first : last + 1])
    if isinstance(source, np.ndarray):
        return np.asarray(source)[numbers]
    if last - first < 2 * len(numbers):  # A file gives a stretch far sooner than scattered rows.
        return np.asarray(source[first : last + 1])[numbers - first]
    distinct, places = np.unique(numbers, return_inverse=True)
    return np.asarray(source[distinct])[places]


def prefetched(fetch: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(fetch, items)`, with one other thread fetching the next results meanwhile."""
    thread, waiting = ThreadPoolExecutor(1), []
    try:
        for item in items:
            waiting.append(thread.submit(fetch, item))
            if len(waiting) > READ_AHEAD:
                yield waiting.pop(0).result()
        while waiting:
            yield waiting.pop(0).result()
    finally:
        thread.shutdown(cancel_futures=True)


def numbers_of(mask: np.ndarray) -> np.ndarray:
    """`np.flatnonzero` in half the memory, which counts with tens of millions of rows."""
    return _numbers(len(mask))[mask]


def _numbers(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)


def spaced(mask: np.ndarray, most: int) -> np.ndarray:
    """The numbers of at most this many of a mask's rows, evenly spaced among them."""
    rows = numbers_of(mask.astype(bool, copy=False))
    return rows[:: max(1, math.ceil(len(rows) / most))].copy()
