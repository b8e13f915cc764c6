"""A neural network as a recipe's model."""

import math
import sys
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import networks
from rad_jax.core import checks, pixels
from rad_jax.core.data import Data, inverse_spread
from rad_jax.core.sampling import RowIndex
from rad_jax.core.settings import UNDIGESTED, optional, part, setting
from rad_jax.models.adapters import Linen, Nnx, Variables
from rad_jax.models.pieces import map_rows
from rad_jax.runtime import programs

LARGEST_INPUT = 1e6
SCORING_VALUES = 1 << 17
"""How many input values go through a network at once when scoring."""


def _parse_module(name: str, module: Any) -> Linen | Nnx:
    if isinstance(module, Linen | Nnx):
        return module
    if isinstance(module, str):
        return Linen(networks.get(module))
    if isinstance(module, nn.Module):
        return Linen.of(module)
    # NNX is never imported here, as that fails with some pairs of Flax and JAX versions.
    if (nnx := sys.modules.get("flax.nnx")) and isinstance(module, nnx.Module):
        return Nnx.of(module)
    raise TypeError(
        f"{name} must be an instance of a Flax module, such as rad.networks.MLP(), or one of "
        f"{', '.join(networks.PAPER)}, but is {module!r}."
    )


@part
class Start:
    """Trained variables to continue from, and the input scaling that they expect."""

    variables: Variables
    scaling: Any
    columns: checks.Columns = field(default=None, metadata={"static": True})
    brightness: Array | None = field(default=None, metadata=UNDIGESTED)
    """That of the pictures that the variables were trained on, which only serves a check."""
    pixel_moments: str | None = field(default=None, metadata={"static": True, **UNDIGESTED})
    """How their network standardised pixels, if it was built in. That too only serves a check."""

    shared_in_batch: ClassVar[bool] = True

    @classmethod
    def parse(cls, name: str, start: Any) -> "Start":
        """From a deep fit, or from a linen module's dict of variables."""
        if isinstance(start, cls):
            return start
        if isinstance(getattr(start, "params", None), Variables):
            moments = start.recipe.model.pixel_moments(start.row_shape)
            return cls(start.params, start.features, start.columns, start.brightness, moments)
        if isinstance(start, Mapping) and "params" in start:
            return cls(Linen.wrap(start), None)
        raise TypeError(f"{name} must be a deep fit, or linen variables with a 'params' entry.")

    def __repr__(self) -> str:
        return "weights"


@part
class Network:
    """A Flax module, or None for one that suits the rows, and optionally its starting weights."""

    model: Linen | Nnx | None = setting(optional(_parse_module))
    start: Start | None = setting(optional(Start.parse))
    embeds: bool = field(default=False, metadata={"static": True})
    """Whether the score is the output's squared distance from a centre, as in Deep SAD."""

    def paired_with(self, objective: Any) -> Self:
        """This network, with the output that the objective needs."""
        return replace(self, embeds=objective.risk == "deep_sad")

    def adapter(self, row_shape: tuple[int, ...]) -> Linen | Nnx:
        """The network for rows of this shape."""
        return Linen(networks.default(row_shape, self.embeds)) if self.model is None else self.model

    def built_in(self, row_shape: tuple[int, ...]) -> nn.Module | None:
        """The module, if it is one of `rad.networks` or of a subclass of one."""
        module = getattr(self.adapter(row_shape), "module", None)
        homes = {cls.__module__ for cls in type(module).__mro__}
        return module if networks.MLP.__module__ in homes else None

    def pixel_moments(self, row_shape: tuple[int, ...]) -> str | None:
        """A built-in module's setting of that name, as text; or None for a user's own module."""
        module = self.built_in(row_shape)
        return None if module is None else repr(getattr(module, "pixel_moments", None))

    def refuse_channel_first(self, row_shape: tuple[int, ...]) -> None:
        """Refuse pictures with the channel first, unless the module flattens or reorders them."""
        if not pixels.has_channel_first(row_shape):
            return
        if self.model is None or getattr(self.built_in(row_shape), "channels", None):
            is_misread = True
        else:
            rows = jax.ShapeDtypeStruct((2, *row_shape), checks.float_type())
            program = jax.make_jaxpr(lambda x: self.init(jax.random.key(0), x))(rows)
            is_misread = any(
                getattr(step.invars[0].aval, "shape", None) == rows.shape
                and step.params["dimension_numbers"].lhs_spec[1] == len(row_shape)
                for step in programs.equations(program)
                if step.primitive is jax.lax.conv_general_dilated_p
            )
        if is_misread:
            raise ValueError(
                f"The rows have shape {row_shape}. {pixels.CHANNEL_FIRST} If they aren't "
                "pictures, pass a model that suits them, such as rad.networks.MLP()."
            )

    def scaling(self, data: Data) -> Any:
        """What is subtracted from the inputs and what they are then multiplied by, or None."""
        if self.start is not None:
            pixels.refuse_other_range(
                "the new data", data.x[: data.count_rows()], self.start.brightness
            )
        if self.start is not None and self.start.scaling is not None:
            return self.start.scaling
        if self.start is None and getattr(self.built_in(data.x.shape[1:]), "standardize", False):
            return _standardizer(data)
        largest = jnp.abs(data.x).max()
        if not checks.is_traced(largest) and largest > LARGEST_INPUT:
            raise ValueError(
                f"This network gets the features as given, and can't learn from values as large as "
                f"{largest:.3g}. Subtract each column's mean and divide by its standard deviation."
            )
        return None

    def init(self, key: Array, x: Array) -> Variables:
        """The variables that training starts from."""
        fresh = self.adapter(x.shape[1:]).init(key, x)
        if self.start is None:
            return fresh
        if len({self.start.pixel_moments, self.pixel_moments(x.shape[1:])} - {None}) > 1:
            raise ValueError(
                f"`start` was trained with pixel_moments={self.start.pixel_moments}, but this "
                "network has others. Continue with start.recipe.replace(start=start)."
            )
        given = self.start.variables._replace(centre=None)
        if jax.tree.map(jnp.shape, given) != jax.tree.map(jnp.shape, fresh):
            raise ValueError(
                "The variables in `start` don't fit this model and these rows. Pass the model "
                "that they came from, and all of their collections."
            )
        return self.start.variables if self.embeds else given

    def centred(self, scaling: Any, variables: Variables, x: Array, index: RowIndex) -> Variables:
        """`variables` with Deep SAD's centre: the mean output, kept at least 0.1 from zero."""
        if not self.embeds or variables.centre is not None:
            return variables
        outputs = _in_pieces(lambda rows: self._output(scaling, variables, rows, None)[0], x)
        is_live = jnp.arange(len(x)) < index.sizes.sum()
        mean = outputs.reshape(len(x), -1)[index.rows].mean(0, where=is_live[:, None])
        return variables._replace(centre=jnp.copysign(jnp.maximum(abs(mean), 0.1), mean))

    def _output(self, scaling: Any, variables: Variables, x: Array, key: Array | None) -> Any:
        if scaling is not None:
            x = (x - scaling[0]) * scaling[1]
        output, state = self.adapter(x.shape[1:]).apply(variables, x, key)
        return output, jax.tree.map(_in_type_of, variables.state, state)

    def forward(self, scaling: Any, variables: Variables, x: Array, key: Array | None) -> Any:
        """One pass: the scores and the new state. It trains with a key, and evaluates without."""
        output, state = self._output(scaling, variables, x, key)
        if self.embeds:
            centre = 0 if variables.centre is None else variables.centre
            output = ((output.reshape(len(x), -1) - centre) ** 2).sum(1)
        if getattr(output, "shape", None) not in ((len(x),), (len(x), 1)):
            raise ValueError(
                f"The model must give one score a row, but for {len(x)} rows it gave "
                f"{jax.tree.map(jnp.shape, output)}. End it with a dense layer of one output."
            )
        return checks.as_vector("The model's output", output).astype(x.dtype), state

    def apply(self, scaling: Any, variables: Variables, x: Array) -> Array:
        """The scores of the rows of `x`."""
        # An accelerator's usual low precision would let a score vary with the size of its batch.
        with jax.default_matmul_precision("highest"):
            return _in_pieces(lambda rows: self.forward(scaling, variables, rows, None)[0], x)


def _in_type_of(old: Array, new: Array) -> Array:
    return new if new.dtype == old.dtype else new.astype(old.dtype)


def _in_pieces(function: Any, x: Array) -> Array:
    return map_rows(function, x, max(1, SCORING_VALUES // math.prod(x.shape[1:])))


@jax.jit
def _standardizer(data: Data) -> tuple[Array, Array]:
    """Each value's mean, and one over its spread: its own in a table, and all pixels' in images."""
    mean, variance = data.moments()
    if pixels.is_image(mean.shape):
        variance = variance.mean()
    return mean, inverse_spread(variance)
