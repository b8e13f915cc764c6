"""The method written again in NumPy and float64, and data to try it on."""

import jax
import numpy as np
from scipy.special import expit

import rad_jax as rad

LOSSES = {
    "hinge": lambda z: np.maximum(0, 1 - z),
    "double_hinge": lambda z: np.maximum(0, np.maximum((1 - z) / 2, -z)),
    "square": lambda z: (1 - z) ** 2 / 2,
    "modified_huber": lambda z: np.where(z >= -1, np.maximum(0, 1 - z) ** 2, -4 * z),
    "logistic": lambda z: np.logaddexp(0, -z),
    "sigmoid": lambda z: expit(-z),
    "ramp": lambda z: np.clip((1 - z) / 2, 0, 1),
}


def risk(normal, anomaly, unlabeled, loss, a, prior, clip=False):
    """R2, or R1, of three vectors of scores."""
    f = LOSSES.get(loss, loss)
    bracket = f(-unlabeled).mean() - prior * f(-anomaly).mean()
    labeled = (1 - a) * (1 - prior) * f(-normal).mean() + prior * f(anomaly).mean()
    return labeled + a * (max(bracket, 0) if clip else bracket)


def objective(theta, groups, loss, a, prior, l2):
    w, b = theta[:-1], theta[-1]
    return risk(*(x @ w + b for x in groups), loss, a, prior) + l2 * w @ w


def theta_of(fitted):
    return np.append(np.asarray(fitted.weights, float), float(fitted.intercept))


def three_groups(seed=0, features=5, sizes=(30, 8, 160), shift=1.5):
    """P, N and U with correlated features. A tenth of U is anomalous."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(features) + rng.normal(size=(features, features)) / (2 * features**0.5)
    normal, anomaly, pool = (rng.normal(size=(n, features)) for n in sizes)
    anomaly[:, :2] += shift
    pool[: len(pool) // 10, :2] += shift
    return normal @ mixing, anomaly @ mixing, pool @ mixing


def as_data(groups):
    normal, anomaly, unlabeled = groups
    return rad.Data.from_groups(normal=normal, anomaly=anomaly, unlabeled=unlabeled)


def table(seed=0, rows=600, features=5, share=0.15, shift=1.5):
    rng = np.random.default_rng(seed)
    is_anomaly = np.arange(rows) < share * rows
    x = rng.normal(size=(rows, features))
    x[is_anomaly, :2] += shift
    return x, is_anomaly


def pictures(seed=0, count=240, side=8):
    """Noisy images of three classes, each with a bright band of its own."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    x = rng.integers(0, 80, (count, side, side))
    x[y == 0, 2:5] += 150
    x[y == 1, :, 2:5] += 150
    return x.astype(np.uint8), y


def partly_labeled(is_anomaly, share=0.3, seed=0):
    checked = np.random.default_rng([seed, 1]).random(len(is_anomaly)) < share
    return np.where(checked, np.where(is_anomaly, "anomaly", "normal"), None)


def ledger(seed=0, rows=1000):
    """A frame with every kind of column, its partial labels, and the truth.

    Anomalies are large, or come by fax."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    kind = rng.choice(3, rows, p=[0.88, 0.06, 0.06])
    words = np.array(["paid", "late", "by", "card", "for", "order", "twice", "refund", "gift"])
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "amount": np.round(rng.lognormal(3 + 3 * (kind == 1), 0.4), 2),
            "channel": np.where(kind == 2, "fax", rng.choice(["web", "shop"], rows)),
            "when": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(9000, size=rows), "h"),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 80, rows)),
            "member": rng.random(rows) < 0.5,
            "note": [" ".join(rng.choice(words, 4)) for _ in range(rows)],
            "reference": [f"R{value:x}" for value in rng.integers(2**40, size=rows)],
        }
    )
    return frame, partly_labeled(kind > 0, seed=seed), kind > 0


def step_of(scores, groups, x=None, score=None, **others):
    """What an objective is shown of these scores, where the batch is the whole data."""
    rows = rad.Data(np.zeros((len(scores), 1)) if x is None else x, groups)
    given = {"key": jax.random.key(0), "params": None, "sizes": groups.sizes()} | others
    return rad.Step.on(rows, jax.numpy.asarray(scores, float), score, **given)
