"""Many runs as one computation: functions of one run, lifted over seeds, settings and devices."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rad_jax.core.arrays import PyTree
from rad_jax.runtime import programs
from rad_jax.runtime.devices import DeviceMesh

T = TypeVar("T")


class SharedInBatch:
    """Marks a node of a recipe that all the runs of a batch have in common. It gets no new axis."""


class _Stamped(Protocol):
    @property
    def stamp(self) -> str | None: ...


def _is_shared(node: object) -> bool:
    return isinstance(node, SharedInBatch)


def identity(tree: object) -> Hashable:
    """A key that is equal for trees of one structure, with equal numbers and the same objects."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(leaf if np.isscalar(leaf) else id(leaf) for leaf in leaves)


def batch_key(recipe: object) -> Hashable:
    """A recipe's structure and its shared parts. Recipes that agree in both can be batched."""
    shared = list(filter(_is_shared, jax.tree.leaves(recipe, is_leaf=_is_shared)))
    return jax.tree.structure(recipe), identity(shared)


def stack_batch(recipes: Sequence[T]) -> T:
    """Stack recipes with one `batch_key`. Their shared parts get no new axis."""
    return jax.tree.map(
        lambda *nodes: nodes[0] if _is_shared(nodes[0]) else np.array(nodes),
        *recipes,
        is_leaf=_is_shared,
    )


class Batch(NamedTuple):
    """The shape of a batch of runs: some seeds by some settings. A size of 1 has no axis.

    With a mesh, each of its devices has such a batch of its own, along a further first axis.
    """

    seeds: int = 1
    settings: int = 1
    mesh: DeviceMesh | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """Devices, seeds and settings."""
        return len(self.mesh.devices) if self.mesh else 1, self.seeds, self.settings

    def lift(self, function: Callable[..., T]) -> Callable[..., T]:
        """Compile `function(recipe, shared, state, *common)` of one run for the whole batch.

        The recipe varies by setting, `shared` by seed, and the state and the result by both.
        """
        return _lift(function, self.seeds > 1, self.settings > 1, self.mesh)


@functools.cache
def _lift(
    function: Callable[..., T], by_seed: bool, by_setting: bool, mesh: DeviceMesh | None
) -> Callable[..., T]:
    @functools.wraps(function)
    def lifted(recipe: _Stamped, shared: object, state: object, *common: object) -> T:
        def batched(*varying: object) -> T:
            return function(*varying, *common)

        if by_setting:
            axes = jax.tree.map(lambda x: None if _is_shared(x) else 0, recipe, is_leaf=_is_shared)
            batched = jax.vmap(batched, (axes, None, 0))
        if by_seed:
            batched = jax.vmap(batched, (None, 0, 0))
        with programs.traced_apart(recipe.stamp):
            return batched(recipe, shared, state)

    if mesh is None:
        return programs.jit(lifted)

    def on_one_device(varying: PyTree, common: tuple[object, ...]) -> T:
        result = lifted(*jax.tree.map(lambda leaf: leaf[0], varying), *common)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

    own, same = mesh.split_by_rows, mesh.replicated
    sharded = jax.shard_map(
        on_one_device,
        mesh=own.mesh,
        in_specs=(own.spec, same.spec),
        out_specs=own.spec,
        check_vma=False,
    )
    return programs.jit(lambda *arguments: sharded(arguments[:3], arguments[3:]))
