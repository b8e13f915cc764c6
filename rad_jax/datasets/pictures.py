"""MNIST, Fashion-MNIST and CIFAR-10."""

import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rad_jax.datasets import files

DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
"""Where Debian's package dataset-fashion-mnist puts its files."""


class ImageSet(NamedTuple):
    """uint8 images of shape (n, height, width, channels), and their classes from 0 to 9."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


def mnist() -> ImageSet:
    """Handwritten digits (LeCun, Cortes and Burges), from `RAD_JAX_DATA` or else OpenML.

    Returns:
        The training and test images and their classes, for `rad.protocols.images`.

    >>> mnist().x_train.shape[1:]
    (28, 28, 1)
    """
    return _local("mnist") or _openml("mnist", "mnist_784", (1, 28, 28))


def fashion_mnist() -> ImageSet:
    """Clothing (Xiao, Rasul and Vollgraf), from `RAD_JAX_DATA`, Debian's package or OpenML.

    Returns:
        The training and test images and their classes, for `rad.protocols.images`.

    >>> fashion_mnist().x_train.shape[1:]
    (28, 28, 1)
    """
    found = _local("fashion_mnist") or _debian()
    return found or _openml("fashion_mnist", "Fashion-MNIST", (1, 28, 28))


def cifar10() -> ImageSet:
    """Photographs (Krizhevsky, Nair and Hinton), from `RAD_JAX_DATA` or else OpenML.

    Returns:
        The training and test images and their classes, for `rad.protocols.images`.

    >>> cifar10().x_train.shape[1:]
    (32, 32, 3)
    """
    return _local("cifar10") or _openml("cifar10", "CIFAR_10", (3, 32, 32))


def image_file(path: str | Path) -> ImageSet:
    """Read your own set of images.

    Args:
        path: An npz file with the arrays x_train, y_train, x_test and y_test.

    Returns:
        Those arrays, with a channel axis added to grey images.

    >>> x, y = np.zeros((4, 8, 8), np.uint8), [0, 0, 1, 1]
    >>> np.savez("own.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    >>> image_file("own.npz").x_train.shape
    (4, 8, 8, 1)
    """
    x_train, y_train, x_test, y_test = files.read_arrays(Path(path), *ImageSet._fields)
    x_train, x_test = (x[..., None] if x.ndim == 3 else x for x in (x_train, x_test))
    return ImageSet(x_train, y_train.ravel(), x_test, y_test.ravel())


def _local(name: str) -> ImageSet | None:
    path = files.local(f"images/{name}.npz")
    return image_file(path) if path else None


def _debian() -> ImageSet | None:
    if not DEBIAN_FASHION_MNIST.is_dir():
        return None

    def read(name: str, header: int) -> np.ndarray:
        packed = (DEBIAN_FASHION_MNIST / f"{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header).copy()

    def part(name: str) -> tuple[np.ndarray, np.ndarray]:
        return read(f"{name}-images-idx3", 16).reshape(-1, 28, 28, 1), read(
            f"{name}-labels-idx1", 8
        )

    return ImageSet(*part("train"), *part("t10k"))


def _openml(name: str, openml_name: str, shape: tuple[int, int, int]) -> ImageSet:
    """OpenML keeps each image channel by channel in one row, and the 10,000 test images last."""
    from sklearn.datasets import fetch_openml

    try:
        x, y = fetch_openml(
            openml_name,
            version=1,
            data_home=files.cache(),
            return_X_y=True,
            as_frame=False,
            parser="pandas",
        )
    except OSError as error:
        raise files.unreachable(
            f"{openml_name} from OpenML", f"images/{name}.npz", error
        ) from error
    x, y = x.astype(np.uint8).reshape(-1, *shape).transpose(0, 2, 3, 1), y.astype(np.uint8)
    return ImageSet(x[:-10_000], y[:-10_000], x[-10_000:], y[-10_000:])
