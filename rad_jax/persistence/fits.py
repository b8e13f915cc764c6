"""A fitted model as plain values, for model files and sweep folders."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

import flax.linen as nn
import jax
import numpy as np
import optax

from rad_jax import augment, losses, networks
from rad_jax.core import checks
from rad_jax.core.interfaces import Report, Settings
from rad_jax.fitted import Fitted, score
from rad_jax.io.codec import Codec, Stored
from rad_jax.models.adapters import Linen
from rad_jax.models.kernels import FeatureMap
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.models.network import Network, Start
from rad_jax.models.variables import Variables, by_path
from rad_jax.objectives.definition import Risk
from rad_jax.persistence import migrations
from rad_jax.recipes import behaviours
from rad_jax.recipes.builders import deep, shallow
from rad_jax.recipes.identity import arguments
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime import programs
from rad_jax.runtime.devices import float64


@dataclass(frozen=True)
class Absent:
    """Stands for a part of the user's own, as a file holds no code.

    Attributes:
        setting: The setting that held it.
        name: What it was called.
        is_needed_to_score: Whether loading must be given it: a model, or a risk with a head.
        settings: For a risk, the names of its own.
    """

    setting: str
    name: str
    is_needed_to_score: bool = False
    settings: tuple[str, ...] = ()

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise self.error()

    def error(self) -> ValueError:
        """What to raise when the part is needed."""
        return ValueError(
            f"This model was fitted with your own {self.setting}, {self.name}, which a file can't "
            f"hold. Pass it when loading, as {self.setting}=..."
        )


_CLASSES = (
    *(Absent, FeatureMap, LinearFeatures, LinearParams, Report, Variables, augment.Crop),
    *(networks.MLP, networks.LeNet, networks.Sphere, networks.AllConvolutional),
)
_OPTIMIZERS = ("adam", "adamw", "adagrad", "adabelief", "lion", "rmsprop", "sgd")
_ACTIVATIONS = ("relu", "leaky_relu", "elu", "gelu", "selu", "sigmoid", "silu", "softplus", "tanh")
CODEC = Codec(
    {cls.__name__: cls for cls in _CLASSES}
    | {f"loss {name}": losses.get(name) for name in losses.NAMES}
    | {f"optimizer {name}": getattr(optax, name) for name in _OPTIMIZERS}
    | {f"activation {name}": getattr(nn, name) for name in _ACTIVATIONS}
)


def describe(fitted: Fitted) -> Stored:
    """A fit as values that `CODEC` takes. The recipe is the arguments of `shallow` or `deep`."""
    if fitted.recipe.model.is_on_host:
        raise TypeError(
            "A baseline's estimator or a method's scorer can't be saved without pickle. Use its "
            "own tools on fitted.params."
        )
    if np.ndim(fitted.report.status):
        raise ValueError("This is a stack of fits. Save one: jax.tree.map(lambda a: a[i], fitted).")
    recipe, params = fitted.recipe.checked(), fitted.params
    given, start = _storable_settings(recipe), None
    is_own = any(isinstance(v, Absent) and v.is_needed_to_score for v in given.values())
    if is_own:  # The structure of the user's own variables comes back with their code.
        params = Variables(*map(jax.tree.leaves, params))
    if isinstance(recipe.model, Network) and (first := recipe.model.start):
        flat = first.variables._replace(
            params=by_path(first.variables.params), state=by_path(first.variables.state)
        )
        start = flat, first.scaling, first.columns  # The first three fields of `Start`.
    return {
        "recipe": "deep" if isinstance(recipe.model, Network) else "shallow",
        "settings": given,
        "start": start,
        "features": fitted.features,
        "params": params,
        "report": fitted.report,
        "row_shape": fitted.row_shape,
        "columns": fitted.columns,
        "brightness": None if fitted.brightness is None else np.asarray(fitted.brightness),
        "probe": _probe_scores(fitted) if is_own else None,
    }


def _storable_settings(recipe: Recipe) -> Settings:
    """The settings other than `start`, with `Absent` in place of what a file can't hold."""
    assert recipe.objective is not None
    own_settings, stored = tuple(recipe.objective.arguments), {}
    for name, value in arguments(recipe).items():
        if name == "start" or (value is None and name not in ("augment", *own_settings)):
            continue
        stored[name] = value.module if isinstance(value, Linen) else value
        try:
            CODEC.encode(stored[name], {})
        except TypeError:
            text = getattr(value, "__name__", repr(value))
            text = type(value).__name__ if " at 0x" in text else text
            stored[name] = Absent(name, text, is_needed_to_score=name == "model")
    if isinstance(risk := stored["risk"], Absent):
        stored["risk"] = Absent("risk", risk.name, recipe.objective.head is not None, own_settings)
    return stored


def _probe_scores(fitted: Fitted) -> np.ndarray:
    """The scores of `_probe`, whose values needn't be in the range of the training pictures."""
    return np.asarray(score(replace(fitted, brightness=None), _probe(fitted.row_shape)))


def _probe(row_shape: tuple[int, ...]) -> np.ndarray:
    """Rows whose scores tell whether a module is the one that was saved."""
    return np.sin(np.arange(4.0 * np.prod(row_shape)) ** 2).reshape(4, *row_shape)


def rebuild(stored: Stored, own: Mapping[str, object]) -> Fitted:
    """The fit that `describe` was given. `own` has the user's parts, by setting."""
    if stored["report"].objective.dtype == np.float64 and checks.float_type() == np.float32:
        with float64(True):
            return rebuild(stored, own)
    recipe, needed = _recipe(stored, own)
    row_shape, params, start = stored["row_shape"], stored["params"], stored["start"]
    other_code = ValueError(
        f"{' or '.join(part.setting for part in needed)} isn't the module that was saved, "
        f"{', '.join(part.name for part in needed)}: its variables or its scores differ. Build it "
        "as it was built for fitting."
    )
    stamp = None
    if needed and isinstance(recipe.model, Network):
        rows = jax.ShapeDtypeStruct((4, *row_shape), checks.float_type())
        # Scoring mustn't reuse a program from before an edit to the module.
        stamp = behaviours.Tracer().of_network(recipe, rows)
        with programs.traced_apart(stamp):
            like = jax.eval_shape(recipe.model.fresh_variables, jax.random.key(0), rows)
        leaves, structure = jax.tree.leaves(params), jax.tree.structure(like)
        if list(map(np.shape, leaves)) != [leaf.shape for leaf in jax.tree.leaves(like)]:
            raise other_code
        params = jax.tree.unflatten(structure, leaves)
        if start:
            start = (
                migrations.with_paths(start[0], by_path(like.params), by_path(like.state)),
                *start[1:],
            )
    if start:
        recipe = recipe.replace(start=Start(*start))
    features, params, report = jax.device_put((stored["features"], params, stored["report"]))
    described = row_shape, stored["columns"], stored["brightness"], report.objective.dtype.name
    fitted = Fitted(behaviours.stamped(recipe, stamp), features, params, report, *described)
    if (probe := stored["probe"]) is not None:
        found, slack = _probe_scores(fitted), 1e-3 * abs(probe).max()
        if not np.allclose(found, probe, rtol=0, atol=slack + 1e-5, equal_nan=True):
            raise other_code
    return fitted


def _recipe(stored: Stored, own: Mapping[str, object]) -> tuple[Recipe, list[Absent]]:
    """A stored fit's recipe, still without its `start`, and the user's parts that scoring needs."""
    given: Settings = dict(stored["settings"])
    absent = {name: part for name, part in given.items() if isinstance(part, Absent)}
    if extra := own.keys() - absent.keys():
        raise ValueError(f"The file holds its own {', '.join(extra)}. Load it without that.")
    needed = [part for part in absent.values() if part.is_needed_to_score]
    for part in needed:
        if part.setting not in own:
            raise part.error()
    if risk := absent.get("risk"):  # It keeps its settings, and asks for its code if it is run.
        given["risk"] = Risk(risk, risk.name, defaults=dict.fromkeys(risk.settings))
    given.update(own)
    return (deep if stored["recipe"] == "deep" else shallow)(**given), needed


def own_parts(stored: Stored, recipe: Recipe | None) -> Settings:
    """What `rebuild` needs of the recipe that a stored fit was made with, if that is at hand."""
    given = {} if recipe is None else arguments(recipe)
    return {
        name: part
        for name, part in given.items()
        if isinstance(stored["settings"].get(name), Absent)
    }
