"""The linear model, on the features as given or on a kernel's."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core.arrays import Number, Values
from rad_jax.core.data import Data
from rad_jax.core.interfaces import Objective
from rad_jax.core.settings import WithSettings, one_of, optional, pytree, real, setting, whole
from rad_jax.models import kernels
from rad_jax.models.pieces import map_rows
from rad_jax.runtime.batching import SharedInBatch

_parse_intercept = one_of("free", "penalized", "none", penalised="penalized", absent="none")


class LinearParams(NamedTuple):
    """score = <weights, φ - centre> + offset. Centring keeps large offsets from costing digits."""

    weights: Array
    offset: Array


class LinearFeatures(NamedTuple):
    """What a linear model keeps of its training rows: any kernel's map, and the centre of φ."""

    kernel: kernels.FeatureMap | None
    centre: Array


@pytree
class Linear(WithSettings, SharedInBatch):
    """Meets `interfaces.Model`, with score = <w, φ(x)> + b. `rad.shallow` has the settings.

    Rows of any shape are flattened. The width changes the features, so only runs with one width can
    share a batch.
    """

    intercept: str = setting(_parse_intercept, static=True)
    features: str | None = setting(optional(one_of(*kernels.NAMES)), static=True)
    width: Number | None = setting(optional(real(0, ends="()")))
    approximation: str | None = setting(optional(one_of(*kernels.COMPONENTS)), static=True)
    components: int | None = setting(optional(whole(1, 10_000)), static=True)
    degree: int | None = setting(optional(whole(1, 10)), static=True)

    columns = None
    is_on_host = False
    label = ""

    @property
    def has_intercept(self) -> bool:
        """Whether b is fitted."""
        return self.intercept != "none"

    def paired_with(self, objective: Objective) -> Self:
        """This model, which has one output whatever the objective."""
        return self

    def check(self) -> None:
        """Refuse settings that would have no effect."""
        if self.degree is not None and self.features != "polynomial":
            raise ValueError("degree is for features='polynomial'.")
        of_kernel = self.width, self.approximation, self.components
        if self.features is None and any(value is not None for value in of_kernel):
            raise ValueError("width, approximation and components need a kernel. Set features.")
        if self.features == "sigmoid" and self.approximation == "random":
            raise ValueError("The sigmoid kernel has no random features. Use 'nystrom'.")

    def _kernel(self) -> kernels.Kernel:
        approximation = self.approximation or "nystrom"
        components = self.components or kernels.COMPONENTS[approximation]
        return kernels.Kernel(str(self.features), approximation, components, self.degree or 3)

    def size(self, row_shape: tuple[int, ...]) -> int:
        """The number of features that get a weight."""
        return self._kernel().components if self.features else math.prod(row_shape)

    def shapes(self, x: jax.ShapeDtypeStruct) -> tuple[LinearParams, jax.ShapeDtypeStruct]:
        """The shapes of the parameters and of φ, for rows like these."""
        size = self.size(x.shape[1:])
        params = (jax.ShapeDtypeStruct(shape, x.dtype) for shape in [(size,), ()])
        return LinearParams._make(params), jax.ShapeDtypeStruct((x.shape[0], size), x.dtype)

    def fit_map(self, data: Data, key: Array) -> kernels.FeatureMap | None:
        """The kernel's feature map, if there is one."""
        return kernels.fit(self._kernel(), self.width, data, key) if self.features else None

    def transform(self, feature_map: kernels.FeatureMap | None, x: Array) -> Array:
        """φ of each row."""
        x = x if x.ndim == 2 else x.reshape(len(x), -1)
        return x if feature_map is None else kernels.transform(self._kernel(), feature_map, x)

    def apply(self, features: LinearFeatures, params: LinearParams, x: Values) -> Array:
        """The scores of the rows of `x`."""

        def of(rows: Array) -> Array:
            centred = self.transform(features.kernel, rows) - features.centre
            return jnp.inner(params.weights, centred, precision="highest") + params.offset

        rows = jnp.asarray(x)
        return of(rows) if features.kernel is None else map_rows(of, rows, kernels.ROWS_AT_ONCE)
