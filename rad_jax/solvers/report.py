"""What a solver says of a run, beside its parameters."""

from typing import NamedTuple

from jax import Array


class Report(NamedTuple):
    """The same fields for every solver, with `details` and `history` for what is its own."""

    objective: Array
    steps: Array
    status: Array
    details: dict[str, Array]
    history: dict[str, Array]
