"""On-device augmentation. An augmentation is any function (key, rows) -> rows of the same shape."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core import pixels
from rad_jax.core.settings import whole

Augmentation = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Crop:
    """Pad each image and cut a random window of its own size, and optionally mirror half of them.

    Attributes:
        padding: The most pixels that an image moves, along each axis.
        flip: Mirror each image left to right with probability one half.
        fill: The padding's value, or None to repeat the image's edge.

    >>> Crop(2, flip=True)(jax.random.key(0), jnp.ones((5, 8, 8, 3))).shape
    (5, 8, 8, 3)
    """

    padding: int = 4
    flip: bool = False
    fill: float | None = 0.0

    def __post_init__(self) -> None:
        whole(0)("padding", self.padding)

    def __call__(self, key: Array, images: Array) -> Array:
        if images.ndim not in (3, 4):
            raise ValueError(f"Crop needs images, but a row has shape {images.shape[1:]}.")
        if pixels.has_channel_first(images.shape[1:]):
            raise ValueError(f"Crop got rows of shape {images.shape[1:]}. {pixels.CHANNEL_FIRST}")
        n, channels = len(images), [(0, 0)] * (images.ndim - 3)
        draws = jax.random.uniform(key, (3, n))
        widths = [(0, 0), (self.padding,) * 2, (self.padding,) * 2, *channels]
        if self.fill is None:
            padded = jnp.pad(images, widths, mode="edge")
        else:
            padded = jnp.pad(images, widths, constant_values=self.fill)

        def window(image: Array, top: Array, left: Array) -> Array:
            corner = top, left, *[jnp.zeros_like(top)] * len(channels)
            return jax.lax.dynamic_slice(image, corner, images.shape[1:])

        tops, lefts = (draws[:2] * (2 * self.padding + 1)).astype(int)
        cropped = jax.vmap(window)(padded, tops, lefts)
        if not self.flip:
            return cropped
        mirrored = (draws[2] < 0.5).reshape(n, *[1] * (images.ndim - 1))
        return jnp.where(mirrored, cropped[:, :, ::-1], cropped)
