"""Fit a recipe to data, and score rows with the result."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks
from rad_jax.core.data import NO_ANOMALY, ONLY_ANOMALIES, Data, scoring_rows
from rad_jax.core.status import ConvergenceWarning, FitError, Status
from rad_jax.fitted import Fitted
from rad_jax.io.fingerprints import Digester, digest, library_digest
from rad_jax.io.locations import PathLike
from rad_jax.persistence.checkpoints import Behaviour, Checkpoint
from rad_jax.recipes import behaviours
from rad_jax.recipes.recipe import Recipe, arguments, fingerprint
from rad_jax.runtime import derivatives, programs
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import Team
from rad_jax.solvers.gradient.descent import Gradient
from rad_jax.solvers.report import Report
from rad_jax.solvers.watch import Watch

T = TypeVar("T")


def fit(
    recipe: Recipe,
    data: Data,
    key: Array | None = None,
    *,
    validation: Data | None = None,
    checkpoint: PathLike | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = True,
) -> Fitted:
    """Fit a recipe to data, using the features as given.

    It is a pure function, and works under jit and vmap. There it can't raise or warn about values,
    so read `status`. It can't be differentiated.

    Args:
        recipe: From `shallow` or `deep`.
        data: From `Data.from_groups`, or a split's `train`.
        key: The source of all randomness. Shallow fits use it only for a kernel's map.
        validation: Partly labeled rows for a deep recipe's early stopping, with an anomaly among
            them. Without them, a recipe with `patience` holds out a fifth of each group.
        checkpoint: A file or URL in which a deep fit keeps its state every few seconds. The same
            call resumes from it, and ends as if it had never stopped.
        devices: Some of `jax.local_devices()`, to share out each batch of a deep fit among.
        progress: Show a progress bar, if a deep fit takes over three seconds.

    Raises:
        FitError: If the objective is unbounded or the solver diverges.

    Warns:
        ConvergenceWarning: If the solver runs out of steps, or a shallow optimum is a constant.

    >>> import rad_jax as rad
    >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
    >>> fitted = rad.fit(rad.shallow(), data)
    >>> print(fitted.status, rad.score(fitted, [[0.0], [6.0]]) > 0)
    converged [False  True]
    """
    if not isinstance(recipe, Recipe) or not isinstance(data, Data):
        raise TypeError("Call fit(recipe, data, key), as in fit(shallow(), Data.from_groups(...)).")
    recipe, data, validation = derivatives.refused((recipe, data, validation))
    recipe, given = recipe.checked(), data
    data, is_valid = given.checked(recipe.columns), given.has_valid_groups()
    _refuse_missing_groups(recipe, data)
    key, brightness = jax.random.key(0) if key is None else checks.as_key(key), data.brightness()
    if validation is not None:
        validation, is_valid = _like(data, validation), is_valid & validation.has_valid_groups()
    is_traced = checks.is_traced((recipe, data, key))
    if (checkpoint is not None or devices is not None) and (
        is_traced or not isinstance(recipe.solver, Gradient)
    ):
        raise ValueError("checkpoint and devices are for deep fits, outside jit and vmap.")
    if not is_traced:
        programs.make_room()
    features, prepared = recipe.solver.prepare(recipe, data.bucketed(), key, validation)
    recipe = behaviours.stamped(recipe, stamp := behaviours.Tracer().stamp(recipe, data))
    watch = Watch(progress)
    if checkpoint is not None:
        identity = digest((fingerprint(arguments(recipe), Digester()), data, key, validation))
        watch = Watch(
            progress, Checkpoint(checkpoint, identity, Behaviour(library_digest(), stamp))
        )
    if devices is None:
        params, report = recipe.solver.solve(recipe, prepared, Batch(), watch)
    else:
        team = Team.of(devices)
        inputs = jax.device_put((recipe, prepared._replace(team=team)), team.copied)
        params, report = jax.device_put(
            recipe.solver.solve(*inputs, Batch(), watch), team.devices[0]
        )
    if is_valid is not True:
        params, report = _voided_unless(is_valid, params, report)
    # The user's own code may have brought in a derivative that the arguments didn't.
    features, params, report = derivatives.refused((features, params, report))
    fitted = Fitted(recipe, features, params, report, data.x.shape[1:], data.columns, brightness)
    if isinstance(status := fitted.status, Status) and not status.ok:
        if not status.usable:
            raise FitError(status.remedy)
        warnings.warn(status.remedy, ConvergenceWarning, stacklevel=2)
    return fitted


def _voided_unless(is_valid: Array | bool, params: T, report: Report) -> tuple[T, Report]:
    """A traced fit can't refuse bad masks, so it reports them, and has no usable numbers."""

    def voided(leaf: Array) -> Array:
        return jnp.where(is_valid, leaf, jnp.nan) if derivatives.is_traced_float(leaf) else leaf

    status = jnp.where(is_valid, report.status, Status.INVALID_GROUPS)
    return jax.tree.map(voided, params), report._replace(
        objective=voided(report.objective), status=status
    )


def _like(data: Data, validation: Data) -> Data:
    """Validation rows with the training rows' columns."""
    validation = validation.checked(data.columns)
    x = scoring_rows("validation", validation.x, data.x.shape[1:], None, data.brightness())
    if not checks.is_traced(validation.groups):
        normal, anomaly, unlabeled = (mask.any() for mask in validation.groups)
        if not (anomaly and (normal or unlabeled)):
            raise ValueError("validation needs a checked anomaly, and normal or unlabeled rows.")
    return Data(x, validation.groups).bucketed()


def _refuse_missing_groups(recipe: Recipe, data: Data) -> None:
    a = getattr(recipe.objective, "a", None)
    if checks.is_traced((a, data.groups)):
        return
    has_normal, has_anomaly, has_pool = (np.asarray(mask).any() for mask in data.groups)
    if not has_anomaly:
        raise ValueError(NO_ANOMALY)
    if not has_normal and not has_pool:
        raise ValueError(ONLY_ANOMALIES)
    if a is not None and a < 1 and not has_normal:
        raise ValueError(f"a={a} needs checked normals, and there are none. Use a=1, or omit a.")
    if a is not None and a > 0 and not has_pool:
        raise ValueError(f"a={a} needs unlabeled rows, and there are none. Use a=0, or omit a.")
