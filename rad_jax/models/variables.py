"""A network's variables, and the paths by which users pick some of them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import DictKey, GetAttrKey, SequenceKey

from rad_jax.core.arrays import PyTree

Path = tuple[str, ...]
"""The names that lead to one array, such as ("head", "kernel"). List positions are text too."""
PathTest = Callable[[Path], bool]

PATHS_SHOWN = 12
"""A message lists at most this many of a network's paths."""


class Variables(NamedTuple):
    """All that a network holds.

    Attributes:
        params: Its trained parameters.
        state: Its other state, such as batch statistics, by collection.
        head: The state of the objective's `Head`, if it has one.
    """

    params: PyTree
    state: PyTree
    head: PyTree = None


def by_path(tree: PyTree) -> dict[Path, Array]:
    """A pytree's arrays in their order, by path. A dict that this gave has the same paths."""
    return {_path(keys): leaf for keys, leaf in jax.tree.leaves_with_path(tree)}


def _path(keys: tuple[object, ...]) -> Path:
    names: list[object] = []
    for key in keys:
        match key:
            case DictKey():
                names += key.key if isinstance(key.key, tuple) else [key.key]
            case SequenceKey():
                names.append(key.idx)
            case GetAttrKey() if key.name != "value":  # NNX wraps each array in a variable.
                names.append(key.name)
            case GetAttrKey():
                pass
            case _:
                names.append(key)
    return tuple(map(str, names))


def picked(params: PyTree, test: PathTest, setting: str) -> PyTree:
    """`params` with None in place of each array whose path fails the test. One must pass."""
    kept = jax.tree.map_with_path(lambda keys, leaf: leaf if test(_path(keys)) else None, params)
    if not jax.tree.leaves(kept):
        raise ValueError(f"{setting} picks none of the parameters. {_listing(params)}")
    return kept


def filled(some: PyTree, whole: PyTree) -> PyTree:
    """The inverse of `picked`: `some`, with the arrays that it lacks taken from `whole`."""
    return jax.tree.map(lambda old, new: old if new is None else new, whole, some)


def overlaid(fresh: PyTree, given: PyTree) -> PyTree:
    """`fresh`, with the arrays of `given` in place of those at the same paths."""
    arrays, new = by_path(fresh), by_path(given)
    for path, array in new.items():
        if path not in arrays or jnp.shape(arrays[path]) != jnp.shape(array):
            here = f"shape {jnp.shape(arrays[path])}" if path in arrays else "no such array"
            raise ValueError(
                f"The variables in `start` don't fit this model and these rows: {path} has shape "
                f"{jnp.shape(array)}, and the model has {here}. Leave it out, as with "
                f"fitted.only(...), or pass the model that it came from. {_listing(fresh)}"
            )
        if jnp.issubdtype(jnp.result_type(array), jnp.integer):  # As when it was typed by hand.
            new[path] = jnp.asarray(array, arrays[path].dtype)
    leaves = [new.get(path, array) for path, array in arrays.items()]
    return jax.tree.unflatten(jax.tree.structure(fresh), leaves)


def _listing(tree: PyTree) -> str:
    paths = list(map(str, by_path(tree)))
    return f"Its paths are: {', '.join(paths[:PATHS_SHOWN])}{', ...' * (len(paths) > PATHS_SHOWN)}."
