"""`fit`: check a user's recipe and data, hand them to the solver, and explain the outcome."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks, lazy_rows
from rad_jax.core.arrays import Flag
from rad_jax.core.data import Data
from rad_jax.core.groups import NO_ANOMALY, ONLY_ANOMALIES, Group, Groups
from rad_jax.core.interfaces import Report
from rad_jax.core.splits import refuse_unlike_training
from rad_jax.core.status import ConvergenceWarning, FitError, Status
from rad_jax.fitted import Fitted
from rad_jax.io.fingerprints import Digester, library_digest
from rad_jax.io.locations import PathLike
from rad_jax.persistence import migrations
from rad_jax.persistence.checkpoints import Behaviour, Checkpoint
from rad_jax.recipes import behaviours
from rad_jax.recipes.identity import arguments, fingerprint
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime import derivatives, programs
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import DeviceMesh
from rad_jax.runtime.watch import Watch

T = TypeVar("T")

_GROUP_NAMES = Groups("checked normals", "checked anomalies", "unlabeled rows")


def fit(
    recipe: Recipe,
    data: Data,
    key: Array | None = None,
    *,
    validation: Data | None = None,
    checkpoint: PathLike | None = None,
    devices: Sequence[jax.Device] | None = None,
    progress: bool = True,
) -> Fitted:
    """Fit a recipe to data, using the features as given.

    It is a pure function, and works under jit and vmap. There it can't raise or warn about values,
    so read `status`. It can't be differentiated.

    Args:
        recipe: From `shallow`, `deep`, `baseline` or `method`.
        data: From `Data.from_groups`, or a split's `train`. A deep fit streams rows that are in a
            memory-mapped file or another indexable array.
        key: The source of all randomness, by default `jax.random.key(0)`.
        validation: Partly labeled rows for a deep recipe's early stopping, with an anomaly among
            them. Without them, a recipe with `patience` holds out a fifth of each group.
        checkpoint: A file or URL in which a deep fit keeps its state every few seconds. The same
            call resumes from it, and ends as if it had never stopped.
        devices: Some of `jax.local_devices()`, to share out each batch of a deep fit among.
        progress: Show a progress bar, if a deep fit takes over three seconds.

    Returns:
        The `Fitted` model, for `score`.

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
    recipe, is_valid = recipe.checked(), _is_valid(data)
    data = data.checked(recipe.columns, lazily=recipe.solver.takes_steps)
    _refuse_missing_groups(recipe, data)
    key, brightness = jax.random.key(0) if key is None else checks.as_key(key), data.brightness()
    if validation is not None:
        validation, is_valid = _like(data, validation), is_valid & _is_valid(validation)
    is_traced = checks.is_traced((recipe, data, key))
    if (checkpoint is not None or devices is not None) and (
        is_traced or not recipe.solver.takes_steps
    ):
        raise ValueError("checkpoint and devices are for deep fits, outside jit and vmap.")
    if not is_traced:
        programs.make_room()
    recipe = behaviours.stamped(recipe, behaviours.Tracer().stamp(recipe, data))
    features, prepared = recipe.solver.prepare(recipe, recipe.solver.arrange(data), key, validation)
    watch = Watch(
        progress,
        None if checkpoint is None else _checkpoint(checkpoint, recipe, data, key, validation),
        data_parallel=None if devices is None else DeviceMesh.of(devices),
    )
    params, report = recipe.solver.solve(recipe, prepared, Batch(), watch)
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


def _is_valid(data: Data) -> Flag:
    """Whether traced masks and weights, which can't be refused, would pass the checks."""
    is_valid = data.groups.are_valid(checks.count_of(data.x), data.head)
    if checks.is_traced(data.weights):
        is_valid &= (jnp.asarray(data.weights) >= 0).all()
    return is_valid


def _checkpoint(
    path: PathLike, recipe: Recipe, data: Data, key: Array, validation: Data | None
) -> Checkpoint:
    digester, given = Digester(), arguments(recipe)
    identities = [
        digester((fingerprint(its_arguments, digester), data, key, validation))
        for its_arguments in (given, *migrations.earlier_arguments(given))
    ]
    return Checkpoint(path, identities, Behaviour(library_digest(), recipe.stamp))


def _voided_unless(is_valid: Flag, params: T, report: Report) -> tuple[T, Report]:
    """A traced fit can't refuse bad masks, so it reports them, and has no usable numbers."""

    def voided(leaf: Array) -> Array:
        return jnp.where(is_valid, leaf, jnp.nan) if derivatives.is_traced_float(leaf) else leaf

    status = jnp.where(is_valid, report.status, Status.INVALID_GROUPS)
    return jax.tree.map(voided, params), report._replace(
        objective=voided(report.objective), status=status
    )


def _like(data: Data, validation: Data) -> Data:
    """Validation rows with the training rows' columns."""
    validation = validation.checked(data.columns, lazily=lazy_rows.is_stored(validation.x))
    refuse_unlike_training("validation", validation.x, data.x.shape[1:], data.brightness())
    if not checks.is_traced(validation.groups):
        normal, anomaly, unlabeled = (mask.any() for mask in validation.groups)
        if not (anomaly and (normal or unlabeled)):
            raise ValueError("validation needs a checked anomaly, and normal or unlabeled rows.")
    return replace(validation, head=None, full=False).bucketed()


def _refuse_missing_groups(recipe: Recipe, data: Data) -> None:
    if checks.is_traced((recipe.objective, data.groups)):
        return
    sizes = Groups(*map(np.asarray, data.groups)).sizes()
    if not sizes.anomaly:
        raise ValueError(NO_ANOMALY)
    if sizes.anomaly == sizes.total:
        raise ValueError(ONLY_ANOMALIES)
    if (objective := recipe.objective) is None:
        return
    for group, is_lacking in zip(Group, objective.settled(sizes)[0].lacks(sizes), strict=True):
        if not checks.is_traced(is_lacking) and is_lacking:
            raise ValueError(
                f"With these settings, risk={objective.name!r} needs {_GROUP_NAMES[group]}, and "
                f"there are none. {objective.remedy(group)}"
            )
