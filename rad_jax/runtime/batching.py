"""Many runs as one computation: stacks of recipes, and functions lifted over them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rad_jax import losses
from rad_jax.runtime import programs
from rad_jax.runtime.devices import Team

T = TypeVar("T")


def with_common_losses(recipes: Sequence[T]) -> list[T]:
    """The same recipes, each picking its loss from one table, so that they can be stacked."""

    def is_choice(node: Any) -> bool:
        return isinstance(node, losses.Choice)

    choices = filter(is_choice, jax.tree.leaves(recipes, is_leaf=is_choice))
    used = dict.fromkeys(choice.chosen for choice in choices)
    options = tuple(sorted(used, key=lambda loss: loss.name))
    return jax.tree.map(
        lambda node: node.among(options) if is_choice(node) else node,
        list(recipes),
        is_leaf=is_choice,
    )


def stack(recipes: Sequence[T]) -> T:
    """One recipe whose numbers are vectors, for `jax.vmap(rad.fit, (0, None, None))`.

    The recipes may differ in any number and in their loss. A setting that is None in one must be
    None in all.
    """
    recipes = with_common_losses(list(map(_unstamped, recipes)))
    if len({jax.tree.structure(recipe) for recipe in recipes}) != 1:
        raise ValueError(
            "stack needs one or more recipes that differ only in numbers and losses. "
            "rad.sweep takes any mixture."
        )
    return jax.tree.map(lambda *leaves: np.stack(leaves), *recipes)


def _unstamped(recipe: T) -> T:
    """A recipe without the stamp of an earlier fit, which would set it apart from others."""
    return (
        type(recipe)(**vars(recipe) | {"_stamp": None})
        if getattr(recipe, "_stamp", None)
        else recipe
    )


def _is_shared(node: Any) -> bool:
    return getattr(node, "shared_in_batch", False)


def identity(tree: Any) -> tuple[Any, tuple[Any, ...]]:
    """A key that is equal for trees of one structure, with equal numbers and the same objects."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(leaf if np.isscalar(leaf) else id(leaf) for leaf in leaves)


def batch_key(recipe: Any) -> tuple[Any, ...]:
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

    With a team, each of its devices has such a batch of its own, along a further first axis.
    """

    seeds: int = 1
    settings: int = 1
    team: Team | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """Devices, seeds and settings."""
        return len(self.team.devices) if self.team else 1, self.seeds, self.settings

    def lift(self, function: Callable[..., T]) -> Callable[..., T]:
        """Compile `function(recipe, shared, state, *common)` of one run for the whole batch.

        The recipe varies by setting, `shared` by seed, and the state and the result by both.
        """
        return _lift(function, self.seeds > 1, self.settings > 1, self.team)


@functools.cache
def _lift(
    function: Callable[..., T], by_seed: bool, by_setting: bool, team: Team | None
) -> Callable[..., T]:
    @functools.wraps(function)
    def lifted(recipe: Any, shared: Any, state: Any, *common: Any) -> T:
        programs.traced.set()

        def batched(*varying: Any) -> T:
            return function(*varying, *common)

        if by_setting:
            axes = jax.tree.map(lambda x: None if _is_shared(x) else 0, recipe, is_leaf=_is_shared)
            batched = jax.vmap(batched, (axes, None, 0))
        if by_seed:
            batched = jax.vmap(batched, (None, 0, 0))
        return batched(recipe, shared, state)

    if team is None:
        return jax.jit(lifted)

    def on_one_device(varying: Any, common: Any) -> T:
        result = lifted(*jax.tree.map(lambda leaf: leaf[0], varying), *common)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

    own, same = team.shared_out, team.copied
    sharded = jax.shard_map(
        on_one_device,
        mesh=own.mesh,
        in_specs=(own.spec, same.spec),
        out_specs=own.spec,
        check_vma=False,
    )
    return jax.jit(lambda *arguments: sharded(arguments[:3], arguments[3:]))
