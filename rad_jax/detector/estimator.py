"""`Detector`: a table and partial labels in, scores and alerts out."""

import sys
import warnings
from collections.abc import Hashable, Iterable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags, Tags, check_random_state, column_or_1d

from rad_jax.core.arrays import ArrayInput
from rad_jax.core.groups import NO_ANOMALY, ONLY_ANOMALIES
from rad_jax.core.settings import optional, real, whole
from rad_jax.core.status import DriftWarning, FitError, Status
from rad_jax.detector.decisions import explanations, giveaways, review, thresholds
from rad_jax.detector.decisions.calibration import Calibration, calibrate
from rad_jax.detector.decisions.drift import Profile
from rad_jax.detector.decisions.novelty import Novelty
from rad_jax.detector.decisions.summary import Summary, summarize
from rad_jax.detector.encoding import labels
from rad_jax.detector.encoding.encoder import Encoded, Encoder, Table, as_table
from rad_jax.detector.encoding.hints import Hints, parse_decimal
from rad_jax.detector.ensemble import copies, folds
from rad_jax.detector.ensemble.members import Ensemble
from rad_jax.detector.ensemble.training import fit_ensemble
from rad_jax.detector.selection import partial_auroc
from rad_jax.priors import checking
from rad_jax.recipes.recipe import Recipe
from rad_jax.solvers.external.estimator_kinds import TakesPartialLabels

PIECE_ROWS = 1 << 16
"""How many rows are scored at once, as every fold and member holds a score for each."""


class Detector(TakesPartialLabels, BaseEstimator):
    """An anomaly detector for tables with a few checked rows, in scikit-learn's manner.

    Columns may hold numbers, categories, text, dates and missing cells. Scores are the log-odds of
    being an anomaly, so high means anomalous. By default it flags about as many rows as it
    expects anomalies; give one of the three rules to change that. The checked rows may have been
    sampled, reported, or picked from an earlier detector's alerts.

    Args:
        recipe: From `shallow` or `deep`, to fit in place of the default ensemble. Grid search
            reaches its settings as `recipe__a` and so on.
        labels: What labels other than "normal", "anomaly", "unlabeled" and blanks mean, as in
            `{"anomaly": 1, "unlabeled": 0}`. A group may have a list of values.
        false_alarm_rate: Flag at most this share of normal rows, on average.
        alert_budget: Flag at most this share of all rows, on average.
        cost_ratio: Flag where that pays, if a missed anomaly costs this many false alarms.
        anomaly_share: The share of anomalies among the rows to be scored. By default it is
            estimated for the training table.
        ignore: Columns not to learn from, by name or, in an array, by position.
        categories: Columns whose values are codes, even if they look like numbers or dates.
        numbers: Columns that are measurements, even if they look like counters or times.
        decimal: "." or ",", for text such as "1,234" that its column leaves in doubt.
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

    encoder_: Encoder
    model_: Ensemble | folds.RecipeFolds
    calibration_: Calibration
    novelty_: Novelty | None
    profile_: Profile | None

    def __init__(
        self,
        recipe: Recipe | None = None,
        *,
        labels: labels.Coding = None,
        false_alarm_rate: float | None = None,
        alert_budget: float | None = None,
        cost_ratio: float | None = None,
        anomaly_share: float | None = None,
        ignore: Iterable[Hashable] | None = None,
        categories: Iterable[Hashable] | None = None,
        numbers: Iterable[Hashable] | None = None,
        decimal: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.recipe = recipe
        self.labels = labels
        self.false_alarm_rate = false_alarm_rate
        self.alert_budget = alert_budget
        self.cost_ratio = cost_ratio
        self.anomaly_share = anomaly_share
        self.ignore = ignore
        self.categories = categories
        self.numbers = numbers
        self.decimal = decimal
        self.random_state = random_state

    def fit(self, X: ArrayInput, y: ArrayInput, groups: ArrayLike | None = None) -> Self:
        """Fit to a table, with a label for each row: "normal", "anomaly", or a blank.


        Args:
            X: A frame, an array, or a list or dict that pandas would make a frame of.
            y: A label for each row, in those words or in the coding of `labels`.
            groups: Which rows belong together, such as those of one customer, so that they share a
                fold. It is a value for each row, or the name of a column, which isn't then learned
                from.

        Returns:
            This detector.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> Detector().fit(x, y).n_features_in_
        2
        """
        if not isinstance(self.recipe, Recipe | None):
            raise TypeError(
                f"recipe must come from rad.shallow or rad.deep, but is {self.recipe!r}."
            )
        share = optional(real(0, 1, "()"))("anomaly_share", self.anomaly_share)
        hints = Hints.parse(self.ignore, self.categories, self.numbers, self.decimal)
        table = as_table(X)
        if isinstance(y, str):
            raise TypeError(f"y must be a label for each row. Pass table.pop({y!r}), not its name.")
        states = labels.parse(y, self.labels, len(table))
        _refuse_unusable(table, y, states)
        if isinstance(y, np.ndarray) and y.ndim == 2:
            column_or_1d(y, warn=True)
        rule = thresholds.parse(self.get_params(deep=False), states)
        together = folds.grouping(groups, table)
        if isinstance(groups, str | int):
            hints = hints._replace(ignore=(*hints.ignore, groups))
        encoder = Encoder.fit(table, hints)
        encoded = encoder.transform(table, hints.decimal)
        x = encoded.features

        seed = int(check_random_state(self.random_state).randint(2**31))
        rng = np.random.default_rng(seed)
        families = copies.families(x, states != labels.UNLABELED, encoder.owners, together)
        fold = folds.assign(states, folds.FOLDS, rng, families)
        model: Ensemble | folds.RecipeFolds
        if self.recipe is None:
            model = fit_ensemble(x, states, fold, seed)
        else:
            model = folds.RecipeFolds.fit(self.recipe, x, states, fold, seed)
        members = folds.held_out(model, x, fold)
        if not np.isfinite(members).all():
            raise FitError(Status.DIVERGED.remedy)

        self.encoder_, self.model_, self.groups_ = encoder, model, states
        self.weights_ = model.weights(members, states)
        blended = members @ self.weights_
        account = checking.explain(folds.unflattered(blended, states, fold), states)
        self.calibration_ = calibrate(account, blended, share)
        self.novelty_, self.held_out_scores_ = Novelty.fit(
            x, encoder, self.calibration_.log_odds(blended), self.calibration_.share
        )
        self.stands_for_ = account.stands_for.astype(np.float32)
        self.threshold_ = thresholds.threshold(*rule, self._held_out)
        self.profile_ = Profile.fit(encoded, encoder)
        self.ignored_, self.giveaways_ = hints.ignore, giveaways.find(x, states, encoder.owners)
        self.has_binary_labels_ = labels.are_binary(y, states)
        ordinary = [rng.permutation(np.flatnonzero(states == g)) for g in (0, 2)]
        self.background_ = x[np.concatenate(ordinary)[: explanations.BACKGROUND_ROWS]]
        return self

    def decision_function(self, X: ArrayInput) -> np.ndarray:
        """Each row's log-odds of being an anomaly. It doesn't depend on the other rows.

        Gives a `DriftWarning` if `drift` would find anything.

        Args:
            X: A table with the training table's columns.

        Returns:
            The scores, of shape (rows,).

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> detector.decision_function([[0.0, 0.0], [5.0, 5.0]]) > 0
        array([False,  True])
        """
        encoded = self._encoded(X)
        if changes := self._drift(encoded):
            more = f" So have {len(changes) - 3} more: see drift(table)." * (len(changes) > 3)
            text = f"The table has drifted from the training table. {' '.join(changes[:3])}{more}"
            warnings.warn(text, DriftWarning, stacklevel=2)
        return self._score(encoded.features)

    def drift(self, X: ArrayInput) -> list[str]:
        """A sentence for each column that has gone empty, left its range or got new categories.

        Args:
            X: A table with the training table's columns.

        Returns:
            The sentences, or an empty list.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> len(detector.drift(x)), len(detector.drift(x + [50, 0]))
        (0, 1)
        """
        return self._drift(self._encoded(X))

    def predict(self, X: ArrayInput) -> np.ndarray:
        """True for each row that is flagged.

        Args:
            X: A table with the training table's columns.

        Returns:
            Booleans, of shape (rows,).

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> detector.predict([[0.0, 0.0], [5.0, 5.0]])
        array([False,  True])
        """
        return self.flags(self.decision_function(X))

    def flags(self, scores: ArrayInput) -> np.ndarray:
        """`predict`, from scores. A NaN is flagged.

        Args:
            scores: From `decision_function`.

        Returns:
            Booleans, of the same shape.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> detector.flags([-20.0, 20.0, np.nan])
        array([False,  True,  True])
        """
        return ~(np.asarray(scores) <= self._fitted().threshold_)

    def predict_proba(self, X: ArrayInput) -> np.ndarray:
        """Each row's probabilities of being normal and of being an anomaly.

        Args:
            X: A table with the training table's columns.

        Returns:
            Shape (rows, 2), in that order.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> detector.predict_proba([[0.0, 0.0]]).round()
        array([[1., 0.]])
        """
        return expit(self.decision_function(X)[:, None] * [-1, 1])

    def score(self, X: ArrayInput, y: ArrayInput, sample_weight: None = None) -> float:
        """`rad.partial_auroc`, which grid search uses unless told otherwise.

        Args:
            X: A table with the training table's columns.
            y: Its partial labels.
            sample_weight: It must be None, and is here for scikit-learn's routing.

        Returns:
            The AUROC of the checked anomalies against all other rows.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> detector.score(x, y) > 0.9
        True
        """
        if sample_weight is not None:  # A pipeline that routes metadata always passes this.
            raise ValueError("Detector.score doesn't weigh rows. Leave sample_weight out.")
        return partial_auroc(self, X, y)

    def set_threshold(
        self,
        *,
        false_alarm_rate: float | None = None,
        alert_budget: float | None = None,
        cost_ratio: float | None = None,
    ) -> Self:
        """Change the rule for alerts, with no new fit. With no rule, go back to the default.

        Args:
            false_alarm_rate, alert_budget, cost_ratio: At most one of them, as in the constructor.

        Returns:
            This detector.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> int(detector.set_threshold(alert_budget=0.02).predict(x).sum()) < 30
        True
        """
        given = dict(
            zip(thresholds.RULES, (false_alarm_rate, alert_budget, cost_ratio), strict=True)
        )
        rule = thresholds.parse(given, self._fitted().groups_)
        self.threshold_ = thresholds.threshold(*rule, self._held_out)
        return self.set_params(**given)

    def explain(self, X: ArrayInput) -> pd.DataFrame:
        """Each column's contribution to each row's score, as sampled Shapley values.

        A row's contributions sum to its score less `attrs["baseline"]`, the mean score of some
        normal training rows. In a table of over 64 columns, only a row's 63 most unusual are told
        apart, and the rest share their joint contribution equally.

        Args:
            X: A table with the training table's columns.

        Returns:
            A frame with the table's rows and columns, in log-odds.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> int(detector.explain([[0.0, 9.0]]).to_numpy().argmax())
        1
        """
        encoder, table = self._fitted().encoder_, as_table(X)
        values = explanations.contributions(
            self._score,
            self._encoded(table).features,
            self.background_,
            encoder.owners,
            len(encoder.kinds),
        )
        names = None if encoder.names is None else list(encoder.names)
        frame = pd.DataFrame(values, getattr(table, "index", None), names)
        frame.attrs["baseline"] = float(self._score(self.background_).mean())
        return frame

    def suggest_labels(self, k: int = 10, strategy: str = review.STRATEGIES[0]) -> np.ndarray:
        """The positions in the training table of the k unlabeled rows most worth checking next.


        Args:
            k: How many.
            strategy: "doubtful" for the probabilities nearest a half, "top" for the highest scores,
                or "random".

        Returns:
            The positions, the most useful first.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> bool((detector.suggest_labels(5, "top") < 30).all())
        True
        """
        pool = np.flatnonzero(self._fitted().groups_ == labels.UNLABELED)
        return review.suggest(self.held_out_scores_, pool, whole(0)("k", k), strategy)

    def alert_changes(self, earlier: "Detector", X: ArrayInput) -> review.AlertChanges:
        """Which of a table's alerts are kept, added and dropped since an earlier detector.

        Args:
            earlier: The detector to compare with.
            X: A table with the training table's columns.

        Returns:
            The positions of the rows that are `kept`, `added` and `dropped`.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> len(detector.alert_changes(detector, x).added)
        0
        """
        if not isinstance(earlier, Detector):
            raise TypeError(f"earlier must be a Detector, as rad.load gives, but is {earlier!r}.")
        return review.changes(earlier.predict(X), self.predict(X))

    def summary(self) -> Summary:
        """The cross-validated AUROC, the anomaly share, and what the alerts will flag and catch.

        Returns:
            A summary to print, whose fields hold the numbers.

        >>> x = np.random.default_rng(0).normal(size=(300, 2)) + 5 * (np.arange(300) < 30)[:, None]
        >>> y = ["anomaly"] * 10 + [None] * 240 + ["normal"] * 50
        >>> detector = Detector().fit(x, y)
        >>> detector.summary().auroc > 0.9
        True
        """
        interval = self._fitted().calibration_.interval
        notes = giveaways.notes(self.giveaways_, self.encoder_) + self.encoder_.notes(self.ignored_)
        return summarize(self._held_out, interval, self.threshold_, notes)

    @property
    def _held_out(self) -> thresholds.HeldOut:
        scores = self.held_out_scores_
        return thresholds.HeldOut(scores, self.groups_, self.stands_for_, self.calibration_.share)

    def _encoded(self, X: ArrayInput) -> Encoded:
        return self._fitted().encoder_.transform(as_table(X), parse_decimal(self.decimal))

    def _drift(self, encoded: Encoded) -> list[str]:
        return self.profile_.changes(encoded, self.encoder_) if self.profile_ else []

    def _score(self, x: np.ndarray) -> np.ndarray:
        """The log-odds of encoded rows."""
        scores, novelty = np.empty(len(x)), self.novelty_
        for start in range(0, len(x), PIECE_ROWS):
            rows = x[start : start + PIECE_ROWS]
            found = novelty.added_to(self._by_model, rows) if novelty else self._by_model(rows)
            scores[start : start + len(rows)] = found
        return scores

    def _by_model(self, x: np.ndarray) -> np.ndarray:
        return self.calibration_.log_odds(
            self.model_.members(x).sum(1) @ self.weights_ / folds.FOLDS
        )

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
        # scikit-learn's scorers and wrappers all read this first, and then take the labels for
        # these classes. With other labels they would silently invert, so only they are refused.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if not self._fitted().has_binary_labels_ and caller.startswith("sklearn."):
            raise labels.NotBinaryError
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

    def set_params(self, **params: object) -> Self:
        """As in scikit-learn. A recipe is immutable, so `recipe__a=...` replaces it.

        Args:
            params: New values of the constructor's arguments.

        Returns:
            This detector.

        >>> Detector().set_params(alert_budget=0.01)
        Detector(alert_budget=0.01)
        """
        nested = {k.removeprefix("recipe__"): v for k, v in params.items() if k[:8] == "recipe__"}
        super().set_params(**{k: v for k, v in params.items() if k[:8] != "recipe__"})
        if nested:
            if self.recipe is None:
                raise ValueError("recipe__ settings need a recipe, as in Detector(rad.shallow()).")
            self.recipe = self.recipe.replace(**nested)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        inputs = tags.input_tags
        inputs.allow_nan = inputs.string = inputs.sparse = True
        return tags


def _refuse_unusable(table: Table, y: ArrayInput, groups: np.ndarray) -> None:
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
