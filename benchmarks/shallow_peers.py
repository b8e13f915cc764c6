"""The usual ways to make the fits of Tables 5 and 6: one at a time, in a loop.

Each returns arrays of shape (settings, seeds). Each makes a seed's split once for all settings.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

Settings = list[dict[str, Any]]


def weighted_rows(x: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray, Callable]:
    """R2 as weighted classification: rows, their ±1 labels, and a function that gives the weights.

    `group` is 0 for P, 1 for N and 2 for U. Each row of N comes a second time, as a normal row
    with a negative weight.
    """
    term = np.concatenate([group, np.full((group == 1).sum(), 3)])
    sizes = np.maximum(np.bincount(term, minlength=4), 1)

    def weights(a: float, anomaly_prior: float) -> np.ndarray:
        totals = [(1 - a) * (1 - anomaly_prior), anomaly_prior, a, -a * anomaly_prior]
        return (totals / sizes)[term]

    return np.concatenate([x, x[group == 1]]), np.where(term == 1, 1.0, -1.0), weights


def sgd_loop(
    x: np.ndarray, y: np.ndarray, grid: Settings, seeds: int, features: BaseEstimator | None = None
) -> dict[str, np.ndarray]:
    """scikit-learn's SGDClassifier with rAD's row weights, as the paper's authors use it."""
    from sklearn.linear_model import SGDClassifier
    from sklearn.metrics import roc_auc_score
    from sklearn.preprocessing import StandardScaler

    auroc = np.zeros((len(grid), seeds))
    training = round(0.7 * len(x))
    labeled = round(0.05 * training)
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(x))
        while not y[order[:labeled]].any():
            order = rng.permutation(len(x))
        train, test = order[:training], order[training:]
        scaler = StandardScaler() if features is None else features
        group = np.where(np.arange(training) < labeled, y[train], 2)
        rows, labels, weights = weighted_rows(scaler.fit_transform(x[train]), group)
        x_test = scaler.transform(x[test])
        for index, setting in enumerate(grid):
            loss = setting["loss"].replace("square", "squared_error")
            model = SGDClassifier(loss, alpha=0.01, random_state=seed)
            model.fit(rows, labels, sample_weight=weights(setting["a"], setting["anomaly_prior"]))
            auroc[index, seed] = roc_auc_score(y[test], model.decision_function(x_test))
    return {"auroc": auroc}


def _square(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shortfall = z - 1
    return shortfall**2 / 2, shortfall


def _modified_huber(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shortfall = 1 - z
    clipped = np.clip(shortfall, 0, 2)
    return clipped * (2 * shortfall - clipped), -2 * clipped


SMOOTH = {"square": (_square, 1), "modified_huber": (_modified_huber, 2)}
"""Each smooth convex loss of the tables: its values with its slopes, and its steepness at 0."""


def scipy_loop(x: np.ndarray, y: np.ndarray, grid: Settings, seeds: int) -> dict[str, np.ndarray]:
    """SciPy's L-BFGS-B with an analytic gradient, on rad_jax's splits, penalty and tolerance."""
    import jax
    from scipy.optimize import minimize

    import rad_jax as rad

    def objective(
        theta: np.ndarray, signed: np.ndarray, costs: np.ndarray, loss: Callable, l2: float
    ) -> tuple[float, np.ndarray]:
        values, slopes = loss(signed @ theta)
        gradient = (costs * slopes) @ signed
        gradient[:-1] += 2 * l2 * theta[:-1]
        return costs @ values + l2 * theta[:-1] @ theta[:-1], gradient

    found = {name: np.zeros((len(grid), seeds)) for name in ("auroc", "objective")}
    task = rad.protocols.tabular(x, y)
    for seed in range(seeds):
        train, x_test, is_anomaly = jax.device_get(task(jax.random.key(seed)))
        group = np.argmax(train.groups, 0)
        rows, labels, weights = weighted_rows(np.c_[train.x, np.ones(len(group))], group)
        signed, varying = np.asfortranarray(rows * labels[:, None]), train.x.any(0).sum()
        for index, setting in enumerate(grid):
            loss, steepness = SMOOTH[setting["loss"]]
            costs = weights(setting["a"], setting["anomaly_prior"])
            best = minimize(
                objective,
                np.zeros(signed.shape[1]),
                (signed, costs, loss, 0.04 * varying * steepness),
                "L-BFGS-B",
                jac=True,
                options={"gtol": 1e-4},
            )
            found["auroc"][index, seed] = rad.metrics.auroc(x_test @ best.x[:-1], is_anomaly)
            found["objective"][index, seed] = best.fun
    return found
