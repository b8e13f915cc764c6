"""Learning-rate schedules: what the rate is multiplied by at each step."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core.arrays import Number
from rad_jax.core.settings import refuse_unknown

Schedule = str | Callable[[Array], Number]
"""One of `NAMED`, or a function of the step's number."""

NAMED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cosine": lambda done: np.minimum(done / 0.05, (1 + np.cos(np.pi * done)) / 2),
    "constant": np.ones_like,
    "step": lambda done: np.where(done < 0.25, 1, 0.1),
}
"""Functions of the share of training that is done, halfway through a step."""


def parse(name: str, schedule: object) -> object:
    """The parser of `schedule`."""
    if not callable(schedule):
        refuse_unknown(name, [schedule], NAMED)
    return schedule


def table(schedule: Schedule, steps: int) -> Array:
    """The multiplier at every step, of a named schedule or a function of the step."""
    if callable(schedule):
        return jax.vmap(lambda step: jnp.asarray(schedule(step), float))(jnp.arange(steps))
    return jax.device_put(NAMED[schedule]((np.arange(steps) + 0.5) / steps))
