"""What is recorded of each run, and the table that collects it."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import DTypeLike

from rad_jax.core import checks
from rad_jax.core.arrays import PyTree
from rad_jax.core.settings import refuse_unknown
from rad_jax.core.status import Status

METRICS = ("auroc", "average_precision")
REPORTED = ("status", "objective", "steps")
"""The first columns of every table of values. The metrics follow."""
KEEPABLE = ("history", "model", "scores")
OWN_COLUMNS = ("seed", "runs", "failed", "collapsed", "status", "objective", *METRICS)
"""The names that tables of results use themselves. "steps" gives way to a grid key of that name."""

Metric = Callable[[np.ndarray, np.ndarray], SupportsFloat]
Cells = dict[str, str | float]
"""A setting's value at each grid key, as tables show it."""
Kept = dict[str, PyTree]
"""What is kept of one run, by its name in `KEEPABLE`."""
Fetchers = dict[tuple[int, str], Callable[[], PyTree]]
"""For a run's number and one of those names, a function that gives the thing."""


class Outputs(NamedTuple):
    """What the user asked for, beyond the usual columns."""

    metrics: Mapping[str, Metric]
    keep: tuple[str, ...]

    @classmethod
    def parse(
        cls,
        metrics: Mapping[str, Metric] | None,
        keep: str | Iterable[str],
        grid_keys: Iterable[str],
    ) -> "Outputs":
        """From `sweep`'s arguments."""
        metrics, keep = metrics or {}, (keep,) if isinstance(keep, str) else tuple(keep)
        refuse_unknown("thing to keep", keep, KEEPABLE)
        if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
            raise TypeError("metrics must be a dict of functions of (scores, is_anomaly), by name.")
        taken = {*OWN_COLUMNS, *REPORTED, *grid_keys}
        if clash := [name for name in metrics if name in taken or not isinstance(name, str)]:
            raise ValueError(f"A metric can't be called {clash[0]!r}. Give it another name.")
        return cls(metrics, keep)


class Chunk(NamedTuple):
    """Finished runs, numbered along the flattened table of settings by seeds."""

    runs: np.ndarray
    values: np.ndarray
    """(runs, columns)"""
    kept: dict[int, Kept]
    errors: dict[int, Exception]
    """What the runs with the status `ERROR` raised."""


class Ledger:
    """The values of a sweep's runs so far, and a way to fetch what was kept of each."""

    def __init__(self, settings: int, seeds: int, metrics: Iterable[str]) -> None:
        self.names = (*REPORTED, *METRICS, *metrics)
        self.shape = settings, seeds
        self.values = np.full((settings * seeds, len(self.names)), np.nan)
        self.values[:, 0] = Status.PENDING
        self.kept: Fetchers = {}
        self.errors: dict[int, Exception] = {}

    @property
    def pending(self) -> np.ndarray:
        """Which runs have no values yet: (settings, seeds)."""
        return (self.values[:, 0] == Status.PENDING).reshape(self.shape)

    def forget_errors(self) -> None:
        """Make the runs that raised an exception pending again, as its cause may have passed."""
        self.values[self.values[:, 0] == Status.ERROR, 0] = Status.PENDING

    def columns(self) -> dict[str, np.ndarray]:
        """Each column as (settings, seeds), in its own type."""
        found = dict(zip(self.names, self.values.T.reshape(-1, *self.shape), strict=True))
        found["steps"] = np.nan_to_num(found["steps"])
        types: dict[str, DTypeLike] = {
            "status": np.int8,
            "steps": np.int32,
            "objective": checks.float_type(),
        }
        return {name: found[name].astype(types.get(name, float)) for name in self.names}
