import numpy as np
import pytest
import sklearn
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rad_jax as rad
from tests.reference import ledger, partly_labeled, table

FRAME, LABELS, _ = ledger()
X, IS_ANOMALY = table(shift=3)
SCORERS = "roc_auc", "average_precision", "accuracy", "f1", "recall"


def coded(anomaly, normal):
    detector = rad.Detector(rad.shallow("square"), labels={"anomaly": anomaly, "normal": normal})
    y = np.where(IS_ANOMALY, anomaly, normal)
    return detector.fit(X, y), y


@pytest.mark.parametrize("coding", [(1, 0), (True, False), (1.0, 0.0)])
def test_scorers_and_wrappers_work_where_anomalies_are_one(coding):
    detector, y = coded(*coding)
    assert is_classifier(detector)
    for name in SCORERS:
        assert get_scorer(name)(detector, X, y) > 0.85
    frozen = FrozenEstimator(detector)
    for wrapper in (
        CalibratedClassifierCV(frozen),
        TunedThresholdClassifierCV(frozen, cv=2),
        FixedThresholdClassifier(frozen),
    ):
        assert (wrapper.fit(X, y).predict(X) == y).mean() > 0.95


@pytest.mark.parametrize(
    "coding", [(0, 1), (-1, 1), (False, True), ("anomaly", "normal"), ("1", "0")]
)
def test_they_are_refused_where_they_would_invert(coding):
    detector, y = coded(*coding)
    for name in SCORERS:
        with pytest.raises(ValueError, match="partial_auroc"):
            get_scorer(name)(make_pipeline(detector), X, y)
    for wrapper in (CalibratedClassifierCV, TunedThresholdClassifierCV):
        with pytest.raises((ValueError, AttributeError)):
            wrapper(detector, cv=2).fit(X, y).predict(X)
    assert detector.score(X, y) > 0.95
    assert detector.classes_.tolist() == [False, True]


def test_groups_are_routed_to_the_detector_and_the_splitter():
    labels, customer = partly_labeled(IS_ANOMALY), np.arange(len(X)) % 40
    for train, test in rad.PartialKFold(3).split(X, labels, customer):
        assert not set(customer[train]) & set(customer[test])
    with sklearn.config_context(enable_metadata_routing=True):
        detector = rad.Detector(rad.shallow("square")).set_fit_request(groups=True)
        pipeline, cv = make_pipeline(StandardScaler(), detector), rad.PartialKFold(2)
        scores = cross_val_score(pipeline, X, labels, cv=cv, params={"groups": customer})
    assert scores.min() > 0.9


@pytest.mark.slow
def test_pipelines_and_grid_search():
    codes = np.select([partly_labeled(IS_ANOMALY) == g for g in ("normal", "anomaly")], [1, -1])
    coding = {"normal": 1, "anomaly": -1, "unlabeled": 0}
    pipeline = make_pipeline(StandardScaler(), rad.Detector(rad.shallow("square"), labels=coding))
    grid, cv = {"detector__recipe__l1": [0.01, 100]}, rad.PartialKFold(2, labels=coding)
    with pytest.warns(rad.ConvergenceWarning, match="same score"):
        search = GridSearchCV(pipeline, grid, scoring=rad.partial_auroc, cv=cv).fit(X, codes)
    assert search.best_estimator_[-1].recipe.settings["l1"] == 0.01
    assert search.cv_results_["mean_test_score"][1] == 0.5
    assert search.score(X, codes) == pytest.approx(
        roc_auc_score(codes == -1, search.decision_function(X))
    )
    assert cross_val_score(rad.Detector(), FRAME, LABELS, cv=rad.PartialKFold(2)).min() > 0.9


@pytest.mark.parametrize("anomalies", [1, 3, 12])
def test_every_fold_trains_and_tests_on_an_anomaly(anomalies):
    labels = np.array(["anomaly"] * anomalies + ["normal"] * 10 + [None] * 50)
    splits = list(rad.PartialKFold().split(labels, labels))
    for train, test in splits:
        assert train.min() < anomalies > test.min()
        assert (labels[test] == "normal").sum() == 2
        assert len(np.intersect1d(train, test)) == (anomalies == 1)
    assert len(np.unique(np.concatenate([test for _, test in splits]))) == len(labels)


def _unmet(_):
    return {
        "check_classifiers_classes": "predict gives booleans, whatever the labels are",
        "check_classifier_not_supporting_multiclass": "a third label marks the pool",
    }


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rad_jax.DriftWarning")
@parametrize_with_checks(
    [rad.Detector(labels={"normal": [0, 4], "anomaly": [1, 3], "unlabeled": 2})],
    expected_failed_checks=_unmet,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
