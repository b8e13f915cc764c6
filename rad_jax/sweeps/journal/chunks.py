"""Write a sweep's results as they come, in few files.

Google Drive and object stores can't append, and are slow with many files. So one file is replaced
every few seconds by a longer one, and another is begun only once that has grown large.
"""

import functools
import threading
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rad_jax.fitted import Fitted
from rad_jax.io.locations import Location
from rad_jax.persistence import archives, fits
from rad_jax.sweeps.records import METRICS, REPORTED, Chunk, Ledger

SAVE_SECONDS = 2.0
"""The time between saves. Google Cloud Storage allows one write a second to a name."""
WAIT_PER_SAVE = 4
"""After a slow save, the next waits this many times as long as it took."""
FILE_BYTES = 4 << 20
FILE_SECONDS = 12
"""A file is left for a new one when it has both that size and this age: 300 an hour at most."""
ARRAY_OVERHEAD = 1000
"""An array costs about as much to write as this many more bytes do."""


@dataclass
class _OpenFile:
    """All that the current file holds, or will at the next save."""

    path: Location
    begun: float = field(default_factory=time.monotonic)
    results: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    """The identities and the values of each chunk's runs."""
    kept: list[dict[str, object]] = field(default_factory=list)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    is_saved: bool = True


class ChunkWriter:
    """Takes finished runs within a `with` block, and saves them from a thread of its own.

    Args:
        folder: Where the files go.
        runs: (settings, seeds): each run's identity.
        metrics: The digest of each of the user's metrics.
        ledger: It is told where to fetch what is kept of each run.
    """

    def __init__(
        self, folder: Location, runs: np.ndarray, metrics: Mapping[str, str], ledger: Ledger
    ) -> None:
        self._folder, self._runs, self._ledger = folder, runs, ledger
        self._columns, self._file = column_names(metrics), self._new_file()
        self._lock, self._closing = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        self._thread = ThreadPoolExecutor(1)
        self._saving = self._thread.submit(self._keep_saving)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.shutdown()
        self._save()

    def add(self, chunk: Chunk) -> None:
        """Take some finished runs. If a save has failed, as on a full disk, raise its error."""
        with self._lock:
            file = self._file
            numbers, first = chunk.runs.tolist() if chunk.kept else [], len(file.kept)
            kept = [
                {what: _encode(thing, file.arrays) for what, thing in chunk.kept[run].items()}
                for run in numbers
            ]
            # The two lists grow together, so that Ctrl-C can't leave them out of step.
            results = [*file.results, (self._runs.flat[chunk.runs], chunk.values)]
            vars(file).update(results=results, kept=file.kept + kept, is_saved=False)
            for place, (run, things) in enumerate(zip(numbers, kept, strict=True), first):
                note_kept(self._ledger, run, file.path, place, things)
        if self._saving.done():
            self._saving.result()

    def _keep_saving(self) -> None:
        seconds = 0.0
        while not self._closing.wait(max(SAVE_SECONDS, WAIT_PER_SAVE * seconds)):
            started = time.monotonic()
            self._save()
            seconds = time.monotonic() - started

    def _save(self) -> None:
        with self._lock:
            file = self._file
            if file.is_saved:
                return
            runs, values = map(np.concatenate, zip(*file.results, strict=True))
            arrays = {"runs": runs, "values": values, **file.arrays}
            archives.write(
                file.path, "chunk", {"columns": self._columns, "kept": file.kept}, arrays
            )
            file.is_saved = True
            size = sum(array.nbytes + ARRAY_OVERHEAD for array in arrays.values())
            if size >= FILE_BYTES and time.monotonic() - file.begun >= FILE_SECONDS:
                self._file = self._new_file()

    def _new_file(self) -> _OpenFile:
        return _OpenFile(self._folder / f"{uuid.uuid4().hex}.npz")


def column_names(metrics: Mapping[str, str]) -> list[str]:
    """A chunk's column names. The user's metrics go by their digests."""
    return [*REPORTED, *METRICS, *metrics.values()]


def note_kept(
    ledger: Ledger, run: int, path: Location, place: int, kept: Mapping[str, object]
) -> None:
    """Tell the ledger how to fetch what a file keeps of a run, at this place among its runs."""
    for what, stored in kept.items():
        if stored is not None:
            ledger.kept[run, what] = functools.partial(_fetch, path, place, what)


def _encode(thing: object, arrays: dict[str, np.ndarray]) -> object:
    if isinstance(thing, Fitted):
        if thing.recipe.model.is_on_host:
            return (
                None  # A baseline or a method can't be stored, and is fitted again when asked for.
            )
        thing = fits.describe(thing)
    return fits.CODEC.encode(thing, arrays)


def _fetch(path: Location, place: int, what: str) -> object:
    with archives.read(path, "chunk") as (header, arrays):
        return fits.CODEC.decode(header["kept"][place][what], arrays)
