"""A scikit-learn or PyOD estimator as a recipe's model and solver."""

from typing import TYPE_CHECKING, TypeAlias

import jax
import numpy as np
from jax import Array

from rad_jax.core.arrays import Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Group, Groups
from rad_jax.core.interfaces import Demands, Parts, Report
from rad_jax.core.settings import one_of, optional, pytree, setting
from rad_jax.core.status import Status
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.watch import Watch
from rad_jax.solvers.external import estimator_kinds
from rad_jax.solvers.external.estimator_kinds import POOL_LABEL, SCORERS, Kind
from rad_jax.solvers.external.host import WORKING_COPIES, HostModel, HostSolver, report_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

BaselineRecipe: TypeAlias = Parts["Estimator", None, "EstimatorFit"]
"""A recipe whose model and solver are the two classes here, with no penalty."""

ROWS = {
    "all": tuple(Group),
    "labeled": (Group.NORMAL, Group.ANOMALY),
    "presumed_normal": (Group.NORMAL, Group.UNLABELED),
    "normal": (Group.NORMAL,),
}
"""The groups that an estimator may be fitted on."""
_LABELS = {
    Kind.UNSUPERVISED: Groups(0, 0, 0),
    Kind.CLASSIFIER: Groups(0, 1, 0),
    Kind.SEMI_SUPERVISED: Groups(0, 1, POOL_LABEL),
    Kind.PARTIAL_LABELS: Groups("normal", "anomaly", "unlabeled"),
}
"""What each kind of estimator is told of each group."""


def _parse_estimator(name: str, estimator: object) -> object:
    scores = any(hasattr(estimator, method) for method in SCORERS)
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and scores):
        raise TypeError(
            f"{name} must be a scikit-learn or PyOD estimator with one of {', '.join(SCORERS)}, "
            f"such as OneClassSVM(), but is {estimator!r}. For a function, use rad.method."
        )
    return estimator


@pytree
class Estimator(HostModel):
    """Meets `interfaces.Model`. What it fits is a copy of the estimator, or None if it can't."""

    estimator: "BaseEstimator" = setting(_parse_estimator, static=True)

    def apply(self, features: None, fitted: "BaseEstimator | None", x: Values) -> np.ndarray:
        """Scores with anomalies high."""
        if fitted is None:
            return np.full(len(x), np.nan)
        return estimator_kinds.anomaly_scores(fitted, np.asarray(x).reshape(len(x), -1))


@pytree
class EstimatorFit(HostSolver):
    """Meets `interfaces.Solver`, by the estimator's own `fit`. See `rad.baseline`."""

    rows: str | None = setting(optional(one_of(*ROWS)), static=True)

    def arrange(self, data: Data) -> Data:
        """The labeled rows first, as the protocols have them."""
        return data.bucketed()

    def solve(
        self, recipe: BaselineRecipe, prepared: tuple[Data, Array], batch: Batch, watch: Watch
    ) -> tuple["BaseEstimator | None", Report]:
        """Fit a copy of the estimator, with any unset `random_state` taken from the key."""
        from sklearn.base import clone

        (data, key), estimator = prepared, clone(recipe.model.estimator)
        seed = int(jax.random.bits(key) >> 1)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: seed for name in unset if name.endswith("random_state")})

        kind, masks = estimator_kinds.kind_of(estimator), np.stack(data.groups)
        is_supervised = kind is not Kind.UNSUPERVISED
        groups = ROWS[self.rows or ("all" if is_supervised else "presumed_normal")]
        used = masks[list(groups)].any(0)
        labels = np.array(_LABELS[kind])[masks[:, used].argmax(0)]
        classes = set(labels.tolist()) - {POOL_LABEL}
        has_both_classes = _LABELS[kind].anomaly in classes and len(classes) > 1
        if not used.any() or (is_supervised and not has_both_classes):
            return None, report_of(Status.MISSING_GROUP)
        x = np.asarray(data.x)[used].reshape(len(labels), -1)
        if kind is Kind.SEMI_SUPERVISED:
            estimator_kinds.keep_pool_out_of_test_folds(estimator, x, labels)
        weights = None if data.weights is None else np.asarray(data.weights, float)[used]
        given = (x, labels) if is_supervised else (x,)
        estimator.fit(*given, **estimator_kinds.weighing(estimator, weights))
        return estimator, report_of(Status.FINISHED)

    def demands(self, recipe: BaselineRecipe, data: Data) -> Demands:
        """One device, as it runs on the host. Several threads may each fit a copy."""
        return Demands(WORKING_COPIES * data.x.nbytes, one_device=True)
