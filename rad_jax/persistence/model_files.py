"""Model files: versioned, written whole or not at all, and free of pickle."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from rad_jax.fitted import Fitted
from rad_jax.io.locations import PathLike
from rad_jax.persistence import archives

if TYPE_CHECKING:
    from rad_jax.detector.estimator import Detector

_DESCRIBERS = {"fit": "rad_jax.persistence.fits", "detector": "rad_jax.detector.storage"}
"""For each thing that a file can hold, the module with its `CODEC`, `describe` and `rebuild`. They
load when needed, as a detector's needs scikit-learn and pandas."""


def save(model: "Fitted | Detector", path: PathLike) -> None:
    """Write a model to a file. If that fails, an old file stays whole.

    Args:
        model: A shallow or deep fit, or a fitted `Detector`.
        path: The very path or URL to write to.

    >>> import tempfile, rad_jax as rad
    >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(rad.fit(rad.shallow(), data), f"{folder}/model.rad")
    ...     print(load(f"{folder}/model.rad").status)
    converged
    """
    holds = "fit" if isinstance(model, Fitted) else "detector"
    module, arrays = import_module(_DESCRIBERS[holds]), dict[str, np.ndarray]()
    if holds == "detector" and not isinstance(model, module.Detector):
        raise TypeError(f"Call save(model, path), with a fit or a Detector, not with {model!r}.")
    content = module.CODEC.encode(module.describe(model), arrays)
    archives.write(path, "model", {"holds": holds, "content": content}, arrays)


def load(path: PathLike, **own: object) -> Any:  # noqa: ANN401
    """Read what `save` wrote. No code in the file can run.

    Args:
        path: The file, or its URL.
        own: Your own parts, which a file can't hold, by their setting's name. Scoring needs only
            your model, as in `model=MyNet()`, and your `risk` if it has a head. The others are
            needed only to fit the loaded recipe again.

    Returns:
        A `Fitted` or a `Detector`, whichever was saved.

    >>> import rad_jax as rad
    >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
    >>> save(rad.fit(rad.shallow(), data), "memory://model.rad")
    >>> load("memory://model.rad").recipe.settings["risk"]
    'unbiased'
    """
    with archives.read(path, "model") as (header, arrays):
        module = import_module(_DESCRIBERS[header["holds"]])
        stored = module.CODEC.decode(header["content"], arrays)
    return module.rebuild(stored, own)
