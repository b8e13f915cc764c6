"""A sweep's folder. Each file has one writer, and is written whole, so nothing needs a lock.

`sweeps/` has a manifest for each distinct call, and `chunks/` has the results, by run.
"""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from rad_jax.core.status import Status
from rad_jax.io.codec import Stored
from rad_jax.io.fingerprints import digest
from rad_jax.io.locations import Location, PathLike, locate
from rad_jax.persistence import archives
from rad_jax.sweeps.journal.chunks import ChunkWriter, column_names, note_kept
from rad_jax.sweeps.journal.identity import Manifest
from rad_jax.sweeps.records import Ledger

T = TypeVar("T")
Arrays = Mapping[str, np.ndarray]
_StoredChunk = tuple[Location, list[Stored], np.ndarray, np.ndarray]
"""A file, what it keeps of each run, the runs' identities, and their values."""
_ARRAYS = ("recipes", "tasks", "splits")


class Journal:
    """Reads and writes one folder, on a disk or at a URL."""

    def __init__(self, directory: PathLike) -> None:
        self.folder = locate(directory)

    def announce(self, manifest: Manifest) -> None:
        """Record a call of `sweep`, as the latest."""
        for name in ("sweeps", "chunks"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        header: Stored = manifest._asdict() | {"started": time.time()}
        arrays = {name: header.pop(name) for name in _ARRAYS}
        name = digest((*arrays.values(), repr(header["cells"]), manifest.meanings))
        archives.write(self.folder / "sweeps" / f"{name}.npz", "sweep", header, arrays)

    def manifests(self) -> list[Manifest]:
        """Every call, the latest first."""

        def parse(_: Location, header: Stored, arrays: Arrays) -> tuple[float, Manifest]:
            fields: Stored = {k: (arrays if k in _ARRAYS else header)[k] for k in Manifest._fields}
            return header["started"], Manifest(**fields)

        return [found for _, found in sorted(self._each("sweep", parse), key=lambda m: -m[0])]

    def writer(self, manifest: Manifest, ledger: Ledger) -> ChunkWriter:
        """What saves the new runs of this call."""
        return ChunkWriter(self.folder / "chunks", manifest.runs, manifest.metrics, ledger)

    def fill(
        self, ledger: Ledger, runs: np.ndarray, metrics: Mapping[str, str], keep: Iterable[str] = ()
    ) -> None:
        """Enter those of `runs` that are stored with these metrics and kept things."""
        columns, wanted = column_names(metrics), runs.ravel()
        order = wanted.argsort()
        ranked = wanted[order]

        def parse(path: Location, header: Stored, arrays: Arrays) -> _StoredChunk | None:
            if not set(columns) <= set(header["columns"]):
                return None
            places = [header["columns"].index(name) for name in columns]
            return path, header["kept"], arrays["runs"], arrays["values"][:, places]

        for path, kept, stored, values in filter(None, self._each("chunk", parse)):
            # A grid may list one setting twice, so a stored run may have several places.
            first, last = (ranked.searchsorted(stored, side) for side in ("left", "right"))
            for repeat in range((last - first).max(initial=0)):
                places = np.flatnonzero(first + repeat < last)
                found = order[first[places] + repeat]
                if set(keep) <= set(kept[0] if kept else ()):
                    # An exception never displaces the result of a later try.
                    counts = (values[places, 0] != Status.ERROR) | (
                        ledger.values[found, 0] == Status.PENDING
                    )
                    ledger.values[found[counts]] = values[places[counts]]
                for run, place in zip(
                    found.tolist(), places.tolist() if kept else (), strict=False
                ):
                    note_kept(ledger, run, path, place, kept[place])

    def _each(self, kind: str, parse: Callable[[Location, Stored, Arrays], T]) -> Iterator[T]:
        folder = self.folder / f"{kind}s"
        names = [path.name for path in folder.iterdir()] if folder.exists() else []
        for path in (folder / n for n in sorted(names) if n.endswith(".npz") and n[0] != "."):
            try:
                with archives.read(path, kind) as (header, arrays):
                    parsed = parse(path, header, arrays)
            except archives.DamagedFileError as error:
                warnings.warn(f"Skipping {path}, as damaged: {error.__cause__}.", stacklevel=4)
            else:
                yield parsed
