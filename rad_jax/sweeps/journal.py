"""A sweep's folder. Files are only ever added, whole and under new names, so nothing needs a lock.

`sweeps/` has a manifest for each distinct call, and `chunks/` has the results, by run.
"""

import functools
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rad_jax import archives, storage
from rad_jax.fingerprints import digest
from rad_jax.sweeps.identity import Manifest
from rad_jax.sweeps.records import METRICS, REPORTED, Chunk, Ledger

T = TypeVar("T")
_ARRAYS = ("recipes", "tasks", "splits")


class Journal:
    """Reads and writes one folder."""

    def __init__(self, directory: archives.PathLike) -> None:
        self.folder = Path(directory).expanduser().absolute()

    def announce(self, manifest: Manifest) -> None:
        """Record a call of `sweep`, as the latest."""
        for name in ("sweeps", "chunks"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        header = manifest._asdict() | {"started": time.time()}
        arrays = {name: header.pop(name) for name in _ARRAYS}
        name = digest((*arrays.values(), repr(header["cells"]), manifest.meanings))
        archives.write(self.folder / "sweeps" / f"{name}.npz", "sweep", header, arrays)

    def manifests(self) -> list[Manifest]:
        """Every call, the latest first."""

        def parse(_: Path, header: Any, arrays: Any) -> tuple[float, Manifest]:
            fields = {k: (arrays if k in _ARRAYS else header)[k] for k in Manifest._fields}
            return header["started"], Manifest(**fields)

        return [found for _, found in sorted(self._each("sweep", parse), key=lambda m: -m[0])]

    def add(
        self, chunk: Chunk, runs: np.ndarray, metrics: Mapping[str, str], ledger: Ledger
    ) -> None:
        """Write a chunk, given each run's identity, and note in the ledger what it keeps."""
        arrays = {"runs": runs.flat[chunk.runs], "values": chunk.values}
        kept = [
            {what: _encode(what, thing, arrays) for what, thing in chunk.kept[run].items()}
            for run in (chunk.runs if chunk.kept else ())
        ]
        path = self.folder / "chunks" / f"{uuid.uuid4().hex}.npz"
        header = {"columns": _columns(metrics), "kept": kept}
        archives.write(path, "chunk", header, arrays)
        for place, (run, things) in enumerate(zip(chunk.runs.tolist(), kept, strict=False)):
            _note_kept(ledger, run, path, place, things)

    def fill(
        self, ledger: Ledger, runs: np.ndarray, metrics: Mapping[str, str], keep: Iterable[str] = ()
    ) -> None:
        """Enter those of `runs` that are stored with these metrics and kept things."""
        columns, wanted = _columns(metrics), runs.ravel()
        order = wanted.argsort()
        ranked = wanted[order]

        def parse(path: Path, header: Any, arrays: Any) -> Any:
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
                    ledger.values[found] = values[places]
                for run, place in zip(
                    found.tolist(), places.tolist() if kept else (), strict=False
                ):
                    _note_kept(ledger, run, path, place, kept[place])

    def _each(self, kind: str, parse: Callable[[Path, Any, Any], T]) -> Iterator[T]:
        for path in sorted((self.folder / f"{kind}s").glob("[!.]*.npz")):
            try:
                with archives.read(path, kind) as (header, arrays):
                    parsed = parse(path, header, arrays)
            except archives.DamagedFileError as error:
                warnings.warn(f"Skipping {path}, as damaged: {error.__cause__}.", stacklevel=4)
            else:
                yield parsed


def _columns(metrics: Mapping[str, str]) -> list[str]:
    """A chunk's column names. The user's metrics go by their digests."""
    return [*REPORTED, *METRICS, *metrics.values()]


def _encode(what: str, thing: Any, arrays: dict[str, Any]) -> Any:
    if what == "model":
        if getattr(thing.recipe.model, "on_host", False):
            return None  # A baseline can't be stored, and is fitted again when asked for.
        thing = storage.describe(thing)
    return storage.CODEC.encode(thing, arrays)


def _note_kept(ledger: Ledger, run: int, path: Path, place: int, things: Mapping[str, Any]) -> None:
    for what, stored in things.items():
        if stored is not None:
            ledger.kept[run, what] = functools.partial(_fetch, path, place, what)


def _fetch(path: Path, place: int, what: str) -> Any:
    with archives.read(path, "chunk") as (header, arrays):
        return storage.CODEC.decode(header["kept"][place][what], arrays)
