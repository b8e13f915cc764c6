"""What the host does between the strides of a long fit: show progress, save, or give up."""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import NamedTuple

from rad_jax.persistence.checkpoints import Checkpoint

STRIDE_SECONDS = 2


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
