"""The names of the kinds of value that pass between the library's parts."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from jax import Array


class Shaped(Protocol):
    """Anything with a shape: an array, a frame, a series or a sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Its length along each axis."""


ArrayInput: TypeAlias = Shaped | Sequence[object]
"""An array as users may give it, which includes frames and nested lists."""
Values: TypeAlias = np.ndarray | Array
"""An array on the host or on a device, or a traced one."""
Number: TypeAlias = float | Array
"""A scalar, which is traced under jit, vmap and grad."""
Flag: TypeAlias = bool | Array
"""A truth value, which is a plain bool where it is known before a program runs."""
Columns: TypeAlias = tuple[Hashable, ...] | None
"""A table's column names, if it has any."""
PyTree: TypeAlias = Any
"""Arrays in nested containers whose structure is a model's own, such as its parameters."""
