"""Configurable networks, and the paper's four by name. All are Flax linen modules.

Each maps rows to one score a row, and takes `train` to switch batch norm and dropout.
"""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rad_jax.layers import Norm, PooledConv
from rad_jax.settings import refuse_unknown


class MLP(nn.Module):
    """Dense layers on flattened rows.

    Attributes:
        widths: The hidden layers' sizes.
        batch_norm: Put batch norm after each hidden layer, in place of its bias.
        dropout: The share of each hidden layer's outputs that is dropped in training.
        activation: The hidden layers' nonlinearity.
        standardize: Have `fit` centre and scale the inputs by the training rows.
        bias: Give the layers biases, and batch norm its scale and shift.
        outputs: More than one is for Deep SAD.
    """

    widths: Sequence[int] = (64, 64)
    batch_norm: bool = False
    dropout: float = 0.0
    activation: Callable[[Array], Array] = nn.relu
    standardize: bool = True
    bias: bool = True
    outputs: int = 1

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        x = x.reshape(len(x), -1)
        for width in self.widths:
            x = nn.Dense(width, use_bias=self.bias and not self.batch_norm)(x)
            if self.batch_norm:
                x = Norm(affine=self.bias)(x, train)
            x = nn.Dropout(self.dropout, deterministic=not train)(self.activation(x))
        return _output(x, self.outputs, self.bias)


class LeNet(nn.Module):
    """5×5 convolutions with 2×2 max pooling, then dense layers. It has no biases.

    Every hidden layer has batch norm, with no scale or shift, and a leaky ReLU. The defaults are
    the paper's network for MNIST.

    Attributes:
        channels: The convolutions' sizes.
        widths: The hidden dense layers' sizes.
        dropout: The share of each dense layer's inputs that is dropped in training.
        outputs: More than one is for Deep SAD.
    """

    channels: Sequence[int] = (8, 4)
    widths: Sequence[int] = (32,)
    dropout: float = 0.0
    outputs: int = 1

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        x = _pooled_features(x, self.channels, train)
        drop = nn.Dropout(self.dropout, deterministic=not train)
        for width in self.widths:
            x = nn.leaky_relu(Norm()(nn.Dense(width, use_bias=False)(drop(x)), train))
        return _output(drop(x), self.outputs, bias=False)


class AllConvolutional(nn.Module):
    """The paper's network for CIFAR-10.

    Attributes:
        convolutions: Each one's channels, kernel size and stride. Batch norm and ReLU follow each.
        widths: The hidden dense layers' sizes.
    """

    convolutions: Sequence[tuple[int, int, int]] = (
        *((96, 3, 1), (96, 3, 1), (96, 3, 2)),
        *((192, 3, 1), (192, 3, 1), (192, 3, 2)),
        *((192, 3, 1), (192, 1, 1), (10, 1, 1)),
    )
    widths: Sequence[int] = (1000, 1000)

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        x = _as_images(x, smallest=1)
        for channels, size, stride in self.convolutions:
            x = nn.Conv(channels, (size, size), stride, padding=size // 2, use_bias=False)(x)
            x = nn.relu(Norm(affine=True)(x, train))
        return MLP(self.widths)(x, train)


class Sphere(nn.Module):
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
        distance = jnp.sqrt((point**2).mean(1) + 1e-3)
        return 4 * (distance - 1) + self.param("offset", nn.initializers.zeros, ())


def _output(x: Array, outputs: int, bias: bool) -> Array:
    x = nn.Dense(outputs, use_bias=bias)(x)
    return x[:, 0] if outputs == 1 else x


def _pooled_features(x: Array, channels: Sequence[int], train: bool) -> Array:
    x = _as_images(x, smallest=2 ** len(channels)).transpose(1, 2, 3, 0)
    for count in channels:
        x = nn.leaky_relu(PooledConv(count)(x, train))
    return x.reshape(-1, x.shape[-1]).T


def _as_images(x: Array, smallest: int) -> Array:
    if x.ndim not in (3, 4) or min(x.shape[1:3]) < smallest:
        raise ValueError(
            "This network takes images of shape (height, width) or (height, width, channels), at "
            f"least {smallest} pixels a side, but a row has shape {x.shape[1:]}. Reshape the "
            "rows, or use rad.networks.MLP."
        )
    return x.reshape(*x.shape[:3], -1)


PAPER: dict[str, nn.Module] = {
    "mnist_lenet": LeNet(),
    "fashion_mnist_lenet": LeNet(channels=(16, 32), widths=(128, 64)),
    "mlp": MLP(widths=(300,) * 4, batch_norm=True, standardize=False),
    "cifar10_all_convolutional": AllConvolutional(),
}
"""The paper's networks. Their names can be given as `model`."""


def get(name: str) -> nn.Module:
    """One of the paper's networks."""
    refuse_unknown("network", [name], PAPER)
    return PAPER[name]


def is_image(row_shape: tuple[int, ...]) -> bool:
    """Whether defaults treat rows of this shape as images: 8×8 or more, with up to 4 channels."""
    return len(row_shape) in (2, 3) and min(row_shape[:2]) >= 8 and row_shape[2:] <= (4,)


def default(row_shape: tuple[int, ...], embeds: bool = False) -> nn.Module:
    """The network that `rad.deep()` uses for rows of this shape; if `embeds`, for Deep SAD."""
    if embeds and is_image(row_shape):
        return LeNet((8, 16), (), outputs=32)
    if embeds:
        return MLP(batch_norm=True, bias=False, outputs=32)
    return Sphere(channels=(8, 16)) if is_image(row_shape) else Sphere(widths=(64, 64), size=32)
