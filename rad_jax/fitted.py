"""A fitted model, and scoring rows with it."""

import contextlib
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks
from rad_jax.core.data import scoring_rows
from rad_jax.core.settings import part
from rad_jax.core.status import Status
from rad_jax.models.linear import LinearParams
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import float64
from rad_jax.solvers.report import Report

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
        brightness: For pictures, the largest value of a typical training picture.
        dtype: The float type that it was fitted in, and scores in.
    """

    recipe: Recipe
    features: Any
    params: Any
    report: Report
    row_shape: tuple[int, ...] = field(metadata={"static": True})
    columns: checks.Columns = field(metadata={"static": True})
    brightness: Array | np.float32 | None = None
    dtype: str = field(default_factory=lambda: checks.float_type().name, metadata={"static": True})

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
        with _own_precision(self):
            return self._linear().offset - (self.weights * self.features.centre).sum(-1)

    def transform(self, x: Any) -> Array:
        """φ(x) of a linear model: the features that `weights` apply to."""
        self._linear()
        with _own_precision(self, x):
            rows = scoring_rows("x", x, self.row_shape, self.columns, self.brightness)
            return self.recipe.model.transform(self.features.kernel, jnp.asarray(rows))

    def _linear(self) -> LinearParams:
        if not isinstance(self.params, LinearParams):
            raise AttributeError("Only a linear model has weights and an intercept. See params.")
        return self.params

    def __repr__(self) -> str:
        return f"Fitted(status={self.status!s}, objective={self.objective!s}, steps={self.steps})"


def _own_precision(fitted: Fitted, x: object = None) -> contextlib.AbstractContextManager[object]:
    """A block in which a float64 model computes in float64, even if the caller has that off."""
    if fitted.dtype == "float32":
        return contextlib.nullcontext()
    is_off = checks.float_type() == np.float32
    if fitted.report.objective.dtype == np.float32 or (is_off and checks.is_traced(x)):
        raise ValueError(
            "This model was fitted in float64, which JAX rounds to float32 under jit or on "
            "unpickling. First call jax.config.update('jax_enable_x64', True)."
        )
    return float64(True)


def score(fitted: Fitted, x: Any) -> Array:
    """One score a row of `x`, of shape (n,). High means anomalous.

    A row's score doesn't depend on the other rows. If the model was fitted on frames, a frame's
    columns are matched by name.
    """
    if fitted.report.status.ndim:
        raise ValueError("This is a stack of fits. Use jax.vmap(rad.score, (0, None))(fitted, x).")
    with _own_precision(fitted, x):
        rows = scoring_rows("x", x, fitted.row_shape, fitted.columns, fitted.brightness)
        return _score_in_pieces(fitted, rows)


def _score_in_pieces(fitted: Fitted, rows: Any) -> Array:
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
