"""A splitter and a scorer for scikit-learn's model selection, which understand partial labels."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from rad_jax import metrics
from rad_jax.core.arrays import ArrayInput
from rad_jax.core.groups import NO_ANOMALY
from rad_jax.core.settings import whole
from rad_jax.detector.encoding import labels
from rad_jax.detector.ensemble import copies, folds
from rad_jax.solvers.external.estimator_kinds import TakesPartialLabels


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
        self,
        n_splits: int = 5,
        *,
        labels: labels.Coding = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_splits, self.labels, self.random_state = n_splits, labels, random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """The number of folds.

        Args:
            X, y, groups: Unused, as in scikit-learn's own splitters.

        Returns:
            `n_splits`.

        >>> PartialKFold(3).get_n_splits()
        3
        """
        return whole(2)("n_splits", self.n_splits)

    def split(
        self, X: ArrayInput, y: ArrayInput | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each fold's training and test rows.

        Args:
            X: The table.
            y: Its partial labels.
            groups: Rows with one value of it stay together. It may name a column.

        Returns:
            For each fold, the numbers of those rows.

        >>> y = ["anomaly", "anomaly", None, None, None, None]
        >>> [len(test) for _, test in PartialKFold(2).split(np.zeros((6, 1)), y)]
        [3, 3]
        """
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


def partial_auroc(estimator: BaseEstimator, X: ArrayInput, y: ArrayInput) -> float:
    """A scorer: the AUROC of checked anomalies against all other rows.

    Anomalies hidden in the pool lower it for every model alike, so it ranks models as the true
    AUROC does.

    Args:
        estimator: A `Detector`, or a pipeline or search that ends in one.
        X: A table.
        y: Its partial labels.

    Returns:
        The AUROC.

    >>> import rad_jax as rad
    >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
    >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
    >>> partial_auroc(rad.Detector().fit(x, y), x, y) > 0.9
    True
    """
    last, scores = estimator, estimator.decision_function(X)
    while hasattr(last, "steps") or hasattr(last, "best_estimator_"):
        last = last[-1] if hasattr(last, "steps") else last.best_estimator_
    coding = last.labels if isinstance(last, TakesPartialLabels) else None
    groups = labels.parse(y, coding, len(scores))
    return float(metrics.auroc(scores, groups == labels.ANOMALY))
