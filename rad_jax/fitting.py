"""Fit a recipe to data, and score rows with the result."""

import warnings
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import checks, programs
from rad_jax.archives import PathLike
from rad_jax.batching import Batch
from rad_jax.data import NO_ANOMALY, ONLY_ANOMALIES, Data, scoring_rows
from rad_jax.devices import Team
from rad_jax.fingerprints import Digester, digest
from rad_jax.models.linear import LinearParams
from rad_jax.recipes import Recipe, fingerprint
from rad_jax.settings import part
from rad_jax.solvers.gradient import Gradient
from rad_jax.solvers.report import Report
from rad_jax.solvers.watch import Checkpoint, Watch
from rad_jax.status import ConvergenceWarning, FitError, Status

PIECE_BYTES = 1 << 22


@part
class Fitted:
    """A fitted model, and how its fit went. It is a pytree, so `jax.vmap(fit)` returns a stack.

    Attributes:
        recipe: What was fitted.
        features: What the model keeps of the training rows: their scale, or a kernel's map.
        params: What the solver found.
        report: The solver's report, which the properties below read.
        row_shape: The shape of one training row.
        columns: The training columns' names, if they had any.
    """

    recipe: Recipe
    features: Any
    params: Any
    report: Report
    row_shape: tuple[int, ...] = field(metadata={"static": True})
    columns: checks.Columns = field(metadata={"static": True})

    @property
    def objective(self) -> Array:
        """The risk plus the penalty, where the solver stopped."""
        return self.report.objective

    @property
    def steps(self) -> Array:
        """The number of steps taken: 0 for a closed form."""
        return self.report.steps

    @property
    def status(self) -> Any:
        """A `Status`; for a traced or stacked fit, an array of their numbers."""
        code = self.report.status
        return code if checks.is_traced(code) or code.ndim else Status(int(code))

    @property
    def details(self) -> dict[str, Array]:
        """The values used for settings that were left to the data, and solver's own findings."""
        return self.report.details

    @property
    def history(self) -> dict[str, Array]:
        """A deep fit's risk, its terms, and whether the bracket was negative, at every step."""
        return self.report.history

    @property
    def weights(self) -> Array:
        """w of a linear model, for the features as given or a kernel's."""
        return self._linear().weights

    @property
    def intercept(self) -> Array:
        """b of a linear model, for the features as given."""
        return self._linear().offset - (self.weights * self.features.centre).sum(-1)

    def transform(self, x: Any) -> Array:
        """φ(x) of a linear model: the features that `weights` apply to."""
        self._linear()
        rows = scoring_rows("x", x, self.row_shape, self.columns)
        return self.recipe.model.transform(self.features.kernel, jnp.asarray(rows))

    def _linear(self) -> LinearParams:
        if not isinstance(self.params, LinearParams):
            raise AttributeError("Only a linear model has weights and an intercept. See params.")
        return self.params

    def __repr__(self) -> str:
        return f"Fitted(status={self.status!s}, objective={self.objective!s}, steps={self.steps})"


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
    so read `status`.

    Args:
        recipe: From `shallow` or `deep`.
        data: From `Data.from_groups`, or a split's `train`.
        key: The source of all randomness. Shallow fits use it only for a kernel's map.
        validation: Partly labeled rows for a deep recipe's early stopping, with an anomaly among
            them. Without them, a recipe with `patience` holds out a fifth of each group.
        checkpoint: A file in which a deep fit keeps its state every few seconds. The same call
            resumes from it, and ends as if it had never stopped.
        devices: Some of `jax.local_devices()`, to share out each batch of a deep fit among.
        progress: Show a progress bar, if a deep fit takes over three seconds.

    Raises:
        FitError: If the objective is unbounded or the solver diverges.

    >>> import rad_jax as rad
    >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
    >>> fitted = rad.fit(rad.shallow(), data)
    >>> print(fitted.status, rad.score(fitted, [[0.0], [6.0]]) > 0)
    converged [False  True]
    """
    if not isinstance(recipe, Recipe) or not isinstance(data, Data):
        raise TypeError("Call fit(recipe, data, key), as in fit(shallow(), Data.from_groups(...)).")
    recipe, data = recipe.checked(), data.checked(recipe.columns)
    _refuse_missing_groups(recipe, data)
    key = jax.random.key(0) if key is None else checks.as_key(key)
    if validation is not None:
        validation = _like(data, validation)
    is_traced = checks.is_traced((recipe, data, key))
    if (checkpoint is not None or devices is not None) and (
        is_traced or not isinstance(recipe.solver, Gradient)
    ):
        raise ValueError("checkpoint and devices are for deep fits, outside jit and vmap.")
    if not is_traced:
        programs.make_room()
    watch = Watch(progress)
    if checkpoint is not None:
        identity = digest((fingerprint(recipe, Digester()), data, key, validation))
        watch = Watch(progress, Checkpoint(checkpoint, identity))
    features, prepared = recipe.solver.prepare(recipe, data.bucketed(), key, validation)
    if devices is None:
        params, report = recipe.solver.solve(recipe, prepared, Batch(), watch)
    else:
        team = Team.of(devices)
        inputs = jax.device_put((recipe, prepared._replace(team=team)), team.copied)
        params, report = jax.device_put(
            recipe.solver.solve(*inputs, Batch(), watch), team.devices[0]
        )
    fitted = Fitted(recipe, features, params, report, data.x.shape[1:], data.columns)
    if isinstance(status := fitted.status, Status) and not status.ok:
        if not status.usable:
            raise FitError(status.remedy)
        warnings.warn(status.remedy, ConvergenceWarning, stacklevel=2)
    return fitted


def _like(data: Data, validation: Data) -> Data:
    """Validation rows with the training rows' columns."""
    validation = validation.checked(data.columns)
    x = scoring_rows("validation", validation.x, data.x.shape[1:], None)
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


def score(fitted: Fitted, x: Any) -> Array:
    """One score a row of `x`, of shape (n,). High means anomalous.

    A row's score doesn't depend on the other rows. If the model was fitted on frames, a frame's
    columns are matched by name.
    """
    if fitted.report.status.ndim:
        raise ValueError("This is a stack of fits. Use jax.vmap(rad.score, (0, None))(fitted, x).")
    rows = scoring_rows("x", x, fitted.row_shape, fitted.columns)

    def of(rows: Any) -> Array:
        return predict(fitted.recipe, (fitted.features, rows), fitted.params, Batch())

    if len(rows) == 0:
        return jnp.zeros(0, rows.dtype)
    if checks.is_traced((fitted, rows)):
        return of(rows)
    # Pieces of a few standard sizes bound the device's memory and the number of programs.
    limit = max(1, PIECE_BYTES // rows[0].nbytes)
    size = 1 << min(limit.bit_length() - 1, (len(rows) - 1).bit_length())
    rows, scores = np.asarray(rows), np.empty(len(rows), rows.dtype)
    for start in range(0, len(rows), size):
        piece = rows[start : start + size]
        padded = piece if len(piece) == size else np.resize(piece, (size, *rows.shape[1:]))
        scores[start : start + size] = np.asarray(of(padded))[: len(piece)]
    return jax.device_put(scores)


def predict(recipe: Recipe, shared: tuple[Any, Array], params: Any, batch: Batch) -> Any:
    """`score` with no checks, for a batch of runs. `shared` is the features and the rows."""
    apply = _apply if getattr(recipe.model, "on_host", False) else batch.lift(_apply)
    return apply(recipe, shared, params)


def _apply(recipe: Recipe, shared: tuple[Any, Array], params: Any) -> Array:
    features, x = shared
    return recipe.model.apply(features, params, x)
