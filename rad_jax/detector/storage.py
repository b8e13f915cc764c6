"""A fitted detector as plain values, for model files."""

from collections.abc import Mapping

import numpy as np

from rad_jax.detector.decisions.calibration import Calibration
from rad_jax.detector.decisions.drift import Profile
from rad_jax.detector.decisions.novelty import Novelty
from rad_jax.detector.encoding import columns
from rad_jax.detector.encoding.encoder import Encoder
from rad_jax.detector.encoding.hints import Hints
from rad_jax.detector.ensemble import forest, views
from rad_jax.detector.ensemble.folds import RecipeFolds
from rad_jax.detector.ensemble.members import Ensemble
from rad_jax.detector.estimator import Detector
from rad_jax.io import codec
from rad_jax.io.codec import Stored
from rad_jax.persistence import fits as stored_fits

_CLASSES = (
    *(Calibration, Encoder, Ensemble, Novelty, Profile, forest.Forest, views.Geometry, views.Ramps),
    *(columns.Numbers, columns.Dates, columns.Categories, columns.Words),
)
CODEC = codec.Codec({**stored_fits.CODEC.known, **{cls.__name__: cls for cls in _CLASSES}})
_STATE = (
    *("encoder_", "groups_", "weights_", "calibration_"),
    *("held_out_scores_", "background_", "threshold_", "stands_for_"),
    *("novelty_", "profile_", "ignored_", "giveaways_", "has_binary_labels_"),
)


def describe(detector: Detector) -> Stored:
    """A detector as values that `CODEC` takes. Its recipe comes back with its fits."""
    params, model = detector._fitted().get_params(deep=False), detector.model_
    del params["recipe"]
    if isinstance(params["random_state"], np.random.RandomState):
        params["random_state"] = None
    hints = Hints.parse(*(params[name] for name in Hints._fields))
    params |= {
        name: list(getattr(hints, name)) or None for name in ("ignore", "categories", "numbers")
    }
    if params["labels"]:
        coding = params["labels"].items()
        params["labels"] = {k: list(v) if isinstance(v, set) else v for k, v in coding}
    return {
        "params": params,
        "state": {name: getattr(detector, name) for name in _STATE},
        "model": model
        if isinstance(model, Ensemble)
        else list(map(stored_fits.describe, model.fits)),
    }


def rebuild(stored: Stored, own: Mapping[str, object]) -> Detector:
    """The detector that `describe` was given."""
    detector, model = Detector(**stored["params"]), stored["model"]
    if isinstance(model, Ensemble):
        if own:
            raise ValueError(f"The file needs no {', '.join(own)}. Load it without that.")
        detector.model_ = model.loaded()
    else:
        fits = [stored_fits.rebuild(fitted, own) for fitted in model]
        detector.model_, detector.recipe = RecipeFolds(fits), fits[0].recipe
    for name in _STATE:
        setattr(detector, name, stored["state"][name])
    return detector
