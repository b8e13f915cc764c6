"""Join recipes that differ in numbers and losses into one recipe with a first axis."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from rad_jax.losses import Choice
from rad_jax.recipes.recipe import Recipe


def stack(recipes: Sequence[Recipe]) -> Recipe:
    """Make one recipe of several, for `jax.vmap(rad.fit, (0, None, None))`.

    Args:
        recipes: They may differ in any number and in their loss. A setting that is None in one must
            be None in all.

    Returns:
        A recipe whose numbers are vectors.

    >>> import rad_jax as rad
    >>> stack([rad.shallow(l2=l2) for l2 in (0.1, 1)]).settings["l2"]
    array([0.1, 1. ])
    """
    recipes = with_common_losses([replace(recipe, _stamp=None) for recipe in recipes])
    if len({jax.tree.structure(recipe) for recipe in recipes}) != 1:
        raise ValueError(
            "stack needs one or more recipes that differ only in numbers and losses. "
            "rad.sweep takes any mixture."
        )
    return jax.tree.map(lambda *leaves: np.stack(leaves), *recipes)


def with_common_losses(recipes: Sequence[Recipe]) -> list[Recipe]:
    """The same recipes, each picking its loss from one table, so that they can be stacked."""

    def is_choice(node: object) -> bool:
        return isinstance(node, Choice)

    choices = filter(is_choice, jax.tree.leaves(recipes, is_leaf=is_choice))
    used = dict.fromkeys(choice.chosen for choice in choices)
    options = tuple(sorted(used, key=lambda loss: loss.name))
    return jax.tree.map(
        lambda node: node.among(options) if is_choice(node) else node,
        list(recipes),
        is_leaf=is_choice,
    )
