import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import rad_jax as rad
from rad_jax.detector.encoding.labels import parse
from tests.reference import table

X, TRUTH = table(rows=200, shift=4)


def test_words_in_any_case_and_every_kind_of_blank():
    words = ["normal", " NORMAL", "Anomaly ", "unlabeled", "Unlabelled"]
    given = [*words, None, np.nan, pd.NA, "", "  "]
    for labels in (given, pd.Series(given), pd.Series(given, dtype="string"), pd.DataFrame(given)):
        assert parse(labels).tolist() == [0, 0, 1, *[2] * 7]
    for labels in (pd.Categorical(["anomaly", None]), pl.Series(["anomaly", None])):
        assert parse(labels).tolist() == [1, 2]


def test_a_coding_survives_clone_and_matches_across_types():
    coding = clone(rad.Detector(labels={"anomaly": [1, "fraud"], "unlabeled": 0})).labels
    given = [1, 1.0, "1", True, "FRAUD", 0, False, np.nan, "normal"]
    assert parse(given, coding).tolist() == [1, 1, 1, 1, 1, 2, 2, 2, 0]


@pytest.mark.parametrize(
    ("labels", "coding", "message"),
    [
        ([0] * 9 + [1], None, r"0 \(9 rows\), 1 \(1 rows\).*labels=\{'anomaly': 1, 'normal': 0\}"),
        ([False] * 9 + [True], None, r"labels=\{'anomaly': True, 'normal': False\}"),
        ([0] * 7 + [1, 1, -1], None, r"\{'anomaly': -1, 'unlabeled': 0, 'normal': 1\}"),
        ([0] * 9 + [1], {"anomaly": 1}, r"0 \(9 rows\).*\{'anomaly': 1, 'normal': 0\}"),
        (
            ["normal"] * 2 + ["flood"] * 5 + ["probe"] * 3,
            None,
            r"\{'anomaly': \['flood', 'probe'\]\}",
        ),
        (["flood"] * 5 + ["BENIGN"] * 3 + ["probe"] * 2, None, r"'probe'\], 'normal': 'BENIGN'"),
        (["smurf"] * 6 + ["Normal Traffic"] * 3 + ["abnormal"], None, "'normal': 'Normal Traffic'"),
        (
            ["smurf"] * 6 + ["anomaly", "probe", "", ""],
            None,
            r"\{'anomaly': \['smurf', 'probe'\]\}",
        ),
        ([0] * 9 + [1], {"anomaly": 1, "normal": [0, 1]}, "puts 1 in two groups"),
        ([0] * 9 + [1], {1: "anomaly"}, "Unknown group in labels 1"),
        (["normal"] * 10, None, "At least one checked anomaly"),
        (["anomaly"] * 10, None, "only one class"),
        (["anomaly"] * 9, None, "9 labels, but 10 rows"),
        (rad.Groups(np.arange(10) < 5, np.arange(10) > 3), None, "Row 4 is in the groups"),
    ],
)
def test_refusals(labels, coding, message):
    with pytest.raises(ValueError, match=message):
        rad.Detector(labels=coding).fit(X[:10], labels)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("normals", "anomalies", "pool"), [(20, 1, 99), (1, 2, 99), (0, 1, 99), (0, 4, 99), (99, 9, 0)]
)
def test_few_anomalies_and_missing_groups_work_for_every_seed(normals, anomalies, pool):
    rows = np.r_[30 : 30 + normals, :anomalies, 200 - pool : 200]
    labels = ["normal"] * normals + ["anomaly"] * anomalies + [None] * pool
    for seed in range(3):
        detector = rad.Detector(random_state=seed).fit(X[rows], labels)
        assert rad.metrics.auroc(detector.decision_function(X), TRUTH) > 0.97
        assert np.isnan(detector.summary().auroc) == (anomalies == 1)
        assert ("too few" in str(detector.summary())) == (anomalies < 5)


def test_a_recipes_a_follows_the_groups_or_is_refused():
    for other, a in [(None, 1), ("normal", 0)]:
        labels = np.where(TRUTH, "anomaly", other)
        detector = rad.Detector(rad.shallow("square")).fit(X, labels)
        assert detector.model_.fits[0].details["a"] == a
        with pytest.raises(ValueError, match=f"Use a={a}"):
            rad.Detector(rad.shallow("square", a=0.5)).fit(X, labels)


def test_labels_left_in_the_table_or_out_of_its_order():
    frame = pd.DataFrame(X).assign(y=np.where(TRUTH, "anomaly", None))
    with pytest.raises(ValueError, match=r"drop\(columns='y'\)"):
        rad.Detector().fit(frame, frame.y)
    with pytest.raises(ValueError, match="another order"):
        rad.Detector().fit(frame.drop(columns="y"), frame.y.sample(frac=1, random_state=0))
