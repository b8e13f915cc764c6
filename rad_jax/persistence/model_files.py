"""Model files: versioned, written whole or not at all, and free of pickle."""

from typing import Any

import numpy as np

from rad_jax.fitted import Fitted
from rad_jax.io.locations import PathLike
from rad_jax.persistence import archives, fits


def _storage(holds: str) -> Any:
    if holds == "fit":
        return fits
    from rad_jax.detector import storage as of_detector

    return of_detector


def save(model: Any, path: PathLike) -> None:
    """Write a `Fitted` or a `Detector` to this very path or URL. On failure, an old file stays."""
    holds = "fit" if isinstance(model, Fitted) else "detector"
    module, arrays = _storage(holds), dict[str, np.ndarray]()
    if holds == "detector" and not isinstance(model, module.Detector):
        raise TypeError(f"Call save(model, path), with a fit or a Detector, not with {model!r}.")
    content = module.CODEC.encode(module.describe(model), arrays)
    archives.write(path, "model", {"holds": holds, "content": content}, arrays)


def load(path: PathLike, **own: Any) -> Any:
    """Read what `save` wrote. No code in the file can run.

    Args:
        path: The file, or its URL.
        own: Your own parts, which a file can't hold, by their setting's name. Scoring needs only
            your Flax module, as in `model=MyNet()`. A loss, optimizer, schedule or augmentation is
            needed only to fit the loaded recipe again.
    """
    with archives.read(path, "model") as (header, arrays):
        module = _storage(header["holds"])
        stored = module.CODEC.decode(header["content"], arrays)
    return module.rebuild(stored, own)
