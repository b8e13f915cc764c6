"""One interface over Flax's linen and NNX modules, so that users' own work unchanged.

An adapter has `init(key, x)`, which gives `Variables`, and `apply(variables, x, key)`, which gives
the output and the new state. It trains if it has a key, and evaluates if that is None.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import flax
import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict
from jax import Array

from rad_jax.core.settings import part

_TRAINING_FLAGS = {
    **dict.fromkeys(("train", "training", "is_training"), True),
    **dict.fromkeys(("deterministic", "use_running_average"), False),
}
"""The usual names of a module's mode, and the value of each in training."""


class Variables(NamedTuple):
    """A network's trained parameters, and its other state, such as batch statistics."""

    params: Any
    state: Any
    centre: Any = None
    """For Deep SAD, the point from which outputs are measured."""


def _flags(names: Any, train: bool) -> dict[str, Any]:
    return {name: value == train for name, value in _TRAINING_FLAGS.items() if name in names}


def _call_flags(module: Any, train: bool) -> dict[str, Any]:
    return _flags(inspect.signature(type(module).__call__).parameters, train)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Linen:
    """A linen module. Equal modules share compiled programs."""

    module: nn.Module

    @classmethod
    def of(cls, module: nn.Module) -> "Linen":
        """Adapt a module, copying its lists: a later change to one would go unnoticed by jit."""
        copies: dict[int, nn.Module] = {}  # A submodule that is used twice shares its weights.

        def copy(node: Any) -> Any:
            if not isinstance(node, nn.Module):
                return node
            if id(node) not in copies:
                names = node.__dataclass_fields__.keys() - {"parent"}
                fields = {name: getattr(node, name) for name in names}
                held = {
                    k: v
                    for k, v in fields.items()
                    if isinstance(v, list | dict | tuple | nn.Module)
                }
                copies[id(node)] = node.clone(**jax.tree.map(copy, held))
            return copies[id(node)]

        return cls(copy(module))

    def init(self, key: Array, x: Array) -> Variables:
        """New variables."""
        rngs = {"params": key, "dropout": key}
        with nn.intercept_methods(partial(_set_mode, True)):
            return self.wrap(self._in_mode(True).init(rngs, x, **_call_flags(self.module, True)))

    @staticmethod
    def wrap(variables: Any) -> Variables:
        """`Variables` from linen's dict of collections."""
        state = flax.core.unfreeze(flax.core.freeze(variables))
        params = state.pop("params")
        # What a module sows is a tuple that grows with every call, and no part of its state.
        sown = [
            k for k, v in state.items() if any(type(x) is tuple for x in flatten_dict(v).values())
        ]
        return Variables(params, {k: v for k, v in state.items() if k not in sown})

    def apply(self, variables: Variables, x: Array, key: Array | None) -> tuple[Any, Any]:
        """The output and the new state."""
        train = key is not None
        # Streams with other names fall back on "params".
        rngs = None if key is None else {"params": key, "dropout": key}
        with nn.intercept_methods(partial(_set_mode, train)):
            return self._in_mode(train).apply(
                {"params": variables.params, **variables.state},
                x,
                rngs=rngs,
                mutable=list(variables.state),
                **_call_flags(self.module, train),
            )

    def _in_mode(self, train: bool) -> nn.Module:
        fields = _flags(self.module.__dataclass_fields__, train)
        return self.module.clone(**fields)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Linen):
            return False
        try:
            return self.module is other.module or bool(self.module == other.module)
        except (TypeError, ValueError):  # A field holds an array.
            return False

    def __hash__(self) -> int:
        return hash(type(self.module))

    def __repr__(self) -> str:
        fields = self.module.__dataclass_fields__
        changed = [
            f"{name}={getattr(value, '__name__', value)}"
            for name, spec in fields.items()
            if name not in ("parent", "name")
            and (value := getattr(self.module, name)) is not spec.default
            and repr(value) != repr(spec.default)
        ]
        return " ".join(f"{type(self.module).__name__}({', '.join(changed)})".split())


def _set_mode(train: bool, call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Give Flax's layers a mode where a module sets none, and never let them train when scoring."""
    layer = context.module
    if context.method_name != "__call__" or not type(layer).__module__.startswith("flax."):
        return call(*args, **kwargs)
    for flag, value in _flags(layer.__dataclass_fields__, train).items():
        if getattr(layer, flag) is not None:
            if not train:
                object.__setattr__(layer, flag, value)
        elif isinstance(layer, nn.BatchNorm | nn.Dropout) and len(args) > 1:
            args = args if train else (args[0], value, *args[2:])
        elif flag in inspect.signature(type(layer).__call__).parameters:
            kwargs = kwargs if train and kwargs.get(flag) is not None else kwargs | {flag: value}
    return call(*args, **kwargs)


@part
class Nnx:
    """An NNX module, with the weights that it had when the recipe was made."""

    variables: Variables
    graphs: tuple[Any, Any] = field(metadata={"static": True})
    """For evaluation and for training."""
    name: str = field(metadata={"static": True})

    shared_in_batch: ClassVar[bool] = True

    @classmethod
    def of(cls, module: Any) -> "Nnx":
        """Adapt a module, and leave it as it was."""
        from flax import nnx

        copy = nnx.clone(module)
        copy.eval()
        evaluating = nnx.graphdef(copy)
        copy.train()
        training, params, *state = nnx.split(copy, nnx.Param, ...)
        variables = jax.tree.map(lambda leaf: leaf, Variables(params, *state))
        return cls(variables, (evaluating, training), type(module).__name__)

    def init(self, key: Array, x: Array) -> Variables:
        """The module's own variables."""
        return self.variables

    def apply(self, variables: Variables, x: Array, key: Array | None) -> tuple[Any, Any]:
        """The output and the new state."""
        from flax import nnx

        train = key is not None
        module = nnx.merge(self.graphs[train], variables.params, variables.state, copy=True)
        if key is not None:
            for index, stream in enumerate(
                jax.tree.leaves(nnx.state(module, nnx.RngKey), is_leaf=_is_variable)
            ):
                stream[...] = jax.random.split(jax.random.fold_in(key, index), stream.shape)
        output = module(x, **_call_flags(module, train))
        state = nnx.split(module, nnx.Param, nnx.Intermediate, ...)[-1]
        before, after = jax.tree.leaves(variables.state), jax.tree.leaves(state)
        if not train and any(old is not new for old, new in zip(before, after, strict=True)):
            raise ValueError(
                f"{self.name} changes its state after eval(), so a row's score would depend on its "
                "batch. Don't fix use_running_average or deterministic in its calls."
            )
        return output, state

    def __repr__(self) -> str:
        return self.name


def _is_variable(node: Any) -> bool:
    from flax import nnx

    return isinstance(node, nnx.Variable)
