"""What a scikit-learn or PyOD estimator must be told, and which way up its scores are."""

import enum
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

SCORERS = ("decision_function", "predict_proba", "score_samples")
"""The methods that can give a score for each row."""
POOL_LABEL = -1
"""What scikit-learn's semi-supervised estimators take for an unlabeled row."""


class TakesPartialLabels:
    """Marks an estimator whose labels are the groups' names, as `rad.Detector`'s are."""

    labels: Mapping[str, object] | None
    """What any other labels mean, by group."""


class Kind(enum.Enum):
    """The labels that an estimator learns from."""

    UNSUPERVISED = enum.auto()
    """None: it is an outlier detector or a density model."""
    CLASSIFIER = enum.auto()
    """1 for an anomaly, and 0 for every other row."""
    SEMI_SUPERVISED = enum.auto()
    """The same, with scikit-learn's -1 for the pool."""
    PARTIAL_LABELS = enum.auto()
    """The groups' names, as `rad.Detector` takes them."""


def kind_of(estimator: "BaseEstimator") -> Kind:
    """The kind of the estimator that does the scoring, inside any pipelines and searches."""
    inner = _innermost(estimator)
    if isinstance(inner, TakesPartialLabels):
        return Kind.PARTIAL_LABELS
    if _comes_from(inner, "sklearn.semi_supervised"):
        return Kind.SEMI_SUPERVISED
    labels = inspect.signature(inner.fit).parameters.get("y")
    needs_labels = labels is not None and labels.default is inspect.Parameter.empty
    return Kind.CLASSIFIER if needs_labels or _is_classifier(inner) else Kind.UNSUPERVISED


def anomaly_scores(fitted: "BaseEstimator", x: np.ndarray) -> np.ndarray:
    """A fitted estimator's scores, turned so that high means anomalous."""
    is_supervised = kind_of(fitted) is not Kind.UNSUPERVISED
    if hasattr(fitted, "decision_function"):  # scikit-learn's own detectors put anomalies low.
        sign = 1 if is_supervised or _comes_from(_innermost(fitted), "pyod") else -1
        return sign * np.ravel(fitted.decision_function(x))
    if not is_supervised and hasattr(fitted, "score_samples"):  # A log-density.
        return -np.ravel(fitted.score_samples(x))  # A mixture's predict_proba is of its components.
    return fitted.predict_proba(x)[:, 1]


def keep_pool_out_of_test_folds(
    estimator: "BaseEstimator", x: np.ndarray, labels: np.ndarray
) -> None:
    """Have any search in a semi-supervised estimator score checked rows only: -1 is no class."""
    from sklearn.model_selection import check_cv

    for search in filter(_is_search, [estimator, *estimator.get_params().values()]):
        splits = check_cv(search.cv, labels, classifier=True).split(x, labels)
        search.cv = [(train, test[labels[test] != POOL_LABEL]) for train, test in splits]


def weighing(estimator: "BaseEstimator", weights: np.ndarray | None) -> dict[str, np.ndarray]:
    """The arguments of `fit` that give an estimator the rows' weights, if they have any."""
    if weights is None:
        return {}
    if _is_search(estimator):
        return weighing(estimator.estimator, weights)
    steps = dict(estimator.steps) if _is_pipeline(estimator) else {}
    if not _takes_weights(_innermost(estimator)):
        raise ValueError(
            f"The rows have weights, but {_innermost(estimator)!r} takes no sample_weight. Use "
            "another estimator, or wrap this one with rad.method."
        )
    return {
        f"{name}__{argument}": weights
        for name, step in steps.items()
        if hasattr(step, "fit") and _takes_weights(_innermost(step))
        for argument in weighing(step, weights)
    } or {"sample_weight": weights}


def _takes_weights(estimator: "BaseEstimator") -> bool:
    return "sample_weight" in inspect.signature(estimator.fit).parameters


def _is_pipeline(estimator: object) -> bool:
    return hasattr(estimator, "steps") and hasattr(estimator, "named_steps")


def _innermost(estimator: "BaseEstimator") -> "BaseEstimator":
    if _is_pipeline(estimator):
        return _innermost(estimator.steps[-1][1])
    if _is_search(estimator):
        return _innermost(getattr(estimator, "best_estimator_", estimator.estimator))
    return estimator


def _is_search(estimator: object) -> bool:
    return all(hasattr(estimator, name) for name in ("refit", "scoring", "estimator", "cv"))


def _comes_from(estimator: "BaseEstimator", package: str) -> bool:
    return any(cls.__module__.startswith(f"{package}.") for cls in type(estimator).__mro__)


def _is_classifier(estimator: "BaseEstimator") -> bool:
    from sklearn.base import is_classifier

    try:
        return is_classifier(estimator)
    except AttributeError:  # It predates scikit-learn's tags.
        return getattr(estimator, "_estimator_type", None) == "classifier"
