import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC, OneClassSVM

import rad_jax as rad
from tests.reference import table

X, TRUTH = table(share=0.06, shift=4)
TASK = rad.protocols.tabular(X, TRUTH, labeled_fraction=0.2)


def test_estimators_meet_the_sweeps_own_splits():
    methods = {"rAD": rad.shallow("square"), "svm": SVC(), "one-class": OneClassSVM()}
    rows = rad.sweep(rad.shallow(), TASK, {"method": methods}, seeds=[4]).to_pandas()
    train, x_test, truth = jax.device_get(TASK(jax.random.key(4)))
    y = train.groups.anomaly
    scores = (
        SVC().fit(train.x, y).decision_function(x_test),
        -OneClassSVM().fit(train.x[~y]).decision_function(x_test),
    )
    assert rows.method.tolist() == list(methods)
    np.testing.assert_allclose(rows.auroc[1:], [roc_auc_score(truth, s) for s in scores], atol=1e-6)


@pytest.mark.parametrize(
    "recipe",
    [
        rad.baseline(ExtraTreesClassifier(10), rows="labeled"),
        rad.baseline(
            make_pipeline(StandardScaler(), IsolationForest(n_estimators=10)), rows="normal"
        ),
    ],
)
def test_anomalies_score_high_and_the_key_decides(recipe):
    train, x_test, truth = TASK(jax.random.key(0))
    first, again = (rad.score(rad.fit(recipe, train, jax.random.key(1)), x_test) for _ in range(2))
    assert rad.metrics.auroc(first, truth) > 0.9
    np.testing.assert_array_equal(first, again)


def test_pyod_already_scores_anomalies_high():
    knn = pytest.importorskip("pyod.models.knn").KNN(n_neighbors=40)
    assert rad.sweep(rad.baseline(knn), TASK, seeds=1).summary().auroc[0] > 0.7


def test_a_method_that_lacks_its_rows_marks_only_its_own():
    methods = [rad.baseline(SVC(), rows="labeled"), rad.shallow(risk="upu"), rad.shallow()]
    result = rad.sweep(
        rad.shallow(), rad.protocols.anomalies_only(X, TRUTH), {"method": methods}, 1
    )
    assert result.to_pandas().status.tolist() == ["missing_group", "missing_group", "converged"]


class OptionalLabels(LogisticRegression):
    def fit(self, x, y=None):
        return super().fit(x, y)


@pytest.mark.parametrize(
    "estimator",
    [
        GridSearchCV(
            make_pipeline(StandardScaler(), SVC(class_weight="balanced")),
            {"svc__gamma": [0.01, 0.02]},
            cv=2,
        ),
        make_pipeline(StandardScaler(), GridSearchCV(KernelDensity(), {"bandwidth": [1, 2]})),
        GaussianMixture(2),
        PCA(2),
        OptionalLabels(),
        LabelSpreading(gamma=1),
    ],
    ids=["search", "search for a density", "mixture", "PCA", "optional labels", "semi-supervised"],
)
def test_each_kind_of_estimator_is_scored_the_right_way_up(estimator):
    train, x_test, truth = TASK(jax.random.key(0))
    rows = "normal" if isinstance(estimator, GaussianMixture | PCA | Pipeline) else None
    scores = rad.score(rad.fit(rad.baseline(estimator, rows), train), x_test)
    assert roc_auc_score(truth, scores) > 0.85


def test_a_semi_supervised_estimator_is_told_which_rows_are_unlabeled():
    train, x_test, _ = jax.device_get(TASK(jax.random.key(0)))
    estimator = make_pipeline(StandardScaler(), SelfTrainingClassifier(LogisticRegression()))
    found = rad.score(rad.fit(rad.baseline(estimator), train), x_test)
    estimator.fit(train.x, np.where(train.groups.unlabeled, -1, train.groups.anomaly))
    np.testing.assert_allclose(found, estimator.decision_function(x_test), atol=1e-4)


def test_a_search_over_a_semi_supervised_estimator_scores_checked_rows():
    inner = SelfTrainingClassifier(LogisticRegression())
    search = GridSearchCV(inner, {"threshold": [0.6, 0.9]}, cv=2)
    fitted = rad.fit(rad.baseline(search), TASK(jax.random.key(0)).train).params
    assert fitted.best_score_ > 0.95  # The accuracy, which the pool would hold under a half.
