"""A fitted model, and scoring rows with it."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks, lazy_rows, pixels, splits
from rad_jax.core.arrays import ArrayInput, Columns, PyTree, Values
from rad_jax.core.interfaces import Report
from rad_jax.core.lazy_rows import LazyRows
from rad_jax.core.settings import STATIC, pytree
from rad_jax.core.splits import scoring_rows
from rad_jax.core.status import Status
from rad_jax.models.linear import Linear, LinearParams
from rad_jax.models.network import Network, Start
from rad_jax.models.variables import PathTest
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import float64


@pytree
class Fitted:
    """A fitted model, and how its fit went. It is a pytree, so `jax.vmap(fit)` returns a stack.

    Attributes:
        recipe: What was fitted.
        features: What the model keeps of the training rows: their scale, or a kernel's map.
        params: What the solver found. For a network, `params.params` holds its parameters, and
            `params.state` its batch statistics. A baseline's is its estimator.
        report: The solver's report, which the properties below read.
        row_shape: The shape of one training row.
        columns: The training columns' names, if they had any.
        brightness: For pictures, the largest value of a typical training picture.
        dtype: The float type that it was fitted in, and scores in.
    """

    recipe: Recipe
    features: PyTree
    params: PyTree
    report: Report
    row_shape: tuple[int, ...] = field(metadata=STATIC)
    columns: Columns = field(metadata=STATIC)
    brightness: pixels.Brightness = None
    dtype: str = field(default_factory=lambda: checks.float_type().name, metadata=STATIC)

    @property
    def objective(self) -> Array:
        """The risk plus the penalty, where the solver stopped."""
        return self.report.objective

    @property
    def steps(self) -> Array:
        """The number of steps taken: 0 for a closed form."""
        return self.report.steps

    @property
    def status(self) -> Status | Array:
        """A `Status`; for a traced or stacked fit, an array of their numbers."""
        code = self.report.status
        return code if checks.is_traced(code) or code.ndim else Status(int(code))

    @property
    def details(self) -> dict[str, Array]:
        """The values used for settings that were left to the data, and solver's own findings."""
        return self.report.details

    @property
    def history(self) -> dict[str, Array]:
        """The risk and its terms: at every step, or for your own shallow objective, at the end."""
        return self.report.history

    @property
    def weights(self) -> Array:
        """w of a linear model, for the features as given or a kernel's."""
        return self._linear()[1].weights

    @property
    def intercept(self) -> Array:
        """b of a linear model, for the features as given."""
        with _own_precision(self):
            return self._linear()[1].offset - (self.weights * self.features.centre).sum(-1)

    def transform(self, x: ArrayInput) -> Array:
        """The features that a linear model's `weights` apply to.

        Args:
            x: Rows like the training rows.

        Returns:
            φ(x), of shape (rows, weights).

        >>> import rad_jax as rad
        >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
        >>> rad.fit(rad.shallow(), data).transform([[2.0]]).tolist()
        [[2.0]]
        """
        model = self._linear()[0]
        with _own_precision(self, x):
            rows = scoring_rows("x", x, self.row_shape, self.columns, self.brightness)
            return model.transform(self.features.kernel, jnp.asarray(rows))

    def only(self, test: PathTest) -> Start:
        """Part of a deep fit's weights, to give another model as its `start`.

        Args:
            test: A function of a parameter's path, such as ("body", "kernel"), that says whether to
                keep it. A layer's batch statistics go with its parameters.

        Returns:
            Those weights, with the scaling and the columns that they expect of their inputs.

        >>> import rad_jax as rad
        >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
        >>> first = rad.fit(rad.deep(rad.networks.MLP((4,)), steps=2), data)
        >>> list(first.only(lambda path: "Dense_0" in path).variables.params)
        [('Dense_0', 'bias'), ('Dense_0', 'kernel')]
        """
        return self.as_start().only(test)

    def as_start(self) -> Start:
        """A deep fit's variables, with all that they expect of their inputs."""
        if not isinstance(model := self.recipe.model, Network):
            raise TypeError("Only a deep fit has variables to start from.")
        moments = model.pixel_moments(self.row_shape)
        return Start(self.params, self.features, self.columns, self.brightness, moments)

    def _linear(self) -> tuple[Linear, LinearParams]:
        if not isinstance(self.recipe.model, Linear):
            raise AttributeError("Only a linear model has weights and an intercept. See params.")
        return self.recipe.model, self.params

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


def score(fitted: Fitted, x: ArrayInput) -> Values:
    """Score rows with a fitted model. A row's score doesn't depend on the other rows.

    Args:
        fitted: From `fit` or `load`.
        x: Rows like the training rows. If those were frames, a frame's columns are matched by name.
            A memory-mapped file or another indexable array is read a piece at a time.

    Returns:
        One score a row, of shape (n,). High means anomalous. A baseline's or a method's are
        NumPy's, in their own precision.

    >>> import rad_jax as rad
    >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
    >>> (score(rad.fit(rad.shallow(), data), [[0.0], [6.0]]) > 0).tolist()
    [False, True]
    """
    if fitted.report.status.ndim:
        raise ValueError("This is a stack of fits. Use jax.vmap(rad.score, (0, None))(fitted, x).")
    is_whole = fitted.recipe.model.is_on_host or checks.is_traced((fitted, x))
    with _own_precision(fitted, x):
        rows: Values | LazyRows
        if lazy_rows.should_stay_lazy(x) and not is_whole:
            rows = LazyRows.of(x)
            splits.refuse_unlike_training("x", rows, fitted.row_shape, fitted.brightness)
        else:
            rows = scoring_rows("x", x, fitted.row_shape, fitted.columns, fitted.brightness)
        if len(rows) == 0:
            return jnp.zeros(0, checks.float_type())
        if is_whole:
            return _scores_of(fitted, rows[:])
        return _score_in_pieces(fitted, rows)


def _score_in_pieces(fitted: Fitted, rows: Values | LazyRows) -> Array:
    """Pieces of a few standard sizes bound the device's memory and the number of programs."""
    limit = max(1, lazy_rows.PIECE_VALUES // math.prod(fitted.row_shape))
    size = 1 << min(limit.bit_length() - 1, (len(rows) - 1).bit_length())
    scores = np.empty(len(rows), checks.float_type())
    for place, piece in _checked_pieces(rows, size):
        padded = piece if len(piece) == size else np.resize(piece, (size, *fitted.row_shape))
        scores[place] = np.asarray(_scores_of(fitted, padded))[: len(piece)]
    return jax.device_put(scores)


def _checked_pieces(rows: Values | LazyRows, size: int) -> Iterator[tuple[slice, Values]]:
    if isinstance(rows, LazyRows):
        for place, piece in rows.pieces(size):
            checks.refuse_missing("x", piece, first_row=place.start)
            yield place, splits.narrowed("x", piece, place.start)
    else:
        for start in range(0, len(rows), size):
            yield slice(start, start + size), np.asarray(rows)[start : start + size]


def _scores_of(fitted: Fitted, rows: Values) -> Values:
    return predict(fitted.recipe, (fitted.features, rows), fitted.params, Batch())


def predict(recipe: Recipe, shared: tuple[PyTree, Values], params: PyTree, batch: Batch) -> Values:
    """`score` with no checks, for a batch of runs. `shared` is the features and the rows."""
    apply = _apply if recipe.model.is_on_host else batch.lift(_apply)
    return apply(recipe, shared, params)


def _apply(recipe: Recipe, shared: tuple[PyTree, Values], params: PyTree) -> Values:
    features, x = shared
    return recipe.model.apply(features, params, x.astype(checks.float_type()))
