"""Model files: versioned, written whole or not at all, and free of pickle."""

from typing import Any

import numpy as np

from rad_jax import archives, storage
from rad_jax.fitting import Fitted


def save(model: Fitted, path: archives.PathLike) -> None:
    """Write a fitted model to exactly this path. If that fails, an older file stays whole."""
    if not isinstance(model, Fitted):
        raise TypeError(f"Call save(fitted, path), with the result of fit, not with {model!r}.")
    arrays: dict[str, np.ndarray] = {}
    archives.write(
        path, "model", {"fit": storage.CODEC.encode(storage.describe(model), arrays)}, arrays
    )


def load(path: archives.PathLike, **own: Any) -> Any:
    """Read what `save` wrote. No code in the file can run.

    Args:
        path: The file.
        own: Your own parts, which a file can't hold, by their setting's name. Scoring needs only
            your Flax module, as in `model=MyNet()`. A loss, optimizer, schedule or augmentation is
            needed only to fit the loaded recipe again.
    """
    with archives.read(path, "model") as (header, arrays):
        stored = storage.CODEC.decode(header["fit"], arrays)
    return storage.rebuild(stored, own)
