import jax
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
