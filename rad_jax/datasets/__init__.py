"""Public data sets, read from the folder `RAD_JAX_DATA` or else downloaded once a user."""

from rad_jax.datasets.adbench_sets import ADBENCH_FILES, adbench
from rad_jax.datasets.pictures import ImageSet, cifar10, fashion_mnist, image_file, mnist

__all__ = [
    "ADBENCH_FILES",
    "ImageSet",
    "adbench",
    "cifar10",
    "fashion_mnist",
    "image_file",
    "mnist",
]
