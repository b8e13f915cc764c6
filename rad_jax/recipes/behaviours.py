"""Know the user's own objective, loss, model, optimizer or augmentation by what it does.

JAX caches a function's program by the function's identity, so it would miss a change to a global,
an attribute or a file that the function reads. Here each such part is traced again,
and its traced program is digested. A recipe is stamped with those digests, and shares
programs only with recipes of the same stamp. Built-in parts are never traced.
"""

import contextlib
import dataclasses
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
from rad_jax.core.interfaces import Objective, Settings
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
_NEED_SHAPES = "risk", "optimizer", "trainable"
"""The parts that are shown the model's parameters."""

Shape = jax.ShapeDtypeStruct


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
            return digest((weights, _digest_of_use(_use_network, network, _key(), x)))

        return self._once(("model", id(network.model), network.head, x), network, trace)

    def stamp(self, recipe: Recipe, data: Data) -> str | None:
        """What must be equal for a compiled program to serve this recipe again, or None."""
        found = self.of_recipe(recipe, data)
        found.pop("loss", None)
        if choice := _loss_choice(recipe):  # One program holds all of a grid's losses.
            own = (loss for loss in choice.options if not _is_library_code(loss))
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
    own = {name: given[name] for name in OWN_CODE if not _is_library_code(given.get(name))}
    choice = _loss_choice(recipe)
    if choice and isinstance(choice.index, int) and not _is_library_code(choice.chosen):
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


def _is_library_code(part: object) -> bool:
    """Whether a setting's value holds no code but that of rad_jax, Optax or Flax."""
    if part is None or isinstance(part, str) or type(part) is Crop:
        return True
    if isinstance(part, Linen):
        is_ours = type(part.module).__module__ == networks.MLP.__module__
        is_configurable = isinstance(part.module, networks.MLP)
        return is_ours and (not is_configurable or _is_library_code(part.module.activation))
    if isinstance(part, losses.Loss):
        return losses.BY_NAME.get(part.name) is part
    return any(getattr(home, getattr(part, "__name__", ""), None) is part for home in (optax, nn))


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


def _digest_of_part(
    name: str, part: PyTree, recipe: Recipe, rows: Data, params: PyTree, features: PyTree
) -> str:
    """The digest of the part that the setting `name` holds, run as a fit would run it."""
    match name:
        case "risk":
            scores, sizes = Shape(rows.x.shape[:1], rows.x.dtype), GroupSizes._make([_number()] * 3)
            known = {"sizes": sizes, "presence": sizes, "progress": _number(), "key": _key()}
            used = _digest_of_use(_use_objective, part, rows, (scores, params, features), known)
            return digest((used, part.batch_counts(len(rows.x))))
        case "trainable":
            return digest([bool(part(path)) for path in by_path(params)])
        case "optimizer":
            assert isinstance(recipe.model, Network)
            trained = recipe.model.trained_part(params)
            return digest_of_program(partial(_use_optimizer, part), _number(), trained)
        case "schedule":
            return digest_of_program(part, Shape((), np.int32))
        case "augment":
            return digest_of_program(part, _key(), rows.x)
    raise KeyError(name)


def _digest_of_loss(loss: losses.Loss) -> str:
    def with_slope(margins: Array) -> object:
        with contextlib.suppress(TypeError):  # Shallow fits use forward mode, and deep reverse.
            return jax.jvp(loss, (margins,), (margins,))
        return _with_gradient(lambda z: (loss(z), None), margins)

    facts = loss.convex, loss.smooth, loss.linear_odd, loss.b1, loss.b2, loss.b3
    least_risk = loss.least_risk and digest_of_program(loss.least_risk, _number())
    margins = Shape((8,), checks.float_type())
    return digest((facts, least_risk, digest_of_program(loss, margins, with_gradient=with_slope)))


Run = Callable[[Callable[[PyTree], tuple[PyTree, PyTree]], PyTree], object]
"""Calls a function on its input, and returns all that comes of that: perhaps its gradient too."""


def _digest_of_use(use: Callable[..., object], *arguments: object) -> str:
    """The digest of a function whose first argument is a `Run`."""
    plainly = partial(use, lambda function, given: function(given))
    return digest_of_program(plainly, *arguments, with_gradient=partial(use, _with_gradient))


def _with_gradient(function: Callable[[PyTree], tuple[PyTree, PyTree]], given: PyTree) -> object:
    value, pull_back, others = jax.vjp(function, given, has_aux=True)
    return value, pull_back(value), others


def _use_objective(
    run: Run, objective: Objective, rows: Data, inputs: PyTree, known: Settings
) -> object:
    """All that an objective computes, with a stand-in for the model, which is digested apart."""
    settled, decided = objective.settled(known["sizes"])

    def evaluated(inputs: PyTree) -> tuple[Array, PyTree]:
        scores, params, features = inputs

        def score(x: Array, *, train: bool = True) -> Array:
            return jnp.sin(x.reshape(len(x), -1).sum(1) * scores[int(train) - 1])

        step = Step.on(rows, scores, score, params=params, features=features, **known)
        value, terms = settled.evaluate(step)
        return value, (terms, np.frombuffer(repr(list(terms)).encode(), np.uint8))

    found = run(evaluated, inputs), decided, settled.lacks(known["sizes"])
    if (form := objective.linear_form) is None:
        return found
    numbers = {name: value for name, value in settled.arguments.items() if name != "loss"}
    combined = form.combine(jnp.resize(inputs[0], (len(form.means),)), known["sizes"], **numbers)
    return found, combined, np.array(form.means), form.is_clipped


def _use_network(run: Run, network: Network, key: Array, x: Array) -> object:
    variables = network.fresh_variables(key, x)

    def in_training(params: PyTree) -> tuple[PyTree, PyTree]:
        scores, features, state = network.forward(None, variables._replace(params=params), x, key)
        return (scores, features), state

    return run(in_training, variables.params), network.forward(None, variables, x, None)


def _use_optimizer(optimizer: object, rate: Array, params: optax.Params) -> object:
    built = optax.with_extra_args_support(optimizer(rate) if callable(optimizer) else optimizer)
    extras = {"value": rate, "grad": params, "value_fn": optax.tree.sum}
    return built.update(params, built.init(params), params, **extras)
