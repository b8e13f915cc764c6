"""What rows carry beside their features: a weight each, and any extras that a method needs."""

from collections.abc import Mapping

import jax
import numpy as np

from rad_jax.core import checks
from rad_jax.core.arrays import ArrayInput, Values

LARGEST_TOTAL_WEIGHT = 1e30
"""Sums and products of weights must stay inside float32's range."""


def as_weights(values: ArrayInput, length: int) -> Values:
    """A vector of `length` finite floats, none of them negative. Traced ones can't be checked."""
    weights = checks.as_vector("weights", values)
    _refuse_other_length("weights", weights, length)
    if checks.is_traced(weights):
        return weights.astype(checks.float_type())
    weights = _as_numbers("weights", weights)
    if not (is_fine := np.isfinite(weights) & (weights >= 0)).all():
        row = is_fine.argmin()
        raise ValueError(
            f"weights must be finite and at least 0, but row {row} has {weights[row]}. "
            "Give a row the weight 0 to leave it out."
        )
    total = weights.sum(dtype=float)
    if total > LARGEST_TOTAL_WEIGHT or 0 < total < 1 / LARGEST_TOTAL_WEIGHT:
        raise ValueError(
            f"weights sum to {total:.3g}, which float32 can't work with. Rescale them."
        )
    return weights.astype(checks.float_type())


def as_extras(extras: Mapping[str, ArrayInput], length: int) -> dict[str, Values]:
    """Arrays of numbers or booleans with `length` rows each, in the types that JAX computes in."""
    return {name: _as_extra(name, values, length) for name, values in extras.items()}


def _as_extra(name: str, values: ArrayInput, length: int) -> Values:
    array = values if isinstance(values, jax.Array) else _as_numbers(name, values)
    _refuse_other_length(name, array, length)
    if array.dtype == (dtype := jax.dtypes.canonicalize_dtype(array.dtype)):
        return array
    narrowed = array.astype(dtype)
    if array.dtype.kind in "iu" and (narrowed != array).any():
        raise ValueError(
            f"{name} has whole numbers past {np.iinfo(dtype).max:,} in size, which JAX would wrap "
            "around. Number its values from 0, as pandas.factorize does, or rescale it."
        )
    return narrowed


def _as_numbers(name: str, values: ArrayInput) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must hold numbers or booleans, but its type is {array.dtype}. Turn text into "
            "codes, as pandas.factorize does, and fill missing cells."
        )
    return array


def _refuse_other_length(name: str, values: Values, length: int) -> None:
    if values.shape[:1] != (length,):
        raise ValueError(
            f"{name} has shape {values.shape}, but there are {length} rows. Give one entry for "
            "each row, in the rows' order."
        )
