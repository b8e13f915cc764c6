"""A splitter and a scorer for scikit-learn's model selection, which understand partial labels."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from rad_jax import metrics
from rad_jax.core.data import NO_ANOMALY
from rad_jax.core.settings import whole
from rad_jax.detector.encoding import labels
from rad_jax.detector.ensemble import copies, folds


class PartialKFold(BaseCrossValidator):
    """Folds that each hold an equal part of the checked normals, the anomalies and the pool.

    With fewer anomalies than folds, they take turns to be tested on. A group's only row is trained
    on in every fold, and a lone anomaly is also tested on, which flatters every candidate.

    Args:
        n_splits: The number of folds.
        labels: As in `Detector`.
        random_state: Seeds the shuffle.
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self, n_splits: int = 5, *, labels: labels.Coding = None, random_state: Any = 0
    ) -> None:
        self.n_splits, self.labels, self.random_state = n_splits, labels, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return whole(2)("n_splits", self.n_splits)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Any, Any]]:
        """Each fold's training and test rows. Rows with one value in `groups` stay together."""
        group, count = labels.parse(y, self.labels), self.get_n_splits()
        if not len(anomalies := np.flatnonzero(group == labels.ANOMALY)):
            raise ValueError(NO_ANOMALY)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        together = folds.grouping(
            groups, X if isinstance(X, pd.DataFrame) else group[:, None], count
        )
        families = copies.of_groups(together, len(group))
        assigned, held = folds.assign(group, count, rng, families), np.unique(families[anomalies])
        for fold in range(count):
            is_test = assigned == fold
            if len(held) < count:
                is_test = (is_test & ~np.isin(families, held)) | (
                    families == held[fold % len(held)]
                )
            yield np.flatnonzero(~is_test | (assigned == folds.NEVER)), np.flatnonzero(is_test)


def partial_auroc(estimator: Any, X: Any, y: Any) -> float:
    """A scorer: the AUROC of checked anomalies against all other rows.

    Anomalies hidden in the pool lower it for every model alike, so it ranks models as the true
    AUROC does. `estimator` is a `Detector`, or a pipeline that ends in one.
    """
    last, scores = estimator, estimator.decision_function(X)
    while hasattr(last, "steps") or hasattr(last, "best_estimator_"):
        last = last[-1] if hasattr(last, "steps") else last.best_estimator_
    groups = labels.parse(y, getattr(last, "labels", None), len(scores))
    return float(metrics.auroc(scores, groups == labels.ANOMALY))
