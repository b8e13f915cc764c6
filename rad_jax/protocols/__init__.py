"""Experiment protocols. Each makes a task: a function from a key to a `Split`."""

from rad_jax.protocols.picture_splits import images
from rad_jax.protocols.table_splits import anomalies_only, tabular

__all__ = ["anomalies_only", "images", "tabular"]
