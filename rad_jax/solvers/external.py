"""A scikit-learn or PyOD estimator as a recipe's model and solver."""

import inspect
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from rad_jax import checks
from rad_jax.batching import Batch
from rad_jax.data import Data, Groups
from rad_jax.settings import one_of, optional, part, setting
from rad_jax.solvers.report import Report
from rad_jax.solvers.watch import Watch
from rad_jax.status import Status

ROWS = {"all": (0, 1, 2), "labeled": (0, 1), "presumed_normal": (0, 2), "normal": (0,)}
"""The groups that an estimator may be fitted on."""


def _parse_estimator(name: str, estimator: Any) -> Any:
    scores = hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and scores):
        raise TypeError(
            f"{name} must be a scikit-learn or PyOD estimator with decision_function or "
            f"predict_proba, such as OneClassSVM(), but is {estimator!r}."
        )
    return estimator


def _last(estimator: Any) -> Any:
    """The estimator that does the scoring, inside any pipelines."""
    return _last(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


def _is_pyod(estimator: Any) -> bool:
    return any(cls.__module__.startswith("pyod.") for cls in type(_last(estimator)).__mro__)


def _is_supervised(estimator: Any) -> bool:
    labels = inspect.signature(_last(estimator).fit).parameters.get("y")
    return labels is not None and labels.default is inspect.Parameter.empty


@part
class Estimator:
    """The model: an estimator, which runs on the host."""

    estimator: Any = setting(_parse_estimator, static=True)

    on_host: ClassVar[bool] = True

    def apply(self, features: None, fitted: Any, x: Any) -> np.ndarray:
        """Scores with anomalies high. scikit-learn's own detectors put them low."""
        x = np.asarray(x).reshape(len(x), -1)
        if fitted is None:
            return np.full(len(x), np.nan)
        if not hasattr(fitted, "decision_function"):
            return fitted.predict_proba(x)[:, 1]
        sign = 1 if _is_pyod(fitted) or _is_supervised(fitted) else -1
        return sign * np.ravel(fitted.decision_function(x))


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

        supervised, masks = _is_supervised(estimator), np.stack(data.groups)
        used = masks[list(ROWS[self.rows or ("all" if supervised else "presumed_normal")])].any(0)
        x, y = np.asarray(data.x)[used], masks[1, used].astype(int)
        status, told = Status.FINISHED, y
        if getattr(_last(estimator), "takes_partial_labels", False):
            told = np.array(Groups._fields)[masks[:, used].argmax(0)]
        if len(set(y)) < 1 + supervised:
            estimator, status = None, Status.MISSING_GROUP
        else:
            estimator.fit(x.reshape(len(x), -1), *[told] * supervised)
        numbers: Any = np.float32(np.nan), np.int32(0), np.int32(status)
        return estimator, Report(numbers[0], numbers[1], numbers[2], {}, {})

    def split_bytes(self, recipe: Any, data: Data) -> int:
        """A guess at the working memory for one split."""
        return 16 * data.x.nbytes

    def batch(self, recipe: Any, data: Data, wanted: Batch, memory: int) -> Batch:
        """One run at a time."""
        return Batch()
