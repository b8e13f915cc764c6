"""What the host does between the strides of a long fit: show progress, save, or give up."""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, NamedTuple

import jax

from rad_jax import archives, trees

STRIDE_SECONDS = 2
WORK_PER_SAVE = 50
"""Training goes on for this many times as long as the last save took, before the next."""


class Checkpoint:
    """A file with a fit's state. Randomness is keyed by step, so a resumed fit is the same fit."""

    def __init__(self, path: archives.PathLike, identity: str) -> None:
        self.path, self.identity = Path(path).expanduser(), identity
        self._due = 0.0

    def restore(self, fresh: Any) -> tuple[int, Any]:
        """The number of steps done and the state after them, given the state before any."""
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            return 0, fresh
        with archives.read(self.path, "checkpoint") as (header, arrays):
            if header["identity"] == self.identity:
                leaves = trees.PLAIN.decode(header["state"], arrays)
                return header["step"], jax.tree.unflatten(jax.tree.structure(fresh), leaves)
        raise ValueError(
            f"{self.path} is the checkpoint of a fit with another recipe, data or key. "
            "Give another path, or delete it to start again."
        )

    def save(self, step: int, state: Any, if_due: bool = False) -> None:
        """Replace the file."""
        started = time.monotonic()
        if if_due and started < self._due:
            return
        arrays: dict[str, Any] = {}
        leaves = trees.PLAIN.encode(jax.tree.leaves(state), arrays)
        header = {"identity": self.identity, "step": step, "state": leaves}
        archives.write(self.path, "checkpoint", header, arrays)
        self._due = started + WORK_PER_SAVE * (time.monotonic() - started)


class Watch(NamedTuple):
    """How a fit is looked after. None of it changes the result."""

    progress: bool = False
    checkpoint: Checkpoint | None = None
    abandoned: threading.Event | None = None

    def strides(self, first: int, total: int, every: int) -> Iterator[tuple[int, int]]:
        """Ranges of steps that end at each multiple of `every`, and are short enough for Ctrl-C."""
        from tqdm.auto import tqdm

        stride = 2
        with tqdm(
            total=total, initial=first, unit="step", delay=3, disable=not self.progress
        ) as bar:
            while first < total:
                self.check()
                last = min(first + stride, (first // every + 1) * every, total)
                started = time.monotonic()
                yield first, last
                # Each call pays for fresh scratch memory, so calls shouldn't be much shorter.
                seconds = time.monotonic() - started + 1e-3
                stride = math.ceil(STRIDE_SECONDS * (last - first) / seconds)
                bar.update(last - first)
                first = last

    def check(self) -> None:
        """Raise an error if the result is no longer wanted."""
        if self.abandoned is not None and self.abandoned.is_set():
            raise CancelledError
