"""Tell which rows are pictures, and catch the usual slips in how pictures are laid out."""

import jax
import numpy as np

from rad_jax.core import checks
from rad_jax.core.arrays import Values
from rad_jax.core.lazy_rows import LazyRows, spaced

Rows = Values | LazyRows
Brightness = jax.Array | np.float32 | None
"""The largest value of a typical picture, or None for rows that aren't pictures."""

SAMPLE_PICTURES = 64
"""Enough for a median, and few enough to check at every call of `score`."""
RANGE_RATIO = 12
"""Pictures this many times as bright as others are taken to be on another scale."""
OVERSHOOT = 0.35
"""Cubic resizing or noise can take pixels past either end by this share of the range."""

CHANNEL_FIRST = (
    "They look like pictures with the channel first. Move it last, with np.moveaxis(x, 1, -1)."
)


def is_image(row_shape: tuple[int, ...]) -> bool:
    """Whether defaults treat rows of this shape as images: 8×8 or more, with up to 4 channels."""
    return len(row_shape) in (2, 3) and min(row_shape[:2]) >= 8 and row_shape[2:] <= (4,)


def has_channel_first(row_shape: tuple[int, ...]) -> bool:
    """Whether rows of this shape would be images if their first axis were moved last."""
    return len(row_shape) == 3 and is_image((*row_shape[1:], row_shape[0]))


def brightness(x: Rows, live: Values | None = None) -> np.float32 | None:
    """The median picture's largest value: None for other rows, and NaN where it isn't known yet.

    `live` is the mask of rows that aren't padding.
    """
    if not (is_image(x.shape[1:]) or has_channel_first(x.shape[1:])):
        return None
    if checks.is_traced((x, live)) or len(x) == 0:
        return np.float32(np.nan)
    return np.float32(np.median(_sample(x, live).max(1)))


def refuse_other_range(name: str, x: Rows, usual: Brightness, live: Values | None = None) -> None:
    """Refuse pictures in 0 to 255 beside ones in 0 to 1, or the reverse.

    `usual` is the `brightness` of the training pictures. A picture that is merely very bright or
    dark passes: its values must also look like those of the other range. `live` is the mask
    of rows that aren't padding.
    """
    if usual is None or checks.is_traced((x, usual, live)) or len(x) == 0:
        return
    sample, expected = _sample(x, live), float(usual)
    found, low, high = np.median(sample.max(1)), sample.min(), sample.max()
    if low < -OVERSHOOT * high or found <= 0:  # They were standardised, or are blank.
        return
    if expected <= 4 and found >= RANGE_RATIO * expected > 0 and high < 2**16:
        is_mostly_beyond = np.median(sample[sample > max(-low, 0)]) > 2 * expected
        is_other = is_mostly_beyond and (found >= 100 or (sample % 1 == 0).all())
    else:
        is_within_one = high <= 1 + OVERSHOOT * (low < 0)
        is_other = expected >= RANGE_RATIO and is_within_one and x.dtype.kind not in "iu"
    if is_other:
        raise ValueError(
            f"The pictures of {name} reach about {found:.3g}, but the training pictures reach "
            f"about {expected:.3g}, so their pixels are in another range, as 0 to 255 is to 0 to "
            "1. Rescale them as the training pictures were."
        )


def _sample(x: Rows, live: Values | None) -> np.ndarray:
    """Some evenly spaced pictures, flattened."""
    mask = np.asarray(live) if live is not None and live.any() else np.ones(len(x), bool)
    rows = spaced(mask, SAMPLE_PICTURES)
    chosen = (np.asarray(x) if isinstance(x, jax.Array) and checks.is_on_host(x) else x)[rows]
    return np.asarray(chosen, np.float32).reshape(len(rows), -1)
