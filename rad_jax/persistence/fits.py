"""A fitted model as plain values, for model files and sweep folders."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

from rad_jax import augment, losses, networks
from rad_jax.core import checks
from rad_jax.core.data import Data, Groups
from rad_jax.fitted import Fitted, score
from rad_jax.io import codec
from rad_jax.models.adapters import Linen, Variables
from rad_jax.models.kernels import FeatureMap
from rad_jax.models.linear import LinearFeatures, LinearParams
from rad_jax.models.network import Network, Start
from rad_jax.recipes import behaviours
from rad_jax.recipes import recipe as recipes
from rad_jax.runtime.devices import float64
from rad_jax.solvers.report import Report


@dataclass(frozen=True)
class Absent:
    """Stands for a part of the user's own, as a file holds no code."""

    setting: str
    name: str

    def __call__(self, *_: Any) -> Any:
        raise ValueError(
            f"This model was fitted with your own {self.setting}, {self.name}, which a file can't "
            f"hold. Pass it when loading, as {self.setting}=..."
        )


_CLASSES = (
    *(Absent, FeatureMap, LinearFeatures, LinearParams, Report, Variables, augment.Crop),
    *(networks.MLP, networks.LeNet, networks.Sphere, networks.AllConvolutional),
)
_OPTIMIZERS = ("adam", "adamw", "adagrad", "adabelief", "lion", "rmsprop", "sgd")
_ACTIVATIONS = ("relu", "leaky_relu", "elu", "gelu", "selu", "sigmoid", "silu", "softplus", "tanh")
CODEC = codec.Codec(
    {cls.__name__: cls for cls in _CLASSES}
    | {f"loss {name}": losses.get(name) for name in losses.NAMES}
    | {f"optimizer {name}": getattr(optax, name) for name in _OPTIMIZERS}
    | {f"activation {name}": getattr(nn, name) for name in _ACTIVATIONS}
)


def describe(fitted: Fitted) -> dict[str, Any]:
    """A fit as values that `CODEC` takes. The recipe is the arguments of `shallow` or `deep`."""
    if getattr(fitted.recipe.model, "on_host", False):
        raise TypeError("A baseline's estimator can't be saved without pickle. Use its own tools.")
    if np.ndim(fitted.report.status):
        raise ValueError("This is a stack of fits. Save one: jax.tree.map(lambda a: a[i], fitted).")
    given = recipes.arguments(fitted.recipe.checked())
    start, params = given.pop("start", None), fitted.params
    given = {k: v for k, v in given.items() if v is not None or k == "augment"}
    given = {name: _storable(name, value) for name, value in given.items()}
    is_own = isinstance(given.get("model"), Absent)

    def plain(variables: Any) -> Any:
        """The structure of the user's own variables comes back with their module."""
        if not is_own:
            return variables
        params, state = map(jax.tree.leaves, variables[:2])
        return Variables(params, state, variables.centre)

    return {
        "recipe": "deep" if isinstance(fitted.recipe.model, Network) else "shallow",
        "settings": given,
        "start": start and (plain(start.variables), start.scaling, start.columns),
        "features": fitted.features,
        "params": plain(params),
        "report": fitted.report,
        "row_shape": fitted.row_shape,
        "columns": fitted.columns,
        "brightness": None if fitted.brightness is None else np.asarray(fitted.brightness),
        "probe": _probe_scores(fitted) if is_own else None,
    }


def _storable(setting: str, value: Any) -> Any:
    bare = value.module if isinstance(value, Linen) else value
    try:
        CODEC.encode(bare, {})
    except TypeError:
        text = getattr(value, "__name__", repr(value))
        return Absent(setting, type(value).__name__ if " at 0x" in text else text)
    return bare


def _probe_scores(fitted: Fitted) -> np.ndarray:
    """The scores of `_probe`, whose values needn't be in the range of the training pictures."""
    return np.asarray(score(replace(fitted, brightness=None), _probe(fitted.row_shape)))


def _probe(row_shape: tuple[int, ...]) -> np.ndarray:
    """Rows whose scores tell whether a module is the one that was saved."""
    return np.sin(np.arange(4.0 * np.prod(row_shape)) ** 2).reshape(4, *row_shape)


def rebuild(stored: Mapping[str, Any], own: Mapping[str, Any]) -> Fitted:
    """The fit that `describe` was given. `own` has the user's parts, by setting."""
    if stored["report"].objective.dtype == np.float64 and checks.float_type() == np.float32:
        with float64(True):
            return rebuild(stored, own)
    given, row_shape = stored["settings"], stored["row_shape"]
    absent = {name: part for name, part in given.items() if isinstance(part, Absent)}
    if extra := own.keys() - absent.keys():
        raise ValueError(f"The file holds its own {', '.join(extra)}. Load it without that.")
    if "model" in absent and "model" not in own:
        absent["model"]()
    recipe = (recipes.deep if stored["recipe"] == "deep" else recipes.shallow)(**given | own)
    other_module = ValueError(
        f"model isn't the module that was saved, {getattr(absent.get('model'), 'name', '')}: its "
        "variables or its scores differ. Build it as it was built for fitting."
    )

    def shaped(variables: Any) -> Any:
        if "model" not in absent:
            return variables
        rows = jax.ShapeDtypeStruct((2, *row_shape), checks.float_type())
        like, structure = jax.tree.flatten(
            jax.eval_shape(recipe.model.init, jax.random.key(0), rows)[:2]
        )
        leaves = [*variables.params, *variables.state]
        if [leaf.shape for leaf in leaves] != [leaf.shape for leaf in like]:
            raise other_module
        params, state = jax.tree.unflatten(structure, leaves)
        return Variables(params, state, variables.centre)

    features, params, report = jax.device_put(
        (stored["features"], shaped(stored["params"]), stored["report"])
    )
    if start := stored["start"]:
        recipe = recipe.replace(start=Start(shaped(start[0]), *start[1:]))
    if "model" in absent:  # Scoring mustn't reuse a program from before an edit to the module.
        scoring = replace(recipe, objective=None, solver=recipes.deep().solver)
        sample = Data(_probe(row_shape).astype(checks.float_type()), Groups())
        recipe = behaviours.stamped(recipe, behaviours.Tracer().stamp(scoring, sample))
    described = row_shape, stored["columns"], stored["brightness"], report.objective.dtype.name
    fitted = Fitted(recipe, features, params, report, *described)
    if (probe := stored["probe"]) is not None:
        found, slack = _probe_scores(fitted), 1e-3 * abs(probe).max()
        if not np.allclose(found, probe, rtol=0, atol=slack + 1e-5, equal_nan=True):
            raise other_module
    return fitted


def own_parts(stored: Mapping[str, Any], recipe: recipes.Recipe | None) -> dict[str, Any]:
    """What `rebuild` needs of the recipe that a stored fit was made with, if that is at hand."""
    given = {} if recipe is None else recipes.arguments(recipe)
    return {
        name: part
        for name, part in given.items()
        if isinstance(stored["settings"].get(name), Absent)
    }
