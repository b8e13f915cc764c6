"""A scikit-learn or PyOD estimator as a recipe's model and solver."""

from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from rad_jax.core import checks
from rad_jax.core.data import Data, Groups
from rad_jax.core.settings import one_of, optional, part, setting
from rad_jax.core.status import Status
from rad_jax.runtime.batching import Batch
from rad_jax.solvers.external.estimator_kinds import (
    SCORERS,
    Kind,
    anomaly_scores,
    keep_pool_out_of_tests,
    kind_of,
)
from rad_jax.solvers.report import Report
from rad_jax.solvers.watch import Watch

ROWS = {"all": (0, 1, 2), "labeled": (0, 1), "presumed_normal": (0, 2), "normal": (0,)}
"""The groups that an estimator may be fitted on."""
_LABELS = {
    Kind.UNSUPERVISED: (0, 0, 0),
    Kind.CLASSIFIER: (0, 1, 0),
    Kind.SEMI_SUPERVISED: (0, 1, -1),
    Kind.PARTIAL_LABELS: Groups._fields,
}
"""What each kind of estimator is told of the three groups."""


def _parse_estimator(name: str, estimator: Any) -> Any:
    scores = any(hasattr(estimator, method) for method in SCORERS)
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and scores):
        raise TypeError(
            f"{name} must be a scikit-learn or PyOD estimator with one of {', '.join(SCORERS)}, "
            f"such as OneClassSVM(), but is {estimator!r}."
        )
    return estimator


@part
class Estimator:
    """The model: an estimator, which runs on the host."""

    estimator: Any = setting(_parse_estimator, static=True)

    on_host: ClassVar[bool] = True

    def apply(self, features: None, fitted: Any, x: Any) -> np.ndarray:
        """Scores with anomalies high."""
        x = np.asarray(x).reshape(len(x), -1)
        return np.full(len(x), np.nan) if fitted is None else anomaly_scores(fitted, x)


@part
class External:
    """The solver: the estimator's own `fit`. `rad.baseline` describes the setting."""

    rows: str | None = setting(optional(one_of(*ROWS)), static=True)

    def prepare(
        self, recipe: Any, data: Data, key: Array, validation: Data | None = None
    ) -> tuple[None, tuple[Data, Array]]:
        """The data, as it is."""
        if validation is not None or checks.is_traced((data, key)):
            raise ValueError(
                "A baseline takes no validation rows, and can't run under jit or vmap."
            )
        return None, (data, key)

    def solve(
        self, recipe: Any, prepared: tuple[Data, Array], batch: Batch, watch: Watch
    ) -> tuple[Any, Report]:
        """Fit a copy of the estimator, with any unset `random_state` taken from the key."""
        from sklearn.base import clone

        (data, key), estimator = prepared, clone(recipe.model.estimator)
        seed = int(jax.random.bits(key) >> 1)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: seed for name in unset if name.endswith("random_state")})

        kind, masks = kind_of(estimator), np.stack(data.groups)
        supervised = kind is not Kind.UNSUPERVISED
        used = masks[list(ROWS[self.rows or ("all" if supervised else "presumed_normal")])].any(0)
        x, status = np.asarray(data.x)[used], Status.FINISHED
        labels = np.array(_LABELS[kind])[masks[:, used].argmax(0)]
        known = set(labels.tolist()) - {-1}
        if not used.any() or (supervised and (_LABELS[kind][1] not in known or len(known) < 2)):
            estimator, status = None, Status.MISSING_GROUP
        else:
            if kind is Kind.SEMI_SUPERVISED:
                keep_pool_out_of_tests(estimator, x, labels)
            estimator.fit(x.reshape(len(x), -1), *[labels] * supervised)
        numbers: Any = checks.float_type().type(np.nan), np.int32(0), np.int32(status)
        return estimator, Report(numbers[0], numbers[1], numbers[2], {}, {})

    def split_bytes(self, recipe: Any, data: Data) -> int:
        """A guess at the working memory for one split."""
        return 16 * data.x.nbytes

    def batch(self, recipe: Any, data: Data, wanted: Batch, memory: int) -> Batch:
        """One run at a time."""
        return Batch()
