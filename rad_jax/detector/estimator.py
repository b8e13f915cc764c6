"""`Detector`: a table and partial labels in, scores and alerts out."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags, check_random_state

from rad_jax.data import NO_ANOMALY, ONLY_ANOMALIES
from rad_jax.detector import explanations, folds, labels, thresholds
from rad_jax.detector.calibration import Calibration, calibrate
from rad_jax.detector.ensemble import Ensemble
from rad_jax.detector.selection import partial_auroc
from rad_jax.detector.summary import Summary, summarize
from rad_jax.detector.tables import Encoder, as_table
from rad_jax.detector.training import fit_ensemble
from rad_jax.recipes import Recipe
from rad_jax.settings import optional, real, whole
from rad_jax.status import FitError, Status

PIECE_ROWS = 1 << 16


class Detector(BaseEstimator):
    """An anomaly detector for tables with a few checked rows, in scikit-learn's manner.

    Columns may hold numbers, categories, text, dates and missing cells. Scores are the log-odds of
    being an anomaly, so high means anomalous. By default, a row is flagged when it is more likely
    an anomaly than not; give one of the three rules to change that.

    Args:
        recipe: From `shallow` or `deep`, to fit in place of the default ensemble. Grid search
            reaches its settings as `recipe__a` and so on.
        labels: What labels other than "normal", "anomaly", "unlabeled" and blanks mean, as in
            `{"anomaly": 1, "unlabeled": 0}`. A group may have a list of values.
        false_alarm_rate: Flag at most this share of normal rows, on average.
        alert_budget: Flag at most this share of all rows, on average.
        cost_ratio: Flag where that pays, if a missed anomaly costs this many false alarms.
        anomaly_share: The share of anomalies among the rows to be scored. By default the pool's is
            estimated.
        random_state: Seeds the folds and the models.

    Attributes:
        threshold_: The score above which `predict` flags a row.
        held_out_scores_: Each training row's score, from a model that didn't see it.
        anomaly_share_: The share that probabilities are calibrated to.

    >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
    >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
    >>> Detector().fit(x, y).predict([[0.0, 0.0], [5.0, 5.0]])
    array([False,  True])
    """

    takes_partial_labels: ClassVar[bool] = True

    encoder_: Encoder
    model_: Ensemble | folds.RecipeFolds
    calibration_: Calibration

    def __init__(
        self,
        recipe: Recipe | None = None,
        *,
        labels: labels.Coding = None,
        false_alarm_rate: float | None = None,
        alert_budget: float | None = None,
        cost_ratio: float | None = None,
        anomaly_share: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.recipe = recipe
        self.labels = labels
        self.false_alarm_rate = false_alarm_rate
        self.alert_budget = alert_budget
        self.cost_ratio = cost_ratio
        self.anomaly_share = anomaly_share
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to a table, with a label for each row: "normal", "anomaly", or a blank."""
        if not isinstance(self.recipe, Recipe | None):
            raise TypeError(
                f"recipe must come from rad.shallow or rad.deep, but is {self.recipe!r}."
            )
        share = optional(real(0, 1, "()"))("anomaly_share", self.anomaly_share)
        table = as_table(X)
        groups = labels.parse(y, self.labels, len(table))
        _refuse_unusable(table, y, groups)
        rule = thresholds.parse(self.get_params(deep=False), groups)
        encoder = Encoder.fit(table)
        x = encoder.transform(table)

        seed = int(check_random_state(self.random_state).randint(2**31))
        rng = np.random.default_rng(seed)
        fold = folds.assign(groups, folds.FOLDS, rng)
        model: Ensemble | folds.RecipeFolds
        if self.recipe is None:
            model = fit_ensemble(x, groups, fold, seed)
        else:
            model = folds.RecipeFolds.fit(self.recipe, x, groups, fold, seed)
        members = folds.held_out(model, x, fold)
        if not np.isfinite(members).all():
            raise FitError(Status.DIVERGED.remedy)

        self.encoder_, self.model_, self.groups_ = encoder, model, groups
        self.weights_ = model.weights(members, groups)
        self.calibration_ = calibrate(members @ self.weights_, groups, share)
        self.held_out_scores_ = self.calibration_.log_odds(members @ self.weights_)
        self.threshold_ = thresholds.threshold(*rule, self.held_out_scores_, groups)
        ordinary = [rng.permutation(np.flatnonzero(groups == g)) for g in (0, 2)]
        self.background_ = x[np.concatenate(ordinary)[: explanations.BACKGROUND_ROWS]]
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's log-odds of being an anomaly. It doesn't depend on the other rows."""
        return self._score(self._fitted().encoder_.transform(as_table(X)))

    def predict(self, X: Any) -> np.ndarray:
        """True for each row that is flagged."""
        return self.flags(self.decision_function(X))

    def flags(self, scores: Any) -> np.ndarray:
        """`predict`, from scores. A NaN is flagged."""
        return ~(np.asarray(scores) <= self._fitted().threshold_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, 2): the probabilities of being normal and of being an anomaly."""
        return expit(self.decision_function(X)[:, None] * [-1, 1])

    def score(self, X: Any, y: Any) -> float:
        """`rad.partial_auroc`, which grid search uses unless told otherwise."""
        return partial_auroc(self, X, y)

    def set_threshold(
        self,
        *,
        false_alarm_rate: float | None = None,
        alert_budget: float | None = None,
        cost_ratio: float | None = None,
    ) -> Self:
        """Change the rule for alerts, with no new fit."""
        given = dict(
            zip(thresholds.RULES, (false_alarm_rate, alert_budget, cost_ratio), strict=True)
        )
        rule = thresholds.parse(given, self._fitted().groups_)
        self.threshold_ = thresholds.threshold(*rule, self.held_out_scores_, self.groups_)
        return self.set_params(**given)

    def explain(self, X: Any) -> pd.DataFrame:
        """Each column's contribution to each row's score, as sampled Shapley values.

        A row's contributions sum to its score less `attrs["baseline"]`, the mean score of some
        normal training rows. In a table of over 64 columns, only a row's 63 most unusual are told
        apart, and the rest share their joint contribution equally.
        """
        encoder, table = self._fitted().encoder_, as_table(X)
        values = explanations.contributions(
            self._score,
            encoder.transform(table),
            self.background_,
            encoder.owners,
            len(encoder.kinds),
        )
        names = None if encoder.names is None else list(encoder.names)
        frame = pd.DataFrame(values, getattr(table, "index", None), names)
        frame.attrs["baseline"] = float(self._score(self.background_).mean())
        return frame

    def suggest_labels(self, k: int = 10) -> np.ndarray:
        """The positions in the training table of the k unlabeled rows most worth checking next.

        They are those whose held-out probability is nearest a half, the most doubtful first.
        """
        pool = np.flatnonzero(self._fitted().groups_ == labels.UNLABELED)
        doubt = abs(self.held_out_scores_[pool])
        # Copies of a row mostly tie, and checking one of them says as much as checking all.
        is_copy = np.ones(len(pool), bool)
        is_copy[np.unique(doubt, return_index=True)[1]] = False
        return pool[np.lexsort((doubt, is_copy))[: whole(0)("k", k)]]

    def summary(self) -> Summary:
        """The groups' sizes, the cross-validated AUROC, the anomaly share and the alert rates."""
        encoder = self._fitted().encoder_
        names = encoder.names or range(len(encoder.kinds))
        ignored = [name for name, kind in zip(names, encoder.kinds, strict=True) if kind is None]
        return summarize(
            self.held_out_scores_, self.groups_, self.calibration_, self.threshold_, ignored
        )

    def _score(self, x: np.ndarray) -> np.ndarray:
        scores = np.empty(len(x))
        for start in range(0, len(x), PIECE_ROWS):
            members = self.model_.members(x[start : start + PIECE_ROWS])
            scores[start : start + len(members)] = members.sum(1) @ self.weights_
        return self.calibration_.log_odds(scores / folds.FOLDS)

    def _fitted(self) -> Self:
        if "threshold_" not in vars(self):
            raise NotFittedError("This Detector isn't fitted yet. Call fit(table, labels) first.")
        return self

    @property
    def anomaly_share_(self) -> float:
        return self._fitted().calibration_.share

    @property
    def classes_(self) -> np.ndarray:
        """What `predict` gives, in the order of `predict_proba`'s columns."""
        self._fitted()
        return np.array([False, True])

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return len(self._fitted().encoder_.kinds)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Their names, if those were all text."""
        names = self._fitted().encoder_.names
        if not names or not all(isinstance(name, str) for name in names):
            raise AttributeError("The training columns had no names.")
        return np.array(names, object)

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A recipe is immutable, so `recipe__a=...` replaces it."""
        nested = {k.removeprefix("recipe__"): v for k, v in params.items() if k[:8] == "recipe__"}
        super().set_params(**{k: v for k, v in params.items() if k[:8] != "recipe__"})
        if nested:
            if self.recipe is None:
                raise ValueError("recipe__ settings need a recipe, as in Detector(rad.shallow()).")
            self.recipe = self.recipe.replace(**nested)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        inputs = tags.input_tags
        inputs.allow_nan = inputs.string = inputs.sparse = True
        return tags


def _refuse_unusable(table: Any, y: Any, groups: np.ndarray) -> None:
    is_anomaly = groups == labels.ANOMALY
    if not is_anomaly.any() or is_anomaly.all():
        raise ValueError(ONLY_ANOMALIES if is_anomaly.any() else NO_ANOMALY)
    if not (isinstance(table, pd.DataFrame) and isinstance(y, pd.Series)):
        return
    if y.name in table.columns and table[y.name].equals(y):
        raise ValueError(
            f"The table holds the labels themselves. Pass table.drop(columns={y.name!r})."
        )
    is_reordered = not y.index.equals(table.index) and y.index.isin(table.index).all()
    if is_reordered and y.index.is_unique:
        raise ValueError(
            "The labels have the table's index in another order. Pass labels.loc[table.index] to "
            "match them by index, or labels.to_numpy() to match them by position."
        )
