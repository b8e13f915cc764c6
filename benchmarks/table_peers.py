"""What a practitioner would try on a partly labeled table, each with its default settings."""

import warnings

import numpy as np
from catboost import CatBoostClassifier
from pyod.models.xgbod import XGBOD
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier, IsolationForest
from sklearn.linear_model import LogisticRegression

import rad_jax as rad


class CatBoost(BaseEstimator):
    """CatBoost on one thread, as a sweep runs a fit on each core."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, x: np.ndarray, y: np.ndarray) -> "CatBoost":
        self.model_ = catboost(random_seed=self.random_state, thread_count=1).fit(x, y)
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self.model_.predict_proba(x, thread_count=1)


class Xgbod(BaseEstimator):
    """PyOD's XGBOD, whose own parameters don't survive `clone`."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, x: np.ndarray, y: np.ndarray) -> "Xgbod":
        warnings.filterwarnings("ignore", module="pyod|xgboost|sklearn")
        self.model_ = XGBOD(random_state=self.random_state).fit(x, y)
        return self

    def decision_function(self, x: np.ndarray) -> np.ndarray:
        return self.model_.decision_function(x)


def catboost(**options: object) -> BaseEstimator:
    return CatBoostClassifier(verbose=0, allow_writing_files=False, **options)


def peers(has_normals: bool) -> dict[str, rad.Recipe]:
    """Classifiers get the labeled rows, or with no checked normals, the pool called normal."""
    rows = "labeled" if has_normals else "all"
    return {
        "extra-trees": rad.baseline(ExtraTreesClassifier(300), rows),
        "logistic regression": rad.baseline(LogisticRegression(max_iter=1000), rows),
        "isolation forest": rad.baseline(IsolationForest()),
        "CatBoost": rad.baseline(CatBoost(), rows),
        "XGBOD": rad.baseline(Xgbod(), rows),
    }
