"""A neural network as a recipe's model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from typing import NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import networks
from rad_jax.core import checks, pixels, scaling
from rad_jax.core.arrays import Columns, Number, PyTree, Values
from rad_jax.core.data import Data
from rad_jax.core.interfaces import Head, Objective, Settings
from rad_jax.core.lazy_rows import LazyRows
from rad_jax.core.settings import STATIC, UNDIGESTED, WithSettings, optional, pytree, setting
from rad_jax.models import adapters
from rad_jax.models.adapters import Adapter, Linen, Output
from rad_jax.models.pieces import map_rows
from rad_jax.models.variables import Path, PathTest, Variables, by_path, filled, overlaid, picked
from rad_jax.networks.architectures import BuiltIn
from rad_jax.runtime import programs
from rad_jax.runtime.batching import SharedInBatch

LARGEST_INPUT = 1e6
"""A network that gets its inputs as given refuses larger ones, from which it couldn't learn."""
SCORING_VALUES = 1 << 17
"""How many input values go through a network at once when scoring."""

Scaling = tuple[Values, Values] | None
"""What is subtracted from a network's inputs, and what they are then multiplied by."""


class Configured(Protocol):
    """A recipe, as far as `start` needs one."""

    @property
    def settings(self) -> Settings:
        """Its settings, by name."""


@runtime_checkable
class Continuable(Protocol):
    """A fit, as far as `start` needs one."""

    @property
    def recipe(self) -> Configured:
        """What was fitted."""

    def as_start(self) -> "Start":
        """Its variables, with all that they expect of their inputs."""


@pytree
class Start(SharedInBatch):
    """All or some of a network's variables to start from, and what they expect of their inputs.

    Attributes:
        variables: Any that they lack start afresh.
        scaling: That of the inputs that they were trained on, if it is known.
        columns: The names of those inputs' columns.
        brightness: That of their pictures. It only serves a check.
        pixel_moments: How their network standardised pixels, if it was built in. That too.
    """

    variables: Variables
    scaling: Scaling
    columns: Columns = field(default=None, metadata=STATIC)
    brightness: pixels.Brightness = field(default=None, metadata=UNDIGESTED)
    pixel_moments: str | None = field(default=None, metadata=STATIC | UNDIGESTED)

    @classmethod
    def parse(cls, name: str, start: object) -> "Start":
        """From a deep fit, a linen module's dict of variables, or a pytree of parameters."""
        if isinstance(start, Start):
            return start
        if isinstance(start, Continuable):
            return start.as_start()
        leaves = jax.tree.leaves(start)
        if not leaves or not all(isinstance(leaf, Values | np.generic | float) for leaf in leaves):
            raise TypeError(f"{name} must be a deep fit, or all or some of a model's variables.")
        if isinstance(start, Mapping) and "params" in start:
            return cls(Linen.wrap(start), None)
        return cls(Variables(start, {}), None)

    def only(self, test: PathTest) -> "Start":
        """The parameters whose paths pass the test, with the statistics of the same layers."""
        params = by_path(picked(self.variables.params, test, "The test"))
        dropped = {path[:-1] for path in by_path(self.variables.params) if path not in params}
        state = {
            path: array
            for path, array in by_path(self.variables.state).items()
            if test(path)
            and {path[:-1], path[1:-1]}.isdisjoint(dropped)  # Linen adds a collection.
        }
        return replace(self, variables=Variables(params, state))

    def __repr__(self) -> str:
        return "weights"


class Pass(NamedTuple):
    """What one run of a network over n rows gives.

    Attributes:
        scores: Shape (n,).
        features: Its inner view of the rows, if it shows one.
        state: Its state afterwards, such as running statistics.
    """

    scores: Array
    features: Array | None
    state: PyTree


def _parse_trainable(name: str, test: object) -> object:
    if not callable(test):
        raise TypeError(
            f"{name} must be a function of a parameter's path, such as "
            f"lambda path: 'head' in path, but is {test!r}."
        )
    return test


@pytree
class Network(WithSettings):
    """Meets `interfaces.Model`. `rad.deep` describes the settings.

    Attributes:
        head: How outputs become scores, if the objective wants several a row.
    """

    model: Adapter | None = setting(optional(adapters.parse))
    start: Start | None = setting(optional(Start.parse))
    trainable: PathTest | None = setting(optional(_parse_trainable), static=True)
    head: Head | None = field(default=None, metadata=STATIC)

    is_on_host = False
    label = ""

    @property
    def columns(self) -> Columns:
        """The columns of the fit that it continues, if any."""
        return None if self.start is None else self.start.columns

    def paired_with(self, objective: Objective) -> Self:
        """This network, with the output that the objective needs."""
        return self if self.head is objective.head else replace(self, head=objective.head)

    def adapter(self, row_shape: tuple[int, ...]) -> Adapter:
        """The network for rows of this shape."""
        return self.model or Linen(networks.default(row_shape, self.head is not None))

    def built_in(self, row_shape: tuple[int, ...]) -> BuiltIn | None:
        """The module, if it is one of `rad.networks` or of a subclass of one."""
        match self.adapter(row_shape):
            case Linen(BuiltIn() as module):
                return module
        return None

    def pixel_moments(self, row_shape: tuple[int, ...]) -> str | None:
        """How a built-in module standardises pixels, as text; or None for a user's own module."""
        module = self.built_in(row_shape)
        return None if module is None else repr(module.traits().pixel_moments)

    def refuse_channel_first(self, row_shape: tuple[int, ...]) -> None:
        """Refuse pictures with the channel first, unless the module flattens or reorders them."""
        if not pixels.has_channel_first(row_shape):
            return
        module = self.built_in(row_shape)
        if self.model is None or (module and module.traits().pools_pictures):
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

    def scaling(self, data: Data) -> Scaling:
        """How to scale the inputs: as `start` expects, by the training rows, or not at all.

        Bare variables for the whole network are taken to expect the features as given.
        """
        if self.start is not None:
            usual = self.start.brightness
            pixels.refuse_other_range("the new data", data.x, usual, data.groups.live)
            if self.start.scaling is not None:
                return self.start.scaling
        module = self.built_in(data.x.shape[1:])
        if module and module.traits().standardize and not self._starts_whole(data.x.shape[1:]):
            fit = _standardizer if isinstance(data.x, LazyRows) else _compiled_standardizer
            return fit(data.x, data.live_weights)
        _refuse_large_inputs(data)
        return None

    def _starts_whole(self, row_shape: tuple[int, ...]) -> bool:
        if self.start is None:
            return False
        params, _ = self.shapes(jax.ShapeDtypeStruct((2, *row_shape), checks.float_type()))
        return by_path(params).keys() <= by_path(self.start.variables.params).keys()

    def init(self, key: Array, x: Array) -> Variables:
        """The variables that training starts from, for rows like `x`, still without a new head."""
        fresh = self.adapter(x.shape[1:]).init(key, x.astype(checks.float_type()))
        if self.start is None:
            return fresh
        if len({self.start.pixel_moments, self.pixel_moments(x.shape[1:])} - {None}) > 1:
            raise ValueError(
                f"`start` was trained with pixel_moments={self.start.pixel_moments}, but this "
                "network has others. Continue with start.recipe.replace(start=start)."
            )
        given = self.start.variables
        if ("params",) in _tops(fresh.params) - _tops(given.params):  # Functions that wrap linen.
            given = Variables({"params": given.params, **given.state}, {}, given.head)
        params, state = overlaid(fresh.params, given.params), overlaid(fresh.state, given.state)
        return Variables(params, state, given.head if self.head else None)

    def with_head(
        self, scale: Scaling, variables: Variables, x: Array, weights: Values
    ) -> Variables:
        """`variables` with the head's state, which it makes of the outputs for the rows `x`."""
        if self.head is None or variables.head is not None:
            return variables
        outputs = _in_pieces(lambda rows: self._output(scale, variables, rows, None).value, x)
        outputs = outputs.reshape(len(x), -1)
        return variables._replace(head=self.head.init(outputs, jnp.asarray(weights, outputs.dtype)))

    def trained_part(self, params: PyTree) -> PyTree:
        """`params`, with None in place of those that `trainable` freezes."""
        return params if self.trainable is None else picked(params, self.trainable, "trainable")

    def with_trained_part(self, variables: Variables, trained: PyTree) -> Variables:
        """`variables`, with these in place of its `trained_part`."""
        is_whole = self.trainable is None
        return variables._replace(params=trained if is_whole else filled(trained, variables.params))

    def forward(self, scale: Scaling, variables: Variables, x: Array, key: Array | None) -> Pass:
        """One pass over the rows `x`. It trains with a key, and evaluates without."""
        output, features, state = self._output(scale, variables, x, key)
        if self.head is not None:
            output = self.head.apply(variables.head, output.reshape(len(x), -1))
        if getattr(output, "shape", None) not in ((len(x),), (len(x), 1)):
            raise ValueError(
                f"The model must give one score a row, but for {len(x)} rows it gave "
                f"{jax.tree.map(jnp.shape, output)}. End it with a dense layer of one output."
            )
        return Pass(output.reshape(len(x)).astype(checks.float_type()), features, state)

    def evaluate(self, scale: Scaling, variables: Variables, x: Values) -> Pass:
        """A pass over any number of rows in bounded memory, as when scoring. It has no state."""

        def of(rows: Array) -> Pass:
            return self.forward(scale, variables, rows, None)._replace(state=None)

        # An accelerator's usual low precision would let a score vary with the size of its batch.
        with jax.default_matmul_precision("highest"):
            return _in_pieces(of, jnp.asarray(x))

    def apply(self, scale: Scaling, variables: Variables, x: Values) -> Array:
        """The scores of the rows of `x`."""
        return self.evaluate(scale, variables, x).scores

    def fresh_variables(self, key: Array, x: Array) -> Variables:
        """New variables with a head, for when only their shapes or the program matter."""
        variables = replace(self, start=None).init(key, x[:2])
        return self.with_head(None, variables, x[:2], jnp.ones(len(x[:2])))

    def shapes(self, x: jax.ShapeDtypeStruct) -> tuple[PyTree, PyTree]:
        """The shapes of the parameters and of the features, for rows like these."""
        return jax.eval_shape(_params_and_features, replace(self, start=None), x)

    def _output(self, scale: Scaling, variables: Variables, x: Array, key: Array | None) -> Output:
        x = x.astype(checks.float_type())
        if scale is not None:
            centre, factor = scale
            x = (x - centre) * factor
        output = self.adapter(x.shape[1:]).apply(variables, x, key)
        if type(output.value) is tuple and len(output.value) == 2:
            output = Output(*output.value, output.state)
        return output._replace(state=jax.tree.map(_in_type_of, variables.state, output.state))


def _tops(tree: PyTree) -> set[Path]:
    return {path[:1] for path in by_path(tree)}


def _params_and_features(network: Network, x: Array) -> tuple[PyTree, PyTree]:
    variables = network.fresh_variables(key := jax.random.key(0), x)
    return variables.params, network.forward(None, variables, x, key).features


def _in_type_of(old: Array, new: Array) -> Array:
    return new if new.dtype == old.dtype else new.astype(old.dtype)


def _in_pieces(function: Callable[[Array], PyTree], x: Array) -> PyTree:
    return map_rows(function, x, max(1, SCORING_VALUES // math.prod(x.shape[1:])))


def _refuse_large_inputs(data: Data) -> None:
    largest: Number
    if not isinstance(data.x, LazyRows):
        largest = jnp.abs(data.x).max()
    elif data.x.dtype.itemsize > 2:
        live = data.x.select(np.flatnonzero(data.groups.live))
        largest = max(max(float(rows.max()), -float(rows.min())) for _, rows in live.pieces())
    else:
        return
    if not checks.is_traced(largest) and largest > LARGEST_INPUT:
        raise ValueError(
            f"This network gets the features as given, and can't learn from values as large as "
            f"{largest:.3g}. Subtract each column's mean and divide by its standard deviation."
        )


def _standardizer(x: Values | LazyRows, weights: Values) -> tuple[Array, Array]:
    """Each value's mean, and one over its spread: its own in a table, and all pixels' in images."""
    mean, variance = map(jnp.asarray, scaling.moments(x, weights))
    return mean, scaling.inverse_spread(
        variance.mean() if pixels.is_image(mean.shape) else variance
    )


_compiled_standardizer = programs.jit(_standardizer)
