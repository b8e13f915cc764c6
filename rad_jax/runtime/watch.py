"""What the host does between the strides of a long fit: show progress, save, or give up."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from rad_jax.runtime.devices import DeviceMesh

State = TypeVar("State")

STRIDE_SECONDS = 2
"""How long one compiled call should last: Ctrl-C and the progress bar wait for its end."""


class Checkpointer(Protocol):
    """Keeps a fit's state, so that a later call can go on from it."""

    def restore(
        self,
        fresh: State,
        stored_risks: Callable[[State], np.ndarray],
        first_risks: Callable[[int], np.ndarray],
    ) -> tuple[int, State]:
        """The number of steps that are done and the state after them, given the state before any.

        `stored_risks` reads each step's risk from a state, and `first_risks` takes that many steps.
        """

    def save(self, step: int, state: object, if_due: bool = False) -> None:
        """Keep the state after this many steps; with `if_due`, only if it is worth the time."""


class Watch(NamedTuple):
    """How a fit is looked after. None of it changes the result.

    Attributes:
        progress: Whether to show a progress bar.
        checkpoint: Where to keep the fit's state.
        abandoned: It is set once the result is no longer wanted.
        data_parallel: The devices that share out each batch's rows.
    """

    progress: bool = False
    checkpoint: Checkpointer | None = None
    abandoned: threading.Event | None = None
    data_parallel: DeviceMesh | None = None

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
