"""The mathematics of the trials in float64 NumPy and SciPy, sharing no code with the solvers."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import optimize, special, stats

A, PRIOR = 0.5, 0.2
"""The risk's settings, in every trial."""

Layers = Mapping[str, Mapping[str, np.ndarray]]


def as_weighted_costs(groups: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Signed rows, with an intercept's column, and weights: R2 is weights @ loss(rows @ θ)."""
    normal, anomaly, pool = (np.c_[np.asarray(x, float), np.ones(len(x))] for x in groups)
    terms = [(-normal, (1 - A) * (1 - PRIOR)), (anomaly, PRIOR), (-pool, A), (-anomaly, -A * PRIOR)]
    weights = [np.full(len(rows), total / len(rows)) for rows, total in terms]
    return np.concatenate([rows for rows, _ in terms]), np.concatenate(weights)


def square_solution(groups: Sequence[np.ndarray], l2: float) -> np.ndarray:
    """The weights, and then the intercept, that minimise the square loss's R2 + l2 ‖w‖²."""
    rows, weights = as_weighted_costs(groups)
    ridge = np.diag([2 * l2] * (rows.shape[1] - 1) + [0])
    return np.linalg.solve((rows.T * weights) @ rows + ridge, weights @ rows)


def logistic_minimum(groups: Sequence[np.ndarray], l2: float) -> float:
    """The least value of the logistic loss's R2 + l2 ‖w‖²."""
    rows, weights = as_weighted_costs(groups)
    is_weight = np.arange(rows.shape[1]) < rows.shape[1] - 1

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        margins, w = rows @ theta, theta * is_weight
        slope = 2 * l2 * w - (weights * special.expit(-margins)) @ rows
        return weights @ np.logaddexp(0, -margins) + l2 * w @ w, slope

    return optimize.minimize(objective, np.zeros(rows.shape[1]), jac=True, tol=1e-9).fun


def double_hinge_minimum(groups: Sequence[np.ndarray], l1: float) -> float:
    """The least value of the double hinge's R2 + l1 ‖w‖₁, as a linear program."""
    rows, weights = as_weighted_costs(groups)
    # As f(-z) = f(z) + z, the anomalies' negative weights move onto their other costs.
    first, count = len(groups[0]), len(groups[1])
    linear = weights[-count:] @ -rows[-count:]
    weights[first : first + count] += weights[-count:]
    rows, weights = rows[:-count], weights[:-count]
    penalty, costs = np.r_[np.full(rows.shape[1] - 1, l1), 0], np.eye(len(rows))
    pieces = np.block([[-rows / 2, rows / 2, -costs], [-rows, rows, -costs]])
    limits = np.repeat([-0.5, 0], len(rows))
    return optimize.linprog(np.r_[penalty + linear, penalty - linear, weights], pieces, limits).fun


def rbf(x: np.ndarray, y: np.ndarray, width: float) -> np.ndarray:
    """The Gaussian kernel between each row of `x` and each of `y`."""
    return np.exp(-((x[:, None] - y) ** 2).sum(2) / (2 * width**2))


def auroc(scores: np.ndarray, is_anomaly: np.ndarray) -> float:
    """By Mann and Whitney's U."""
    u = stats.mannwhitneyu(scores[is_anomaly], scores[~is_anomaly], method="asymptotic").statistic
    return u / is_anomaly.sum() / (~is_anomaly).sum()


def descend(
    groups: Sequence[np.ndarray], layers: Layers, rate: float, steps: int
) -> Callable[[np.ndarray], np.ndarray]:
    """The scores of a network of one tanh layer, after full-batch descent on the logistic R2."""
    signed, weights = as_weighted_costs(groups)
    signs, x = signed[:, -1], signed[:, :-1] * signed[:, -1:]
    w, b, v, c = (np.array(layers[n][k], float) for n in sorted(layers) for k in ("kernel", "bias"))
    for _ in range(steps):
        hidden = np.tanh(x @ w + b)
        pull = (-weights * signs * special.expit(-signs * (hidden @ v + c)[:, 0]))[:, None]
        back = pull * v.T * (1 - hidden**2)
        w, b = w - rate * x.T @ back, b - rate * back.sum(0)
        v, c = v - rate * hidden.T @ pull, c - rate * pull.sum(0)
    return lambda rows: (np.tanh(rows @ w + b) @ v + c)[:, 0]


def lenet(x: np.ndarray, params: Layers, statistics: Mapping[str, Layers]) -> np.ndarray:
    """The scores of a LeNet with convolutions and no hidden dense layer."""
    for name in sorted(statistics):
        padded = np.pad(x, ((0, 0), (2, 2), (2, 2), (0, 0)))
        patches = np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (1, 2))
        x = np.einsum("nhwcij,ijco->nhwo", patches, np.asarray(params[name]["kernel"], float))
        moments = statistics[name]["Norm_0"]
        x = (x - np.asarray(moments["mean"])) / np.sqrt(np.asarray(moments["var"], float) + 1e-5)
        x = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))
        x = np.maximum(x, x / 100)
    return x.reshape(len(x), -1) @ np.asarray(params["Dense_0"]["kernel"], float)[:, 0]
