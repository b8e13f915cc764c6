"""Find a model's frozen parameters: those that no gradient reaches, as after `stop_gradient`."""

from typing import TypeVar

import jax
from jax import Array
from jax.custom_derivatives import CustomVJPPrimal, SymbolicZero

Params = TypeVar("Params")


class Reached:
    """Notes, while a gradient is being traced, which arrays of the parameters it depends on.

    That is a fact about the program, not its values, so a dead unit still counts as reached.
    """

    def __init__(self) -> None:
        self._places: set[int] = set()

    def watch(self, params: Params) -> Params:
        """The same parameters, to be used in the function that is differentiated."""
        leaves, structure = jax.tree.flatten(params)

        @jax.custom_vjp
        def same(*arrays: Array) -> tuple[Array, ...]:
            return arrays

        def forward(*arrays: CustomVJPPrimal) -> tuple[tuple[Array, ...], None]:
            return tuple(array.value for array in arrays), None

        def backward(_: None, cotangents: tuple[Array, ...]) -> tuple[Array | None, ...]:
            found = tuple(None if isinstance(c, SymbolicZero) else c for c in cotangents)
            self._places.update(place for place, c in enumerate(found) if c is not None)
            return found

        same.defvjp(forward, backward, symbolic_zeros=True)
        return jax.tree.unflatten(structure, same(*leaves))

    def refuse_none(self, objective: str) -> None:
        """Raise an error if the gradient that was traced reached no parameter at all."""
        if not self._places:
            raise ValueError(
                f"risk={objective!r} has no gradient in any trained parameter, so nothing would be "
                "learned. Replace comparisons such as scores > 0 by a smooth loss, and check for "
                "stop_gradient."
            )

    def pick(self, if_reached: Params, if_frozen: Params) -> Params:
        """Of two trees like the parameters, the first's reached arrays and the second's others."""
        first, structure = jax.tree.flatten(if_reached)
        pairs = enumerate(zip(first, jax.tree.leaves(if_frozen), strict=True))
        return jax.tree.unflatten(
            structure, [a if at in self._places else b for at, (a, b) in pairs]
        )
