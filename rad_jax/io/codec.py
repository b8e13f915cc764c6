"""Nested values as JSON plus arrays. Only what a fixed table names can be written or rebuilt."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

Stored = dict[str, Any]
"""What a file holds, by name. Its format says which type each entry has."""


class Codec:
    """Encodes numbers, text, containers and arrays, and these classes and objects by name.

    A class must be a dataclass or a named tuple. Stored files depend on its name here and on its
    fields' names.
    """

    def __init__(self, known: Mapping[str, object]) -> None:
        self.known = known
        self.names = {id(value): name for name, value in known.items()}

    def encode(self, node: object, arrays: dict[str, np.ndarray]) -> object:
        """`node` as JSON, with its arrays added to `arrays`."""
        if id(node) in self.names:
            return {"named": self.names[id(node)]}
        if id(type(node)) in self.names:
            fields = {name: self.encode(getattr(node, name), arrays) for name in _fields(node)}
            return {"class": self.names[id(type(node))], "fields": fields}
        if isinstance(node, np.ndarray | jax.Array):
            return _encode_array(node, arrays)
        node = node.item() if isinstance(node, np.generic) else node
        if node is None or isinstance(node, str | int | float):
            return node
        if isinstance(node, list):
            return [self.encode(item, arrays) for item in node]
        if type(node) is tuple:
            return {"tuple": self.encode(list(node), arrays)}
        if isinstance(node, Mapping):
            return {"dict": self.encode(list(map(list, node.items())), arrays)}
        raise TypeError(f"A file can't hold {node!r}, of type {type(node).__name__}.")

    def decode(self, node: object, arrays: Mapping[str, np.ndarray]) -> Any:  # noqa: ANN401
        """What `encode` was given, with NumPy's arrays for JAX's."""
        match node:
            case list():
                return [self.decode(item, arrays) for item in node]
            case {"named": name}:
                return self.known[name]
            case {"class": name, "fields": fields} if isinstance(cls := self.known[name], type):
                return cls(**{k: self.decode(v, arrays) for k, v in fields.items()})
            case {"tuple": items}:
                return tuple(self.decode(items, arrays))
            case {"dict": pairs}:
                return dict(self.decode(pairs, arrays))
            case {"array": name, "key": impl}:
                return jax.random.wrap_key_data(jnp.asarray(arrays[name]), impl=impl)
            case {"array": name, "bfloat16": True}:
                return arrays[name].astype(jnp.bfloat16)
            case {"array": name}:
                return arrays[name]
            case dict():
                raise ValueError(f"it has an entry with the keys {list(node)}")
        return node


def _fields(node: object) -> list[str]:
    if dataclasses.is_dataclass(node):
        # Every Flax module has a parent, which isn't part of its design.
        return [field.name for field in dataclasses.fields(node) if field.name != "parent"]
    return list(cast(NamedTuple, node)._fields)


def _encode_array(array: np.ndarray | jax.Array, arrays: dict[str, np.ndarray]) -> Stored:
    entry: Stored = {"array": str(len(arrays))}
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        entry["key"], array = str(jax.random.key_impl(array)), jax.random.key_data(array)
    elif array.dtype == jnp.bfloat16:
        entry["bfloat16"], array = True, np.asarray(array, np.float32)
    arrays[entry["array"]] = np.asarray(array)
    return entry


PLAIN = Codec({})
