"""Know the user's own objective, loss, model, optimizer or augmentation by what it does.

JAX caches a function's program by the function's identity, so it would miss a change to a global,
an attribute or a file that the function reads. Here each such part is traced afresh, with its
gradient, and its traced program is digested. A recipe is stamped with those digests, and shares
programs only with recipes of the same stamp. Built-in parts are never traced.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Hashable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from rad_jax import losses, networks
from rad_jax.augment import Crop
from rad_jax.core import checks
from rad_jax.core.arrays import PyTree
from rad_jax.core.data import Data
from rad_jax.core.groups import GroupSizes
from rad_jax.core.interfaces import Objective, Terms
from rad_jax.core.step import Step
from rad_jax.io.fingerprints import digest
from rad_jax.models.adapters import Linen
from rad_jax.models.network import Network
from rad_jax.models.variables import by_path
from rad_jax.recipes.program_digests import digest_of_program
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime import programs
from rad_jax.solvers.gradient.descent import Gradient

OWN_CODE = ("model", "trainable", "optimizer", "schedule", "augment")
"""The settings of a model or a solver that can hold code which shapes a compiled program."""

Shape = jax.ShapeDtypeStruct
_TRACE_NUMBERS = itertools.count()


class Tracer:
    """Digests the behaviour of users' parts, each once. Use a new one for each fit or sweep."""

    def __init__(self) -> None:
        self._found: dict[Hashable, tuple[object, str]] = {}

    def of_recipe(self, recipe: Recipe, data: Data | None) -> dict[str, str]:
        """A digest for each setting that holds the user's code, when it is run on this data.

        A loss alone needs no data.
        """
        own = own_parts(recipe)
        found = {"loss": self._of_loss(own.pop("loss"))} if "loss" in own else {}
        if not own:
            return found
        assert data is not None
        rows, model = _example_rows(recipe, data), recipe.model
        if "model" in own:
            del own["model"]
            found["model"] = self.of_network(recipe, rows.x)
        for name, part in own.items():
            context = jax.tree.structure((model, rows, part)), *jax.tree.leaves(rows)

            def trace(name: str = name, part: object = part) -> str:
                with programs.traced_apart(found.get("model")):
                    shapes = model.shapes(rows.x) if name in _NEED_SHAPES else (None, None)
                with _afresh():
                    return _digest_of_part(name, part, recipe, rows, *shapes)

            identity = None if name == "risk" else id(part)  # A risk's numbers are no part of it.
            found[name] = self._once((name, identity, *context), part, trace)
        return found

    def of_network(self, recipe: Recipe, x: Shape) -> str:
        """The digest of a deep recipe's network, on rows like these."""
        assert isinstance(recipe.model, Network)
        network = dataclasses.replace(recipe.model, start=None)

        def trace() -> str:  # An NNX module also brings its weights.
            weights = [leaf for leaf in jax.tree.leaves(network) if not checks.is_traced(leaf)]
            with _afresh():
                return digest((weights, digest_of_program(_use_network, network, _key(), x)))

        return self._once(("model", id(network.model), network.head, x), network, trace)

    def stamp(self, recipe: Recipe, data: Data) -> str | None:
        """What must be equal for a compiled program to serve this recipe again, or None."""
        found = self.of_recipe(recipe, data)
        found.pop("loss", None)
        if choice := _loss_choice(recipe):  # One program holds all of a grid's losses.
            own = (loss for loss in choice.options if not _is_built_in(loss))
            found |= {f"loss {place}": self._of_loss(loss) for place, loss in enumerate(own)}
        return digest(found) if found else None

    def _of_loss(self, loss: object) -> str:
        assert isinstance(loss, losses.Loss)
        return self._once(("loss", id(loss)), loss, partial(_digest_of_loss, loss))

    def _once(self, key: Hashable, part: object, trace: Callable[[], str]) -> str:
        if key not in self._found:
            self._found[key] = part, trace()  # Holding the part keeps its id from being reused.
        return self._found[key][1]


def own_parts(recipe: Recipe) -> dict[str, object]:
    """The parts of a recipe that hold the user's traceable code, by their settings' names."""
    if recipe.objective is None:
        return {}
    given = recipe.model.settings | recipe.solver.settings
    own = {name: given[name] for name in OWN_CODE if not _is_built_in(given.get(name))}
    choice = _loss_choice(recipe)
    if choice and isinstance(choice.index, int) and not _is_built_in(choice.chosen):
        own["loss"] = choice.chosen  # A stack has no one loss.
    if not isinstance(recipe.objective.settings.get("risk"), str):
        own["risk"] = recipe.objective
        if recipe.objective.head is not None:
            own["model"] = given["model"]
    return own


def stamped(recipe: Recipe, stamp: str | None) -> Recipe:
    """This recipe, marked so that it shares programs only with recipes of the same `stamp`."""
    return recipe if stamp == recipe.stamp else dataclasses.replace(recipe, _stamp=stamp)


def _loss_choice(recipe: Recipe) -> losses.Choice | None:
    loss = recipe.objective and recipe.objective.arguments.get("loss")
    return loss if isinstance(loss, losses.Choice) else None


def _is_built_in(part: object) -> bool:
    if part is None or isinstance(part, str) or type(part) is Crop:
        return True
    if isinstance(part, Linen):
        is_ours = type(part.module).__module__ == networks.MLP.__module__
        is_configurable = isinstance(part.module, networks.MLP)
        return is_ours and (not is_configurable or _is_built_in(part.module.activation))
    if isinstance(part, losses.Loss):
        return losses.BY_NAME.get(part.name) is part
    return any(getattr(home, getattr(part, "__name__", ""), None) is part for home in (optax, nn))


def _afresh() -> contextlib.AbstractContextManager[object]:
    """A block in which JAX recalls no earlier trace."""
    return programs.traced_apart(f"probe {next(_TRACE_NUMBERS)}")


def _key() -> Shape:
    return jax.eval_shape(jax.random.key, 0)


def _number() -> Shape:
    return Shape((), checks.float_type())


def _example_rows(recipe: Recipe, data: Data) -> Data:
    """The shapes of the rows that the objective is shown at once."""
    count = data.count_rows() or len(data.x)
    solver = recipe.solver
    if isinstance(solver, Gradient) and solver.batch_size != "all" and recipe.objective:
        count = int(np.sum(solver.drawn_size(recipe.objective, data)))
    rows = Data(None, data.groups.checked(len(data.x)), weights=data.weights, extras=data.extras)
    rows = jax.tree.map(lambda values: Shape((count, *values.shape[1:]), values.dtype), rows)
    return dataclasses.replace(rows, x=Shape((count, *data.x.shape[1:]), checks.float_type()))


_NEED_SHAPES = "risk", "optimizer", "trainable"


def _digest_of_part(
    name: str, part: PyTree, recipe: Recipe, rows: Data, params: PyTree, features: PyTree
) -> str:
    match name:
        case "risk":
            sizes, inputs = (
                GroupSizes._make([_number()] * 3),
                (Shape(rows.x.shape[:1], rows.x.dtype), params, features),
            )
            used = digest_of_program(
                _use_objective, part, rows, inputs, sizes, sizes, _number(), _key()
            )
            return digest((used, part.batch_counts(len(rows.x))))
        case "trainable":
            return digest([bool(part(path)) for path in by_path(params)])
        case "optimizer":
            assert isinstance(recipe.model, Network)
            trained = recipe.model.trained_part(params)
            return digest_of_program(partial(_use_optimizer, part), _number(), trained)
        case "schedule":
            return digest_of_program(part, Shape((), np.int32))
    return digest_of_program(part, _key(), rows.x)


def _digest_of_loss(loss: losses.Loss) -> str:
    def with_slope(margins: Array) -> object:
        """A custom rule for the derivative can change alone."""
        with contextlib.suppress(
            TypeError
        ):  # Shallow fits use forward mode, and deep ones reverse.
            return jax.jvp(loss, (margins,), (margins,))
        value, pull_back = jax.vjp(loss, margins)
        return value, pull_back(value)

    facts = loss.convex, loss.smooth, loss.linear_odd, loss.b1, loss.b2, loss.b3
    with _afresh():
        least_risk = loss.least_risk and digest_of_program(loss.least_risk, _number())
        return digest(
            (facts, least_risk, digest_of_program(with_slope, Shape((8,), _number().dtype)))
        )


def _use_objective(
    objective: Objective,
    rows: Data,
    inputs: tuple[Array, PyTree, PyTree],
    sizes: GroupSizes,
    presence: GroupSizes,
    progress: Array,
    key: Array,
) -> object:
    """All that an objective computes, with a stand-in for the model, which is digested apart."""
    settled, decided = objective.settled(sizes)

    def evaluated(scores: Array, params: PyTree, features: PyTree) -> tuple[Array, Terms]:
        def score(x: Array, *, train: bool = True) -> Array:
            return jnp.sin(x.reshape(len(x), -1).sum(1) * scores[int(train) - 1])

        known = {"sizes": sizes, "presence": presence, "progress": progress, "features": features}
        return settled.evaluate(Step.on(rows, scores, score, key=key, params=params, **known))

    value, pull_back, terms = jax.vjp(evaluated, *inputs, has_aux=True)
    names = np.frombuffer(repr(list(terms)).encode(), np.uint8)
    return value, pull_back(value), terms, names, decided, settled.lacks(sizes)


def _use_network(network: Network, key: Array, x: Array) -> object:
    variables = network.fresh_variables(key, x)

    def in_training(params: PyTree) -> tuple[object, object]:
        scores, features, state = network.forward(None, variables._replace(params=params), x, key)
        return (scores, features), state

    outputs, pull_back, state = jax.vjp(in_training, variables.params, has_aux=True)
    return pull_back(outputs), state, network.forward(None, variables, x, None)


def _use_optimizer(optimizer: object, rate: Array, params: optax.Params) -> object:
    built = optax.with_extra_args_support(optimizer(rate) if callable(optimizer) else optimizer)
    extras = {"value": rate, "grad": params, "value_fn": optax.tree.sum}
    return built.update(params, built.init(params), params, **extras)
