"""The trials of `rad.check`. Each fits something on the device, and returns how far off it is.

Scores are compared by their largest error over the reference's largest size, and objectives and
AUROCs by their difference.
"""

import tempfile
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
from numpy.typing import ArrayLike

from rad_jax import networks, protocols
from rad_jax.core.data import Data
from rad_jax.core.groups import Groups
from rad_jax.detector.estimator import Detector
from rad_jax.device_check import references
from rad_jax.device_check.references import PRIOR, A
from rad_jax.fitted import score
from rad_jax.fitting import fit
from rad_jax.recipes.builders import deep, shallow
from rad_jax.sweeps import load_sweep, sweep

SHIFT = 1.5
"""How far the anomalies of the made-up table lie along each of its first two columns."""


class Trial(NamedTuple):
    """A comparison, and the error that it may have."""

    name: str
    error: Callable[[], float]
    limit: float


def _table(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    x, is_anomaly = np.random.default_rng(seed).normal(size=(rows, 6)), np.arange(rows) % 5 == 0
    x[is_anomaly, :2] += SHIFT
    return x, is_anomaly


def _partly_labeled(x: np.ndarray, is_anomaly: np.ndarray) -> Data:
    is_checked = np.arange(len(x)) < len(x) // 4
    return Data(
        x, Groups(is_checked & ~is_anomaly, is_checked & is_anomaly, ~is_checked), full=True
    )


def _by_group(data: Data, features: ArrayLike | None = None) -> list[np.ndarray]:
    rows = np.asarray(data.x if features is None else features, float)
    return [rows[np.asarray(mask)] for mask in data.groups]


def _relative_error(found: ArrayLike, expected: ArrayLike) -> float:
    return float(abs(np.asarray(found) - expected).max() / np.abs(expected).max())


def _square_loss() -> float:
    data = _partly_labeled(*_table(400))
    fitted = fit(shallow("square", a=A, anomaly_prior=PRIOR, l2=0.05), data)
    theta = references.square_solution(_by_group(data), 0.05)
    return _relative_error(score(fitted, data.x), data.x @ theta[:-1] + theta[-1])


def _logistic_loss() -> float:
    data = _partly_labeled(*_table(400))
    fitted = fit(shallow("logistic", a=A, anomaly_prior=PRIOR, l2=0.05), data)
    return abs(float(fitted.objective) - references.logistic_minimum(_by_group(data), 0.05))


def _kinks_and_l1() -> float:
    data = _partly_labeled(*_table(400))
    fitted = fit(shallow("double_hinge", a=A, anomaly_prior=PRIOR, l1=0.02), data)
    return abs(float(fitted.objective) - references.double_hinge_minimum(_by_group(data), 0.02))


def _kernel() -> float:
    data, width = _partly_labeled(*_table(400)), 2.0
    recipe = shallow("square", a=A, anomaly_prior=PRIOR, l2=0.05)
    fitted = fit(recipe.replace(features="rbf", width=width, components=32), data)
    feature_map = jax.device_get(fitted.features.kernel)
    landmarks = feature_map.directions.astype(float) * width + feature_map.centre
    values, vectors = np.linalg.eigh(references.rbf(landmarks, landmarks, width))
    kept = values > 1e-9  # A row may have been drawn twice.
    features = references.rbf(data.x, landmarks, width) @ (vectors[:, kept] / values[kept] ** 0.5)
    theta = references.square_solution(_by_group(data, features), 0.05)
    return _relative_error(score(fitted, data.x), features @ theta[:-1] + theta[-1])


def _dense_network() -> float:
    data, network = _partly_labeled(*_table(400)), networks.MLP((8,), activation=nn.tanh)
    start = network.init(jax.random.key(0), data.x[:2])
    recipe = deep(network, risk="unbiased", a=A, anomaly_prior=PRIOR, start=start, steps=30)
    plain_descent = recipe.replace(
        optimizer=optax.sgd(0.5), weight_decay=0, batch_size="all", average=False
    )
    expected = references.descend(_by_group(data), start["params"], 0.5, 30)(data.x)
    return _relative_error(score(fit(plain_descent, data, progress=False), data.x), expected)


def _convolutional_network() -> float:
    x, is_anomaly = np.random.default_rng(0).normal(size=(400, 8, 8, 1)), np.arange(400) % 5 == 0
    x[is_anomaly, 2:6, 2:6] += 2
    recipe = deep(networks.LeNet((4, 4), ()), steps=60, learning_rate=0.02)
    fitted = fit(recipe, _partly_labeled(x, is_anomaly), progress=False)
    expected = references.lenet(x, fitted.params.params, fitted.params.state["batch_stats"])
    if (found := references.auroc(expected, is_anomaly)) < 0.95:
        raise ValueError(f"It didn't learn: its AUROC is {found:.2f}.")
    return _relative_error(score(fitted, x), expected)


def _sweep() -> float:
    task, penalties = protocols.tabular(*_table(1000), labeled_fraction=0.2), [0.01, 0.1, 1]
    recipe = shallow("square", a=A, anomaly_prior=PRIOR)
    with tempfile.TemporaryDirectory() as folder:
        sweep(recipe, task, {"l2": penalties}, 4, directory=folder, progress=False)
        found = load_sweep(folder).columns["auroc"]
    expected = np.empty(found.shape)
    for place, seed in np.ndindex(found.shape):
        train, x_test, is_anomaly = task(jax.random.key(seed))
        theta = references.square_solution(_by_group(train), penalties[place])
        expected[place, seed] = references.auroc(np.asarray(x_test) @ theta[:-1], is_anomaly)
    return float(abs(found - expected).max())


def _detector() -> float:
    """Its AUROC, beside that of the true log-odds. A row must also score alone as among others."""
    (x, is_anomaly), (new, truth) = _table(2000), _table(2000, seed=1)
    labels = np.where(np.arange(2000) < 500, np.where(is_anomaly, "anomaly", "normal"), "")
    detector = Detector().fit(x, labels)
    scores = detector.decision_function(new)
    alone = [detector.decision_function(row[None])[0] for row in new[:20]]
    if (error := _relative_error(alone, scores[:20])) > 1e-3:
        raise ValueError(f"Rows score otherwise alone than among others, by {error:.1e}.")
    return abs(references.auroc(scores, truth) - references.auroc(new[:, :2].sum(1), truth))


TRIALS = (
    Trial("linear, square loss: scores", _square_loss, 1e-4),
    Trial("linear, logistic loss: objective", _logistic_loss, 1e-5),
    Trial("linear, double hinge and L1: objective", _kinks_and_l1, 2e-4),
    Trial("kernel: scores", _kernel, 5e-4),
    # Networks train in the device's usual precision, which is 8 bits a factor on a TPU.
    Trial("dense network: scores after training", _dense_network, 2e-2),
    Trial("convolutional network: scores", _convolutional_network, 1e-4),
    Trial("sweep with a folder: AUROCs", _sweep, 5e-4),
    Trial("Detector: AUROC", _detector, 2e-2),
)
