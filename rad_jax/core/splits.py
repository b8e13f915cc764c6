"""A split into training data and test rows, and the checks of rows that are to be scored."""

from typing import Any, NamedTuple

import numpy as np

from rad_jax.core import checks, pixels
from rad_jax.core.arrays import ArrayInput, Columns, Values
from rad_jax.core.data import Data


class Split(NamedTuple):
    """What a task makes of a key: data to fit, and labeled rows to test on.

    Attributes:
        train: The training data. It holds no trace of the truth about unlabeled rows.
        x_test: Test features.
        is_anomaly: The truth about the test rows.
    """

    train: Data
    x_test: Any  # These two are as the task gave them, and arrays once checked.
    is_anomaly: Any

    def checked(self, order: Columns = None, *, lazily: bool = False) -> "Split":
        """This split as arrays, or an error that names the fault. See `Data.checked`."""
        train = self.train.checked(order, lazily=lazily)
        shape, brightness = train.x.shape[1:], train.brightness()
        x_test = scoring_rows("x_test", self.x_test, shape, train.columns, brightness)
        return Split(train, x_test, checks.as_mask("is_anomaly", self.is_anomaly, len(x_test)))


def scoring_rows(
    name: str,
    table: ArrayInput,
    shape: tuple[int, ...],
    columns: Columns,
    brightness: pixels.Brightness = None,
) -> Values:
    """Rows of floats, for a model that was fitted on rows of this shape and these columns.

    For pictures, `brightness` is that of the training rows.
    """
    rows = checks.as_rows(name, table, columns)
    refuse_unlike_training(name, rows, shape, brightness)
    return narrowed(name, rows).astype(checks.float_type(), copy=False)


def refuse_unlike_training(
    name: str, rows: pixels.Rows, shape: tuple[int, ...], brightness: pixels.Brightness
) -> None:
    """Refuse rows with another shape than the training rows', or pixels in another range."""
    if rows.shape[1:] != shape:
        is_moved = pixels.is_image(shape) and pixels.has_channel_first(rows.shape[1:])
        raise ValueError(
            f"The rows of {name} have shape {rows.shape[1:]}, but the training rows had {shape}."
            + f" {pixels.CHANNEL_FIRST}" * is_moved
        )
    pixels.refuse_other_range(name, rows, brightness)


def narrowed(name: str, rows: Values, first_row: int = 0) -> Values:
    """Finite rows in a type no wider than JAX's floats. Messages count rows from `first_row`."""
    if rows.dtype.itemsize <= checks.float_type().itemsize:
        return rows
    with np.errstate(over="ignore"):
        rows = rows.astype(np.float32)
    checks.refuse_missing(f"{name}, in float32,", rows, None, first_row)
    return rows
