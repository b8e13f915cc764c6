"""The built-in networks. Each sows its last hidden layer as "features", for objectives to use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rad_jax.core.pixels import is_image
from rad_jax.core.settings import refuse_unknown
from rad_jax.networks.layers import Norm, PooledConv, initializers

PixelMoments = tuple[Sequence[float], Sequence[float]]
"""The means and the standard deviations of pixels: one of each, or one a channel."""


class Traits(NamedTuple):
    """How a built-in network wants its inputs.

    Attributes:
        standardize: Whether a fit should centre and scale them by the training rows.
        pixel_moments: The fixed moments that it standardises them by itself, if any.
        pools_pictures: Whether it has `LeNet`'s convolutions, which take the channel to be last.
    """

    standardize: bool = False
    pixel_moments: PixelMoments | None = None
    pools_pictures: bool = False


class BuiltIn(nn.Module):
    """The base of the networks here, by which a fit knows them and their subclasses."""

    @nn.nowrap
    def traits(self) -> Traits:
        """What a fit needs to know of it."""
        raise NotImplementedError


class MLP(BuiltIn):
    """Dense layers on flattened rows.

    Attributes:
        widths: The hidden layers' sizes.
        batch_norm: Put batch norm after each hidden layer, in place of its bias.
        dropout: The share of each hidden layer's outputs that is dropped in training.
        activation: The hidden layers' nonlinearity.
        standardize: Have `fit` centre and scale the inputs by the training rows.
        bias: Give the layers biases, and batch norm its scale and shift.
        outputs: More than one is for Deep SAD.
        pixel_moments: Fixed means and standard deviations to standardise the inputs by.
        initial_weights: None to start as Flax's layers do, or "pytorch".
    """

    widths: Sequence[int] = (64, 64)
    batch_norm: bool = False
    dropout: float = 0.0
    activation: Callable[[Array], Array] = nn.relu
    standardize: bool = True
    bias: bool = True
    outputs: int = 1
    pixel_moments: PixelMoments | None = None
    initial_weights: str | None = None

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        x = _standardized(x, self.pixel_moments).reshape(len(x), -1)
        for width in self.widths:
            x = _dense(x, width, self.bias and not self.batch_norm, self.initial_weights)
            if self.batch_norm:
                x = Norm(affine=self.bias)(x, train)
            x = nn.Dropout(self.dropout, deterministic=not train)(self.activation(x))
        self.sow("intermediates", "features", x)
        return _output(x, self.outputs, self.bias, self.initial_weights)

    @nn.nowrap
    def traits(self) -> Traits:
        """What a fit needs to know of it."""
        return Traits(self.standardize, self.pixel_moments)


class LeNet(BuiltIn):
    """5×5 convolutions with 2×2 max pooling, then dense layers. It has no biases.

    Every hidden layer has batch norm, with no scale or shift, and a leaky ReLU. The default sizes
    are those of the paper's network for MNIST.

    Attributes:
        channels: The convolutions' sizes.
        widths: The hidden dense layers' sizes.
        dropout: The share of each dense layer's inputs that is dropped in training.
        outputs: More than one is for Deep SAD.
        pixel_moments, initial_weights: As in `MLP`.
        epsilon: What batch norm adds to a variance, by default 1e-5.
    """

    channels: Sequence[int] = (8, 4)
    widths: Sequence[int] = (32,)
    dropout: float = 0.0
    outputs: int = 1
    pixel_moments: PixelMoments | None = None
    initial_weights: str | None = None
    epsilon: float | None = None

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        x, style = _standardized(x, self.pixel_moments), self.initial_weights
        x = _pooled_features(x, self.channels, train, self.epsilon, style)
        drop = nn.Dropout(self.dropout, deterministic=not train)
        for width in self.widths:
            x = nn.leaky_relu(
                Norm(epsilon=self.epsilon)(_dense(drop(x), width, False, style), train)
            )
        self.sow("intermediates", "features", x)
        return _output(drop(x), self.outputs, False, style)

    @nn.nowrap
    def traits(self) -> Traits:
        """What a fit needs to know of it."""
        return Traits(False, self.pixel_moments, bool(self.channels))


class AllConvolutional(BuiltIn):
    """The paper's network for CIFAR-10.

    Attributes:
        convolutions: Each one's channels, kernel size and stride. Batch norm and ReLU follow each.
        widths: The hidden dense layers' sizes.
        pixel_moments, initial_weights: As in `MLP`.
    """

    convolutions: Sequence[tuple[int, int, int]] = (
        *((96, 3, 1), (96, 3, 1), (96, 3, 2)),
        *((192, 3, 1), (192, 3, 1), (192, 3, 2)),
        *((192, 3, 1), (192, 1, 1), (10, 1, 1)),
    )
    widths: Sequence[int] = (1000, 1000)
    pixel_moments: PixelMoments | None = None
    initial_weights: str | None = None

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        x = _standardized(_as_images(x, smallest=1), self.pixel_moments)
        for channels, size, stride in self.convolutions:
            start = initializers(self.initial_weights, size**2 * x.shape[-1])
            x = nn.Conv(channels, (size, size), stride, size // 2, use_bias=False, **start)(x)
            x = nn.relu(Norm(affine=True)(x, train))
        return MLP(self.widths, initial_weights=self.initial_weights)(x, train)

    @nn.nowrap
    def traits(self) -> Traits:
        """What a fit needs to know of it."""
        return Traits(False, self.pixel_moments)


class Sphere(BuiltIn):
    """A score that grows with the distance from a centre, in a learned space.

    Training draws normal rows to the centre. So a row unlike any that was seen tends to land far
    from it, where a linear output would be as likely to call it normal as not. The space is a
    linear map of the standardised inputs and of the features that the hidden layers make of them.

    Attributes:
        channels: The sizes of convolutions like `LeNet`'s, for images.
        widths: The hidden dense layers' sizes.
        size: The dimension of the space.
        standardize: Have `fit` centre and scale the inputs by the training rows.
    """

    channels: Sequence[int] = ()
    widths: Sequence[int] = ()
    size: int = 64
    standardize: bool = True

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        flat = x.reshape(len(x), -1)
        features = _pooled_features(x, self.channels, train) if self.channels else flat
        for width in self.widths:
            features = nn.relu(nn.Dense(width)(features))
        point = nn.Dense(self.size)(features) + nn.Dense(self.size, use_bias=False)(flat)
        self.sow("intermediates", "features", point)
        distance = jnp.sqrt((point**2).mean(1) + 1e-3)
        return 4 * (distance - 1) + self.param("offset", nn.initializers.zeros, ())

    @nn.nowrap
    def traits(self) -> Traits:
        """What a fit needs to know of it."""
        return Traits(self.standardize, None, bool(self.channels))


def _standardized(x: Array, moments: PixelMoments | None) -> Array:
    if moments is None:
        return x
    mean, deviation = (jnp.asarray(values) for values in moments)
    if len(mean) != x.shape[-1]:  # Grey pictures, for a network that was made for colour.
        mean, deviation = mean.mean(), deviation.mean()
    return (x - mean) / deviation


def _dense(x: Array, width: int, bias: bool, initial_weights: str | None) -> Array:
    return nn.Dense(width, use_bias=bias, **initializers(initial_weights, x.shape[-1]))(x)


def _output(x: Array, outputs: int, bias: bool, initial_weights: str | None) -> Array:
    x = _dense(x, outputs, bias, initial_weights)
    return x[:, 0] if outputs == 1 else x


def _pooled_features(
    x: Array,
    channels: Sequence[int],
    train: bool,
    epsilon: float | None = None,
    initial_weights: str | None = None,
) -> Array:
    x = _as_images(x, smallest=2 ** len(channels)).transpose(1, 2, 3, 0)
    for count in channels:
        x = nn.leaky_relu(PooledConv(count, epsilon, initial_weights)(x, train))
    return x.reshape(-1, x.shape[-1]).T


def _as_images(x: Array, smallest: int) -> Array:
    if x.ndim not in (3, 4) or min(x.shape[1:3]) < smallest:
        raise ValueError(
            "This network takes images of shape (height, width) or (height, width, channels), at "
            f"least {smallest} pixels a side, but a row has shape {x.shape[1:]}. Reshape the "
            "rows, or use rad.networks.MLP."
        )
    return x.reshape(*x.shape[:3], -1)


_GREY = (0.1307,), (0.3081,)  # MNIST's, which the authors use for Fashion-MNIST too.
_COLOUR = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's.
_LENET = LeNet(pixel_moments=_GREY, initial_weights="pytorch", epsilon=1e-4)

PAPER: dict[str, nn.Module] = {
    "mnist_lenet": _LENET,
    "fashion_mnist_lenet": _LENET.clone(channels=(16, 32), widths=(128, 64)),
    "mlp": MLP(
        (300,) * 4,
        batch_norm=True,
        standardize=False,
        pixel_moments=_GREY,
        initial_weights="pytorch",
    ),
    "cifar10_all_convolutional": AllConvolutional(pixel_moments=_COLOUR, initial_weights="pytorch"),
}
"""The paper's networks, for pixels in 0 to 1. Their names can be given as `model`."""


def get(name: str) -> nn.Module:
    """Look up one of the paper's networks.

    Args:
        name: One of the keys of `PAPER`.

    Returns:
        The module.

    >>> get("mnist_lenet").channels
    (8, 4)
    """
    refuse_unknown("network", [name], PAPER)
    return PAPER[name]


def default(row_shape: tuple[int, ...], embeds: bool = False) -> nn.Module:
    """The network that `rad.deep()` uses if it is given none.

    Args:
        row_shape: The shape of one row. Pictures get convolutions.
        embeds: Whether the objective has a head, as Deep SAD has. The network then has 32 outputs
            and no biases.

    Returns:
        The module.

    >>> default((28, 28, 1)).channels, default((20,), embeds=True).outputs
    ((8, 16), 32)
    """
    if embeds and is_image(row_shape):
        return LeNet((8, 16), (), outputs=32)
    if embeds:
        return MLP(batch_norm=True, bias=False, outputs=32)
    return Sphere(channels=(8, 16)) if is_image(row_shape) else Sphere(widths=(64, 64), size=32)
