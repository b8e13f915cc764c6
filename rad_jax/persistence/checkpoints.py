"""A file with a deep fit's state, from which the same call resumes."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from rad_jax.io import codec
from rad_jax.io.locations import PathLike, locate
from rad_jax.persistence import archives
from rad_jax.runtime.watch import State

WORK_PER_SAVE = 50
"""Training goes on for this many times as long as the last save took, before the next."""
REPLAYED_STEPS = 4
"""After an upgrade, this many first steps are taken again, to see that they agree."""
REPLAY_TOLERANCE = 0.03
"""How far the risks of replayed steps may be off, as another device rounds otherwise."""


class Behaviour(NamedTuple):
    """Digests of the code that a fit runs."""

    library: str
    own_parts: str | None
    """Of the traced programs of the user's parts, which compare only under one `library`."""


class Checkpoint:
    """A deep fit's state in a file. Randomness is keyed by step, so a resumed fit is the same fit.

    Args:
        path: The file.
        identities: A digest of the recipe, the data and the key; and then the digests that earlier
            formats gave the same three.
        behaviour: Digests of the code that the fit runs.
    """

    def __init__(self, path: PathLike, identities: Sequence[str], behaviour: Behaviour) -> None:
        self.path, self.identities, self.behaviour = locate(path), identities, behaviour
        self._due = 0.0

    def restore(
        self,
        fresh: State,
        stored_risks: Callable[[State], np.ndarray],
        first_risks: Callable[[int], np.ndarray],
    ) -> tuple[int, State]:
        """The number of steps done and the state after them, given the state before any.

        After an upgrade, the file is used if today's code takes its first steps as it records
        them. `stored_risks` reads each step's risk from a state, and `first_risks` gives
        the risks of that many first steps.
        """
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            return 0, fresh
        with archives.read(self.path, "checkpoint") as (header, arrays):
            leaves = codec.PLAIN.decode(header["state"], arrays)
            step, stored = header["step"], Behaviour(*header["behaviour"] or ("", None))
        if header["identity"] not in self.identities:
            raise self._refusal("another recipe, data or key")
        state = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
        if stored.library == self.behaviour.library:
            is_same = stored == self.behaviour
        else:
            risks = stored_risks(state)[: min(step, REPLAYED_STEPS)]
            slack = REPLAY_TOLERANCE * abs(risks).mean()
            is_same = np.allclose(first_risks(len(risks)), risks, rtol=0, atol=slack)
        if not is_same:
            raise self._refusal("code that has since changed what it computes")
        return step, state

    def _refusal(self, difference: str) -> ValueError:
        return ValueError(
            f"{self.path} is the checkpoint of a fit with {difference}. "
            "Give another path, or delete it to start again."
        )

    def save(self, step: int, state: object, if_due: bool = False) -> None:
        """Replace the file."""
        started = time.monotonic()
        if if_due and started < self._due:
            return
        arrays: dict[str, np.ndarray] = {}
        leaves = codec.PLAIN.encode(jax.tree.leaves(state), arrays)
        header = {"identity": self.identities[0], "behaviour": self.behaviour, "step": step}
        archives.write(self.path, "checkpoint", header | {"state": leaves}, arrays)
        self._due = started + WORK_PER_SAVE * (time.monotonic() - started)
