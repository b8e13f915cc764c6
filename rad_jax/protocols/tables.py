"""The paper's protocol for tables."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import checks, settings
from rad_jax.data import Data, Groups, Split
from rad_jax.protocols.task import Task
from rad_jax.settings import real, setting


@dataclass(frozen=True, eq=False)
class Tabular(Task):
    """See `tabular`. The rows are held once, on the device."""

    x: Array = field(repr=False)
    is_anomaly: np.ndarray = field(repr=False)
    labeled_fraction: float = setting(real(0, 1, "(]"))
    test_fraction: float = setting(real(0, 1, "()"))

    def draw(self, rng: np.random.Generator, seed: int) -> Split:
        rows = len(self.is_anomaly)
        training = min(max(rows - round(self.test_fraction * rows), 2), rows - 1)
        count = max(round(self.labeled_fraction * training), 1)
        labeled = rng.choice(rows, count, replace=False)
        while not self.is_anomaly[labeled].any():
            labeled = rng.choice(rows, count, replace=False)
        is_other = np.ones(rows, bool)
        is_other[labeled] = False
        others = np.flatnonzero(is_other)
        is_test = np.zeros(len(others), bool)
        is_test[rng.choice(len(others), rows - training, replace=False, shuffle=False)] = True
        train, test = np.concatenate([labeled, others[~is_test]]), others[is_test]

        unlabeled = np.arange(training) >= count
        anomaly = self.is_anomaly[train] & ~unlabeled
        x_train, x_test = _standardize(self.x, train, test)
        data = Data(x_train, Groups(~anomaly & ~unlabeled, anomaly, unlabeled), count)
        return Split(data, x_test, self.is_anomaly[test])


def tabular(
    x: Any, is_anomaly: Any, *, labeled_fraction: float = 0.05, test_fraction: float = 0.3
) -> Tabular:
    """The task of the paper's Tables 5 and 6.

    Each key splits the rows at random, standardises them by the training part, and labels a random
    share of that part, given that it holds an anomaly. The other training rows are the pool.

    Args:
        x: An array or frame of numbers, of shape (rows, features).
        is_anomaly: The truth about every row, as booleans or as 1 (anomaly) and 0.
        labeled_fraction: The share of training rows that keep their label (the paper's γ_l).
        test_fraction: The share of rows held out.

    >>> task = tabular(np.arange(200.0)[:, None], np.arange(200) >= 180)
    >>> train, x_test, is_anomaly = task(jax.random.key(0))
    >>> train.x.shape, int(train.groups.unlabeled.sum()), x_test.shape
    ((140, 1), 133, (60, 1))
    """
    rows = checks.as_rows("x", x)
    truth = np.array(checks.as_mask("is_anomaly", is_anomaly, len(rows)))
    if truth.all() or not truth.any() or len(truth) < 3:
        raise ValueError(
            "At least one anomaly, one normal row and three rows in all are needed, but "
            f"is_anomaly marks {truth.sum()} of {len(truth)} rows."
        )
    task = Tabular(jnp.asarray(_condition(rows)), truth, labeled_fraction, test_fraction)
    return settings.update(task, settings.current(task))


def _condition(rows: Any) -> np.ndarray:
    """Shift and scale in float64, so that float32 loses nothing to a column's offset or unit.

    Standardising a split undoes both, so they tell a fit nothing about the test rows.
    """
    flat = np.asarray(rows).reshape(len(rows), -1)
    sample = flat[:: max(1, len(flat) // 500)].astype(np.float64)
    low, high = flat.min(0).astype(np.float64), flat.max(0).astype(np.float64)
    centre = np.median(sample, 0)
    spread = abs(sample - centre).max(0)
    _, exponent = np.frexp(np.maximum(spread, (high - low) * 1e-12))
    scale = np.ldexp(checks.varying_columns(low, high).astype(np.float64), -exponent)
    conditioned = np.empty(flat.shape, checks.float_type())
    for start in range(0, len(flat), 4096):
        conditioned[start : start + 4096] = (flat[start : start + 4096] - centre) * scale
    return conditioned


@jax.jit
@jax.default_matmul_precision("highest")
def _standardize(x: Array, train: Array, test: Array) -> tuple[Array, Array]:
    take = partial(jnp.take, x, axis=0, mode="clip")
    # The columns are centred on their medians, so the variance loses little to cancellation.
    x_train, share = take(train), jnp.full(len(train), 1 / len(train), x.dtype)
    mean = share @ x_train
    variance = share @ x_train**2 - mean**2
    # A column that is constant in training carries no information, and becomes zero.
    scale = jnp.where(variance > 1e-4 * mean**2, jax.lax.rsqrt(variance), 0)
    return (x_train - mean) * scale, (take(test) - mean) * scale
