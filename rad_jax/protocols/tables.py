"""Protocols for tables: the paper's, and one with labeled anomalies only."""

import math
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
from rad_jax.settings import real, setting, whole


@dataclass(frozen=True, eq=False)
class _Table(Task):
    """What the protocols for tables share. The rows are held once, on the device."""

    x: Array = field(repr=False)
    is_anomaly: np.ndarray = field(repr=False)
    is_unseen: np.ndarray = field(repr=False)
    """The rows that may only be tested on."""
    test_fraction: float = setting(real(0, 1, "()"))

    def _label(self, rng: np.random.Generator, seen: np.ndarray, training: int) -> np.ndarray:
        """The rows that get a label: as many for every key."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, seed: int) -> Split:
        seen, unseen = np.flatnonzero(~self.is_unseen), np.flatnonzero(self.is_unseen)
        training = min(max(len(seen) - round(self.test_fraction * len(seen)), 2), len(seen) - 1)
        labeled = self._label(rng, seen, training)
        is_other = ~self.is_unseen
        is_other[labeled] = False
        others = np.flatnonzero(is_other)
        is_test = np.zeros(len(others), bool)
        is_test[rng.choice(len(others), len(seen) - training, replace=False, shuffle=False)] = True
        novel = rng.permutation(unseen)[: math.ceil(self.test_fraction * len(unseen))]
        train = np.concatenate([labeled, others[~is_test]])
        test = np.concatenate([others[is_test], novel])

        unlabeled = np.arange(training) >= len(labeled)
        anomaly = self.is_anomaly[train] & ~unlabeled
        x_train, x_test = _standardize(self.x, train, test)
        data = Data(
            x_train, Groups(~anomaly & ~unlabeled, anomaly, unlabeled), len(labeled), full=True
        )
        return Split(data, x_test, self.is_anomaly[test])


@dataclass(frozen=True, eq=False)
class Tabular(_Table):
    """See `tabular`."""

    labeled_fraction: float = setting(real(0, 1, "(]"))

    def _label(self, rng: np.random.Generator, seen: np.ndarray, training: int) -> np.ndarray:
        count = max(round(self.labeled_fraction * training), 1)
        while not self.is_anomaly[labeled := rng.choice(seen, count, replace=False)].any():
            pass
        return labeled


def _parse_amount(name: str, amount: Any) -> int | float:
    is_count = np.asarray(amount).dtype.kind in "iu"
    return whole(1)(name, amount) if is_count else real(0, 1, "(]")(f"{name}, as a share,", amount)


@dataclass(frozen=True, eq=False)
class AnomaliesOnly(_Table):
    """See `anomalies_only`."""

    labeled_anomalies: int | float = setting(_parse_amount)

    def _label(self, rng: np.random.Generator, seen: np.ndarray, training: int) -> np.ndarray:
        anomalies, count = seen[self.is_anomaly[seen]], self.labeled_anomalies
        if isinstance(count, float):
            count = max(round(count * len(anomalies) * training / len(seen)), 1)
        if count > min(len(anomalies), training - 1):
            raise ValueError(
                f"labeled_anomalies asks for {count}, but {len(anomalies)} anomalies are available "
                f"and {training} rows are for training. Lower it."
            )
        return rng.choice(anomalies, count, replace=False)


def tabular(
    x: Any,
    is_anomaly: Any,
    *,
    labeled_fraction: float = 0.05,
    test_fraction: float = 0.3,
    unseen: Any = None,
) -> Tabular:
    """The task of the paper's Tables 5 and 6.

    Each key splits the rows at random, standardises them by the training part, and labels a random
    share of that part, given that it holds an anomaly. The other training rows are the pool.

    Args:
        x: An array or frame of numbers, of shape (rows, features).
        is_anomaly: The truth about every row, as booleans or as 1 (anomaly) and 0.
        labeled_fraction: The share of training rows that keep their label (the paper's γ_l).
        test_fraction: The share of rows held out.
        unseen: A mask of anomalies that never appear in training, such as `kind == 3`. The same
            share of them as of other rows is tested on.

    >>> task = tabular(np.arange(200.0)[:, None], np.arange(200) >= 180)
    >>> train, x_test, is_anomaly = task(jax.random.key(0))
    >>> train.x.shape, int(train.groups.unlabeled.sum()), x_test.shape
    ((140, 1), 133, (60, 1))
    """
    task = Tabular(*_table(x, is_anomaly, unseen), test_fraction, labeled_fraction)
    return settings.update(task, settings.current(task))


def anomalies_only(
    x: Any,
    is_anomaly: Any,
    *,
    labeled_anomalies: int | float = 5,
    test_fraction: float = 0.3,
    unseen: Any = None,
) -> AnomaliesOnly:
    """ADBench's kind of task: a few anomalies are labeled, and no normal row is.

    `labeled_anomalies` is a count if it is an integer, and otherwise a share of the anomalies that
    the training part is expected to hold. All else is as in `tabular`.
    """
    task = AnomaliesOnly(*_table(x, is_anomaly, unseen), test_fraction, labeled_anomalies)
    return settings.update(task, settings.current(task))


def _table(x: Any, is_anomaly: Any, unseen: Any) -> tuple[Array, np.ndarray, np.ndarray]:
    rows = checks.as_rows("x", x)
    truth = np.array(checks.as_mask("is_anomaly", is_anomaly, len(rows)))
    hidden = np.array(
        checks.as_mask("unseen", truth & False if unseen is None else unseen, len(rows))
    )
    if (hidden & ~truth).any():
        raise ValueError(f"unseen marks row {(hidden & ~truth).argmax()}, which isn't an anomaly.")
    seen = truth[~hidden]
    if seen.all() or not seen.any() or len(seen) < 3:
        raise ValueError(
            "At least one anomaly, one normal row and three rows in all are needed, but "
            f"is_anomaly marks {seen.sum()} of the {len(seen)} rows that can be trained on."
        )
    return jnp.asarray(_condition(rows)), truth, hidden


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
