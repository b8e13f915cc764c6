"""One interface over Flax's linen and NNX modules and pairs of functions, so that all just work."""

import inspect
import sys
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import flax
import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict
from jax import Array

from rad_jax import networks
from rad_jax.core.arrays import PyTree
from rad_jax.core.settings import STATIC, keyword_defaults, name_of, pytree
from rad_jax.models.variables import Variables
from rad_jax.runtime.batching import SharedInBatch

if TYPE_CHECKING:
    from flax import nnx

_TRAINING_FLAGS = {
    **dict.fromkeys(("train", "training", "is_training"), True),
    **dict.fromkeys(("deterministic", "use_running_average"), False),
}
"""The usual names of a module's mode, and the value of each in training."""


class Output(NamedTuple):
    """What a network gives for some rows.

    Attributes:
        value: What it returns.
        features: What it shows of its inner view of the rows, if anything.
        state: Its state afterwards.
    """

    value: PyTree
    features: Array | None
    state: PyTree


class Adapter(Protocol):
    """A network of any make."""

    def init(self, key: Array, x: Array) -> Variables:
        """The variables to start from, for rows like those of `x`."""

    def apply(self, variables: Variables, x: Array, key: Array | None) -> Output:
        """One pass over the rows `x`. It trains with a key, and evaluates without."""


def parse(name: str, model: object) -> Adapter:
    """The parser of the setting `model`."""
    # NNX is never imported here, as that fails with some pairs of Flax and JAX versions.
    nnx = sys.modules.get("flax.nnx")
    match model:
        case Linen() | Nnx() | Functions():
            return model
        case str():
            return Linen(networks.get(model))
        case nn.Module():
            return Linen.of(model)
        case _ if nnx and isinstance(model, nnx.Module):
            return Nnx.of(model)
        case (init, apply) if callable(init) and callable(apply):
            return Functions(init, apply)
    raise TypeError(
        f"{name} must be an instance of a Flax module, such as rad.networks.MLP(); a pair of "
        f"functions (init, apply); or one of {', '.join(networks.PAPER)}; but is {model!r}."
    )


def _flags(names: Container[str], train: bool) -> dict[str, Any]:
    return {name: value == train for name, value in _TRAINING_FLAGS.items() if name in names}


def _call_flags(module: Callable[..., object], train: bool) -> dict[str, Any]:
    return _flags(inspect.signature(type(module).__call__).parameters, train)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Functions:
    """A network as two plain functions, with no state.

    Attributes:
        initializer: `(key, x) -> params`.
        function: `(params, x) -> scores`. If it has an argument called `key`, that is a random key
            in training, and None when scoring.
    """

    initializer: Callable[[Array, Array], PyTree]
    function: Callable[..., PyTree]

    def init(self, key: Array, x: Array) -> Variables:
        """New variables."""
        return Variables(jax.tree.map(jax.numpy.asarray, self.initializer(key, x)), {})

    def apply(self, variables: Variables, x: Array, key: Array | None) -> Output:
        """One pass."""
        names = keyword_defaults(self.function, "params", "x")
        options = _flags(names, key is not None) | ({"key": key} if "key" in names else {})
        return Output(self.function(variables.params, x, **options), None, {})

    def __hash__(self) -> int:
        return hash(name_of(self.function))

    def __repr__(self) -> str:
        return name_of(self.function)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Linen:
    """A linen module. Equal modules share compiled programs."""

    module: nn.Module

    @classmethod
    def of(cls, module: nn.Module) -> "Linen":
        """Adapt a module, copying its lists: a later change to one would go unnoticed by jit."""
        copies: dict[int, nn.Module] = {}  # A submodule that is used twice shares its weights.

        def copy(node: object) -> object:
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

        return cls(cast(nn.Module, copy(module)))

    def init(self, key: Array, x: Array) -> Variables:
        """New variables."""
        rngs = {"params": key, "dropout": key}
        with nn.intercept_methods(partial(_set_mode, True)):
            return self.wrap(self._in_mode(True).init(rngs, x, **_call_flags(self.module, True)))

    @staticmethod
    def wrap(variables: Mapping[str, PyTree]) -> Variables:
        """`Variables` from linen's dict of collections."""
        state = flax.core.unfreeze(flax.core.freeze(variables))
        params = state.pop("params")
        # What a module sows is a tuple that grows with every call, and no part of its state.
        sown = [
            k for k, v in state.items() if any(type(x) is tuple for x in flatten_dict(v).values())
        ]
        return Variables(params, {k: v for k, v in state.items() if k not in sown})

    def apply(self, variables: Variables, x: Array, key: Array | None) -> Output:
        """One pass. Its features are what the module sows under that name."""
        train = key is not None
        # Streams with other names fall back on "params".
        rngs = None if key is None else {"params": key, "dropout": key}
        with nn.intercept_methods(partial(_set_mode, train)):
            value, state = self._in_mode(train).apply(
                {"params": variables.params, **variables.state},
                x,
                rngs=rngs,
                mutable=[*variables.state, "intermediates"],
                **_call_flags(self.module, train),
            )
        sown = flatten_dict(state.get("intermediates", {}))
        paths = [path for path in sown if path[-1] == "features" and type(sown[path]) is tuple]
        features = sown[min(paths, key=len)][-1] if paths else None
        return Output(value, features, {name: state[name] for name in variables.state})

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


def _set_mode(
    train: bool,
    call: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    context: nn.module.InterceptorContext,
) -> object:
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


@pytree
class Nnx(SharedInBatch):
    """An NNX module, with the weights that it had when the recipe was made."""

    variables: Variables
    graphs: "tuple[nnx.GraphDef, nnx.GraphDef]" = field(metadata=STATIC)
    """For evaluation and for training."""
    name: str = field(metadata=STATIC)

    @classmethod
    def of(cls, module: "nnx.Module") -> "Nnx":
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

    def apply(self, variables: Variables, x: Array, key: Array | None) -> Output:
        """One pass."""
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
        return Output(output, None, state)

    def __repr__(self) -> str:
        return self.name


def _is_variable(node: object) -> bool:
    from flax import nnx

    return isinstance(node, nnx.Variable)
