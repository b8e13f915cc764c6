"""Public data sets, read from the folder `RAD_JAX_DATA` or else downloaded once a user."""

from rad_jax.datasets.tables import ADBENCH_FILES, adbench

__all__ = ["ADBENCH_FILES", "adbench"]
