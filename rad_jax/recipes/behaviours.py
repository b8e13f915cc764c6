"""Know the user's own loss, risk, module, optimizer, schedule or augmentation by what it does.

JAX caches a function's program by the function's identity, so it would miss a change to a global,
an attribute or a file that the function reads. Here each such part is traced afresh, with its
gradient, and its traced program is digested. Built-in parts are never traced.
"""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator
from functools import partial

import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from rad_jax import losses, networks
from rad_jax.augment import Crop
from rad_jax.core import checks
from rad_jax.core.data import Data, Groups
from rad_jax.io.fingerprints import digest
from rad_jax.models.adapters import Linen
from rad_jax.models.network import Network
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime import derivatives, programs

OWN_CODE = ("loss", "risk", "model", "optimizer", "schedule", "augment")
"""The settings that can hold code which runs inside a compiled program."""

Rows = jax.ShapeDtypeStruct
_TRACE_NUMBERS = itertools.count()


class Tracer:
    """Digests the behaviour of users' parts, each once. Use a new one for each fit or sweep."""

    def __init__(self) -> None:
        self._found: dict[object, tuple[Callable[[], str], str]] = {}

    def of_recipe(self, recipe: Recipe, data: Data | None) -> dict[str, str]:
        """A digest for each setting that holds the user's code, when it is run on this data.

        A loss alone needs no data.
        """
        own = own_parts(recipe)
        rows = _batch(recipe, data) if data is not None and own.keys() - {"loss"} else None
        return {name: self._of_part(name, part, recipe, rows) for name, part in own.items()}

    def stamp(self, recipe: Recipe, data: Data) -> str | None:
        """What must be equal for a compiled program to serve this recipe again, or None."""
        found = self.of_recipe(recipe, data)
        options = getattr(getattr(recipe.objective, "loss", None), "options", ())
        for place, loss in enumerate(options):  # One program holds all of a grid's losses.
            if not _is_built_in(loss):
                found[f"loss {place}"] = self._of_part("loss", loss, recipe, None)
        found.pop("loss", None)
        return digest(found) if found else None

    def _of_part(self, name: str, part: object, recipe: Recipe, rows: Rows | None) -> str:
        context = (
            [recipe.model.model, recipe.model.embeds] if name in ("model", "optimizer") else []
        )
        key = name, id(part), rows and (rows.shape, rows.dtype), *map(id, context)
        if key not in self._found:
            trace = partial(_digest_of_part, name, part, recipe, rows)
            # JAX recalls the inner functions of jit, scan, cond and checkpoint, but not from one
            # XLA metadata to another. If what it recalls is outdated, a fit would be too.
            with set_xla_metadata(rad_jax_trace=next(_TRACE_NUMBERS)):
                self._found[key] = trace, trace()
            if trace() != self._found[key][1]:
                jax.clear_caches()
                for again, _ in self._found.values():  # So that the next change shows too.
                    again()
        return self._found[key][1]


def own_parts(recipe: Recipe) -> dict[str, object]:
    """The settings of a recipe that hold the user's code, by name. A stack has no one loss."""
    given = {
        name: getattr(part, name)
        for part in recipe.parts
        for name in OWN_CODE
        if hasattr(part, name)
    }
    if (loss := given.pop("loss", None)) is not None and isinstance(loss.index, int):
        given["loss"] = loss.chosen
    return {name: part for name, part in given.items() if not _is_built_in(part)}


def stamped(recipe: Recipe, stamp: str | None) -> Recipe:
    """This recipe, marked so that it shares programs only with recipes of the same `stamp`."""
    return recipe if stamp == recipe._stamp else dataclasses.replace(recipe, _stamp=stamp)


def _is_built_in(part: object) -> bool:
    if part is None or isinstance(part, str) or type(part) is Crop:
        return True
    if isinstance(part, Linen):
        is_ours = type(part.module).__module__ == networks.MLP.__module__
        return is_ours and _is_built_in(getattr(part.module, "activation", None))
    if isinstance(part, losses.Loss):
        return losses.BY_NAME.get(part.name) is part
    return any(getattr(home, getattr(part, "__name__", ""), None) is part for home in (optax, nn))


def _batch(recipe: Recipe, data: Data) -> Rows:
    """The shape of a training batch. With batch_size="all" it varies, and any one will do."""
    size = recipe.solver.batch_size
    return Rows((128 if size == "all" else int(np.sum(size)), *data.x.shape[1:]), data.x.dtype)


def _digest_of_part(name: str, part: object, recipe: Recipe, rows: Rows | None) -> str:
    number, key = Rows((), checks.float_type()), jax.eval_shape(jax.random.key, 0)
    if isinstance(part, losses.Loss):
        facts = part.convex, part.smooth, part.linear_odd, part.b1, part.b2, part.b3
        margins = Rows((8,), number.dtype)
        least_risk = part.least_risk and _traced(part.least_risk, number)
        return digest((facts, least_risk, _traced(lambda z: _with_gradient(part, z), margins)))
    assert rows is not None
    if name == "model":  # An NNX module also brings its weights.
        weights = [leaf for leaf in jax.tree.leaves(part) if not checks.is_traced(leaf)]
        network = dataclasses.replace(recipe.model, start=None)
        return digest((weights, _traced(_use_network, network, key, rows)))
    if name == "optimizer":
        params = jax.eval_shape(
            lambda model, *given: model.init(*given).params, recipe.model, key, rows
        )
        return _traced(partial(_use_optimizer, part), number, params)
    assert callable(part)
    if name == "risk":
        scores, mask = Rows(rows.shape[:1], rows.dtype), Rows(rows.shape[:1], bool)
        return _traced(partial(_with_gradient, part), scores, Groups(mask, mask, mask))
    return _traced(part, *([Rows((), np.int32)] if name == "schedule" else [key, rows]))


def _with_gradient(function: Callable[..., Array], x: object, *others: object) -> object:
    """A function's value and derivative, as a custom rule for the latter can change alone."""
    if isinstance(
        function, losses.Loss
    ):  # The shallow solver uses forward mode, and others reverse.
        with contextlib.suppress(TypeError):
            return jax.jvp(function, (x,), (x,))
    value, pull_back = jax.vjp(lambda x: function(x, *others), x)
    return value, pull_back(value)


def _use_network(network: Network, key: Array, x: Array) -> object:
    variables = network.init(key, x[:2])

    def in_training(params: object) -> tuple[Array, object]:
        return network.forward(None, variables._replace(params=params), x, key)

    scores, pull_back, state = jax.vjp(in_training, variables.params, has_aux=True)
    return pull_back(scores), state, network.forward(None, variables, x, None)


def _use_optimizer(optimizer: object, rate: Array, params: optax.Params) -> object:
    built = optax.with_extra_args_support(optimizer(rate) if callable(optimizer) else optimizer)
    extras = {"value": rate, "grad": params, "value_fn": optax.tree.sum}
    return built.update(params, built.init(params), params, **extras)


def _traced(function: Callable[..., object], *arguments: object) -> str:
    """The digest of a function's program. The new lambda keeps JAX from recalling an old one."""
    program = jax.make_jaxpr(lambda *given: function(*given))(*arguments)
    found = list(_describe(program))
    if any(step.primitive.name == "pure_callback" for step in programs.equations(program)):
        found += _output_on_probe(function, arguments)
    return digest(found)


def _output_on_probe(function: Callable[..., object], arguments: tuple[object, ...]) -> list[str]:
    """What a function gives for made-up arguments, as its Python callbacks can't be traced."""

    def made_up(like: Rows) -> object:
        if jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key):
            return jax.random.key(0)
        return np.sin(np.arange(like.size) ** 2.0).reshape(like.shape).astype(like.dtype)

    given = jax.tree.map(lambda leaf: made_up(leaf) if isinstance(leaf, Rows) else leaf, arguments)
    leaves = [leaf for leaf in jax.tree.leaves(function(*given)) if not checks.is_traced(leaf)]
    return [f"{np.abs(np.asarray(leaf, float)).sum():.5g}" for leaf in leaves]


def _describe(program: Jaxpr | ClosedJaxpr) -> Iterator[object]:
    """Everything that a program computes with, and nothing that differs between processes."""
    yield from map(_as_array, getattr(program, "consts", ()))
    body = getattr(program, "jaxpr", program)
    numbers: dict[object, int] = {}

    def named(variables: list) -> list[object]:
        return [
            _as_array(v.val) if isinstance(v, Literal) else numbers.setdefault(v, len(numbers))
            for v in variables
        ]

    yield named([*body.constvars, *body.invars])
    for equation in body.eqns:
        yield equation.primitive.name, named([*equation.invars, *equation.outvars])
        yield str([variable.aval for variable in equation.outvars])
        for name, value in sorted(equation.params.items()):
            for item in value if type(value) is tuple else [value]:
                if programs.is_program(item):
                    yield from _describe(item)
                elif name == "callback":  # Python that runs later, and can't be traced.
                    yield item
                elif name != "name" and not name.endswith(("_fun", "_thunk", "bwd")):
                    yield name, re.sub(r" at 0x\w+", "", repr(item))
    yield named(body.outvars)


def _as_array(value: Array | np.ndarray | float) -> Array | np.ndarray | None:
    if checks.is_traced(value):  # The user's code holds a value of an enclosing jit, vmap or grad.
        derivatives.refused(value)
        return None
    return value if isinstance(value, jax.Array) else np.asarray(value)
