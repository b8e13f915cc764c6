"""One sweep over the processes of `jax.distributed`. They talk only at its start and its end."""

import jax
import numpy as np

from rad_jax.core.status import Status
from rad_jax.sweeps.engine.plan import Family
from rad_jax.sweeps.records import Ledger


def _gather(array: np.ndarray) -> np.ndarray:
    """Every process's copy, sent as words, since JAX would round 64-bit values."""
    from jax.experimental.multihost_utils import process_allgather

    words = np.ascontiguousarray(array).reshape(-1).view(np.uint32)
    gathered = np.ascontiguousarray(process_allgather(words))
    return gathered.view(array.dtype).reshape(-1, *array.shape)


def refuse_disagreement(digest: str) -> None:
    """Check that every process was given the same sweep."""
    found = _gather(np.frombuffer(digest.encode(), np.uint8))
    if (found != found[0]).any():
        raise ValueError(
            "The processes were given different sweeps. Under jax.distributed, all must call "
            "sweep with the same recipe, data, grid and seeds."
        )


def pool(ledger: Ledger) -> None:
    """Give every process all the values that any has. They needn't share a disk."""
    rows = max(1, 1_000_000 // jax.process_count())
    for start in range(0, len(ledger.values), rows):
        found = _gather(ledger.values[start : start + rows])
        holder = (found[:, :, 0] != Status.PENDING).argmax(0)
        ledger.values[start : start + rows] = found[holder, np.arange(len(holder))]


def share(todo: np.ndarray, families: list[Family]) -> np.ndarray:
    """This process's runs: an equal stretch of each family's, in whole seeds where it can."""
    own, count, dealt = np.zeros_like(todo), jax.process_count(), 0
    for family in families:
        members = np.array(list(family.recipes))
        seeds, places = np.nonzero(todo[members].T)
        # Families too small for every process start where the last one left off.
        turn, dealt = (jax.process_index() - dealt) % count, dealt + len(seeds)
        mine = np.array_split(np.arange(len(seeds)), count)[turn]
        own[members[places[mine]], seeds[mine]] = True
    return own
