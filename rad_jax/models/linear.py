"""The linear model, on the features as given or on a kernel's."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from rad_jax.core.data import Data
from rad_jax.core.settings import one_of, optional, part, real, setting, whole
from rad_jax.models import kernels
from rad_jax.models.pieces import map_rows

_parse_intercept = one_of("free", "penalized", "none", penalised="penalized", absent="none")


class LinearParams(NamedTuple):
    """score = <weights, φ - centre> + offset. Centring keeps large offsets from costing digits."""

    weights: Array
    offset: Array


class LinearFeatures(NamedTuple):
    """What a linear model keeps of its training rows."""

    kernel: kernels.FeatureMap | None
    centre: Array


@part
class Linear:
    """score = <w, φ(x)> + b. Rows of any shape are flattened. `rad.shallow` has the settings."""

    intercept: str = setting(_parse_intercept, static=True)
    features: str | None = setting(optional(one_of(*kernels.NAMES)), static=True)
    width: Any = setting(optional(real(0, ends="()")))
    approximation: str | None = setting(optional(one_of(*kernels.COMPONENTS)), static=True)
    components: int | None = setting(optional(whole(1, 10_000)), static=True)
    degree: int | None = setting(optional(whole(1, 10)), static=True)

    # The width changes the features, so only runs with one width can share them.
    shared_in_batch: ClassVar[bool] = True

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

    def size(self, data: Data) -> int:
        """The number of features that get a weight."""
        return self._kernel().components if self.features else math.prod(data.x.shape[1:])

    def fit_map(self, data: Data, key: Array) -> kernels.FeatureMap | None:
        """The kernel's feature map, if there is one."""
        return kernels.fit(self._kernel(), self.width, data, key) if self.features else None

    def transform(self, feature_map: kernels.FeatureMap | None, x: Array) -> Array:
        """φ of each row."""
        x = x if x.ndim == 2 else x.reshape(len(x), -1)
        return x if feature_map is None else kernels.transform(self._kernel(), feature_map, x)

    def apply(self, features: LinearFeatures, params: LinearParams, x: Array) -> Array:
        """The scores of the rows of `x`."""

        def of(rows: Array) -> Array:
            centred = self.transform(features.kernel, rows) - features.centre
            return jnp.inner(params.weights, centred, precision="highest") + params.offset

        return of(x) if features.kernel is None else map_rows(of, x, kernels.ROWS_AT_ONCE)
