"""Each case gives two set-ups, ours and the peer's. A set-up returns the call to be timed."""

import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import catboost
import jax
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import linear_model, metrics
from sklearn.base import BaseEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rad_jax as rad
from rad_jax import Detector, fit, sweep

COMMAND = [str(Path(sys.executable).with_name("rad-jax"))]
SetUp = Callable[[], Callable[[], object]]
"""Does the untimed work, and returns the call to time."""
Sides = tuple[SetUp, SetUp]
CASES: dict[str, Callable[["Table"], Sides]] = {}


class Table(NamedTuple):
    x: np.ndarray
    truth: np.ndarray
    groups: rad.Groups

    @classmethod
    def of(cls, rows: int, columns: int) -> "Table":
        """Skewed, correlated columns, with a tenth of the rows labeled."""
        warnings.simplefilter("ignore")
        rng = np.random.default_rng(columns)
        truth, checked = rng.random((2, rows)) < [[0.12], [0.1]]
        x = rng.gamma(4, 0.5, (rows, columns)) - 2 + rng.normal(size=(rows, 1)) / 2
        x[truth, ::3] += 2.5 / columns**0.5
        return cls(
            x.astype(np.float32), truth, rad.Groups(checked & ~truth, checked & truth, ~checked)
        )

    @property
    def labels(self) -> np.ndarray:
        return np.array(["normal", "anomaly", ""])[np.argmax(self.groups, 0)]

    def weights(self, a: float = 0.5, prior: float = 0.2) -> np.ndarray:
        """Each row's weight in rAD's risk, for peers, which are spared its negative term."""
        shares = np.array([(1 - a) * (1 - prior), prior, a]) / np.sum(self.groups, 1)
        return shares @ self.groups


def case(name: str) -> Callable[[Callable[[Table], Sides]], object]:
    return lambda function: CASES.setdefault(name, function)


def ready(function: Callable[..., object], *args: object) -> SetUp:
    return lambda: lambda: jax.block_until_ready(function(*args))


@case("loss, jitted | NumPy")
def _(t: Table) -> Sides:
    return ready(jax.jit(rad.losses.logistic), t.x), ready(lambda: np.logaddexp(0, -t.x))


@case("R2 and its gradient, jitted | NumPy")
def _(t: Table) -> Sides:
    def by_hand(s: np.ndarray, weights: np.ndarray) -> object:
        sign = np.where(t.groups.anomaly, -1, 1)
        return weights @ np.logaddexp(0, sign * s), weights * sign * expit(sign * s)

    scores, ours = t.x[:, 0].copy(), jax.jit(jax.value_and_grad(rad.unbiased_risk))
    return ready(ours, scores, t.groups), ready(by_hand, scores, t.weights())


@case("AUROC, AP and ROC curve | scikit-learn")
def _(t: Table) -> Sides:
    ours = rad.metrics.auroc, rad.metrics.average_precision, rad.metrics.roc_curve
    theirs = metrics.roc_auc_score, metrics.average_precision_score, metrics.roc_curve
    s = t.x[:, 0].copy()
    return ready(lambda: [f(s, t.truth) for f in ours]), ready(
        lambda: [f(t.truth, s) for f in theirs]
    )


@case("`estimate_prior` | `roc_curve`")
def _(t: Table) -> Sides:
    s = t.x[:, 0].copy()
    return ready(rad.estimate_prior, s, t.groups), ready(metrics.roc_curve, t.groups.anomaly, s)


def _ours(recipe: rad.Recipe, t: Table) -> rad.Fitted:
    return fit(recipe, rad.Data(t.x, t.groups), progress=False)


def _logistic(t: Table, x: np.ndarray | None = None, **options: object) -> BaseEstimator:
    model = linear_model.LogisticRegression(**{"C": 1 / (0.04 * t.x.shape[1])} | options)
    return model.fit(t.x if x is None else x, t.groups.anomaly, t.weights())


def _kernel(t: Table) -> BaseEstimator:
    features = Nystroem(n_components=256, random_state=0).fit(t.x)
    return make_pipeline(features, _logistic(t, features.transform(t.x), C=100))


def _mlp(t: Table) -> BaseEstimator:
    rows = np.random.default_rng(0).integers(len(t.x), size=400 * 128)
    network = MLPClassifier((64, 64), batch_size=128, max_iter=1, shuffle=False)
    return network.fit(t.x[rows], t.groups.anomaly[rows])


MODELS: dict[str, tuple[rad.Recipe, Callable[[Table], BaseEstimator]]] = {
    "linear | `LogisticRegression`": (rad.shallow("logistic"), _logistic),
    "elastic net | the same, by SAGA": (
        rad.shallow("logistic", l1=0.003, l2=0.1),
        partial(_logistic, C=5, l1_ratio=0.015, solver="saga"),
    ),
    "kernel | `Nystroem` and the same": (rad.shallow("logistic", features="rbf"), _kernel),
    "MLP | `MLPClassifier`": (rad.deep(rad.networks.MLP()), _mlp),
}


def _fitting(recipe: rad.Recipe, peer: Callable[[Table], BaseEstimator], t: Table) -> Sides:
    return ready(_ours, recipe, t), ready(peer, t)


def _scoring(recipe: rad.Recipe, peer: Callable[[Table], BaseEstimator], t: Table) -> Sides:
    return (
        lambda: ready(rad.score, _ours(recipe, t), t.x)(),
        lambda: partial(peer(t).predict_proba, t.x),
    )


CASES |= {f"`fit`, {name}": partial(_fitting, *pair) for name, pair in MODELS.items()}
CASES |= {f"`score`, {k}": partial(_scoring, *pair) for k, pair in MODELS.items() if "net" not in k}


def _round_trip(model: rad.Fitted) -> Callable[[], object]:
    def call() -> object:
        rad.save(model, "model")
        return rad.load("model")

    return call


def _pickled(model: object, path: Path = Path("model")) -> Callable[[], object]:
    return lambda: (path.write_bytes(pickle.dumps(model)), pickle.loads(path.read_bytes()))


@case("`save` and `load` | pickle")
def _(t: Table) -> Sides:
    return lambda: _round_trip(_ours(rad.shallow(features="rbf"), t)), lambda: _pickled(_kernel(t))


@case(
    "`sweep` of 4 seeds by 8 settings, with a folder and a table | a loop of `LogisticRegression`"
)
def _(t: Table) -> Sides:
    values, folders = np.linspace(0.1, 0.9, 8), map(str, range(99))

    def ours() -> str:
        task, recipe = (
            rad.protocols.tabular(t.x, t.truth, labeled_fraction=0.1),
            rad.shallow("logistic"),
        )
        return sweep(
            recipe, task, {"a": values}, 4, directory=next(folders), progress=False
        ).to_markdown()

    def loop() -> None:
        for seed in range(4):
            train, test = train_test_split(np.arange(len(t.x)), test_size=0.3, random_state=seed)
            scaler = StandardScaler().fit(t.x[train])
            x, x_test = scaler.transform(t.x[train]), scaler.transform(t.x[test])
            for a in values:
                model = linear_model.LogisticRegression(C=1 / (0.04 * x.shape[1]))
                model.fit(x, t.groups.anomaly[train], t.weights(a)[train])
                metrics.roc_auc_score(t.truth[test], model.decision_function(x_test))

    return lambda: ours, lambda: loop


BOOSTING = {"iterations": 100, "verbose": 0, "allow_writing_files": False}


def _boosted(t: Table) -> BaseEstimator:
    return catboost.CatBoostClassifier(**BOOSTING).fit(t.x, t.groups.anomaly)


@case("`Detector.fit` | CatBoost, 100 trees")
def _(t: Table) -> Sides:
    return ready(Detector().fit, t.x, t.labels), ready(_boosted, t)


@case("`Detector.predict_proba` | the same")
def _(t: Table) -> Sides:
    return (
        lambda: partial(Detector().fit(t.x, t.labels).predict_proba, t.x),
        lambda: partial(_boosted(t).predict_proba, t.x),
    )


@case("`Detector.explain`, 3 rows | its exact SHAP")
def _(t: Table) -> Sides:
    return (
        lambda: partial(Detector().fit(t.x, t.labels).explain, t.x[:3]),
        lambda: partial(_boosted(t).get_feature_importance, catboost.Pool(t.x[:3]), "ShapValues"),
    )


_SCRIPTS = {
    "fit": f"c.CatBoostClassifier(**{BOOSTING}).fit(t, y == 'anomaly').save_model('model')",
    "score": "m = c.CatBoostClassifier().load_model('model'); "
    "t.assign(p=m.predict_proba(t)[:, 1]).to_csv('out.csv')",
}
_LINES = {"fit": "fit t.csv --label y --model model", "score": "score model t.csv -o out.csv"}


def _command(name: str, t: Table) -> Sides:
    start = "import catboost as c, pandas as p; t = p.read_csv('t.csv'); y = t.pop('y'); "
    ours = {step: [*COMMAND, *line.split()] for step, line in _LINES.items()}
    theirs = {step: [sys.executable, "-c", start + code] for step, code in _SCRIPTS.items()}

    def set_up(lines: dict[str, list[str]]) -> Callable[[], object]:
        pd.DataFrame(t.x).add_prefix("x").assign(y=t.labels).to_csv("t.csv", index=False)
        run = partial(subprocess.run, check=True, capture_output=True)
        if name == "score":
            run(lines["fit"])
        return partial(run, lines[name])

    return partial(set_up, ours), partial(set_up, theirs)


CASES |= {f"`rad-jax {name}` | pandas and the same": partial(_command, name) for name in _LINES}
