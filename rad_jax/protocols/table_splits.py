"""Protocols for tables: the paper's, and one with labeled anomalies only."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks, scaling, wild_rows
from rad_jax.core.arrays import ArrayInput, Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Groups
from rad_jax.core.settings import real, setting, whole
from rad_jax.core.splits import Split
from rad_jax.protocols.task import SplitProtocol
from rad_jax.runtime import programs

LARGEST_CONDITIONED = 1e12
"""A wild value is cut to this many times its column's spread, so that its square fits float32."""


class _Chosen(NamedTuple):
    """The numbers of a split's labeled rows, and the mask of its test rows."""

    labeled: np.ndarray
    tested: np.ndarray


@dataclass(frozen=True, eq=False)
class _Table(SplitProtocol):
    """What the protocols for tables share. The rows are held once, on the device."""

    x: Array = field(repr=False)
    is_anomaly: np.ndarray = field(repr=False)
    is_unseen: np.ndarray = field(repr=False)
    """The rows that may only be tested on."""
    is_wild: np.ndarray = field(repr=False)
    """The rows too far out to count in standardising, unless they are checked anomalies."""
    test_fraction: float = setting(real(0, 1, "()"))

    def _choose(self, rng: np.random.Generator, seen: np.ndarray, training: int) -> _Chosen:
        """Which of the `seen` rows are labeled and which are tested on: as many for every key."""
        raise NotImplementedError

    def count_rows(self) -> int:
        """How many rows the table has."""
        return len(self.is_anomaly)

    def draw(self, rng: np.random.Generator, seed: int) -> Split:
        """A split with the labeled rows first, standardised by its training part."""
        seen, unseen = np.flatnonzero(~self.is_unseen), np.flatnonzero(self.is_unseen)
        training = min(max(len(seen) - round(self.test_fraction * len(seen)), 2), len(seen) - 1)
        labeled, tested = self._choose(rng, seen, training)
        novel = rng.permutation(unseen)[: math.ceil(self.test_fraction * len(unseen))]
        in_pool = ~(self.is_unseen | tested)
        in_pool[labeled] = False
        train = np.concatenate([labeled, np.flatnonzero(in_pool)])
        test = np.concatenate([np.flatnonzero(tested), novel])

        unlabeled = np.arange(training) >= len(labeled)
        anomaly = self.is_anomaly[train] & ~unlabeled
        x_train, x_test = _standardize(self.x, train, test, anomaly | ~self.is_wild[train])
        data = Data(
            x_train, Groups(~anomaly & ~unlabeled, anomaly, unlabeled), len(labeled), full=True
        )
        return Split(self.carrying(data, train), x_test, self.is_anomaly[test])


@dataclass(frozen=True, eq=False)
class Tabular(_Table):
    """See `tabular`."""

    labeled_fraction: float = setting(real(0, 1, "(]"))

    def _choose(self, rng: np.random.Generator, seen: np.ndarray, training: int) -> _Chosen:
        count = max(round(self.labeled_fraction * training), 1)
        while not self.is_anomaly[labeled := rng.choice(seen, count, replace=False)].any():
            pass
        is_other = ~self.is_unseen
        is_other[labeled] = False
        return _Chosen(labeled, _some(rng, is_other, len(seen) - training))


def _parse_amount(name: str, amount: object) -> int | float:
    is_count = np.asarray(amount).dtype.kind in "iu"
    return whole(1)(name, amount) if is_count else real(0, 1, "(]")(f"{name}, as a share,", amount)


@dataclass(frozen=True, eq=False)
class AnomaliesOnly(_Table):
    """See `anomalies_only`."""

    labeled_anomalies: int | float = setting(_parse_amount)

    def _choose(self, rng: np.random.Generator, seen: np.ndarray, training: int) -> _Chosen:
        is_anomaly, count = self.is_anomaly & ~self.is_unseen, self.labeled_anomalies
        anomalies, testing = int(is_anomaly.sum()), len(seen) - training
        tested_anomalies = min(round(anomalies * testing / len(seen)), anomalies - 1)
        available = anomalies - tested_anomalies
        count = max(round(count * available), 1) if isinstance(count, float) else count
        if count > min(available, training - 1):
            raise ValueError(
                f"labeled_anomalies asks for {count}, but {available} anomalies are available "
                f"among the {training} training rows, as the test set keeps its "
                f"{tested_anomalies}. Lower it, or lower test_fraction."
            )
        tested = _some(rng, is_anomaly, tested_anomalies)
        tested |= _some(rng, ~self.is_anomaly, testing - tested_anomalies)
        return _Chosen(
            rng.choice(np.flatnonzero(is_anomaly & ~tested), count, replace=False), tested
        )


def _some(rng: np.random.Generator, among: np.ndarray, count: int) -> np.ndarray:
    """A mask of `count` random rows of the mask `among`."""
    chosen = np.zeros_like(among)
    chosen[rng.choice(np.flatnonzero(among), count, replace=False, shuffle=False)] = True
    return chosen


def tabular(
    x: ArrayInput,
    is_anomaly: ArrayInput,
    *,
    labeled_fraction: float = 0.05,
    test_fraction: float = 0.3,
    unseen: ArrayInput | None = None,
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

    Returns:
        The task: a function from a key to a `Split`, whose two fractions are keys of a grid.

    >>> import jax
    >>> task = tabular(np.arange(200.0)[:, None], np.arange(200) >= 180)
    >>> train, x_test, is_anomaly = task(jax.random.key(0))
    >>> train.x.shape, int(train.groups.unlabeled.sum()), x_test.shape
    ((140, 1), 133, (60, 1))
    """
    task = Tabular(*_table(x, is_anomaly, unseen), test_fraction, labeled_fraction)
    return task.checked()


def anomalies_only(
    x: ArrayInput,
    is_anomaly: ArrayInput,
    *,
    labeled_anomalies: int | float = 5,
    test_fraction: float = 0.3,
    unseen: ArrayInput | None = None,
) -> AnomaliesOnly:
    """ADBench's kind of task: a few anomalies are labeled, and no normal row is.

    The split is stratified, so the test set keeps its share of the anomalies however many are
    labeled.

    Args:
        x, is_anomaly, test_fraction, unseen: As in `tabular`.
        labeled_anomalies: A count if it is an integer, and otherwise a share of the training part's
            anomalies.

    Returns:
        The task: a function from a key to a `Split`, whose two numbers are keys of a grid.

    >>> import jax
    >>> task = anomalies_only(np.arange(200.0)[:, None], np.arange(200) >= 180)
    >>> [int(size) for size in task(jax.random.key(0)).train.sizes]
    [0, 5, 135]
    """
    task = AnomaliesOnly(*_table(x, is_anomaly, unseen), test_fraction, labeled_anomalies)
    return task.checked()


def _table(
    x: ArrayInput, is_anomaly: ArrayInput, unseen: ArrayInput | None
) -> tuple[Array, np.ndarray, np.ndarray, np.ndarray]:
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
    flat = np.asarray(rows).reshape(len(rows), -1)
    floats = flat if flat.dtype.kind == "f" and flat.itemsize > 2 else flat.astype(np.float32)
    is_wild = np.asarray(wild_rows.find(floats, ~hidden, np.zeros_like(hidden)))
    return jnp.asarray(_condition(flat, is_wild)), truth, hidden, is_wild


def _condition(flat: np.ndarray, is_wild: np.ndarray) -> np.ndarray:
    """Shift and scale in float64, so that float32 loses nothing to a column's offset or unit.

    Standardising a split undoes both, so they tell a fit nothing about the test rows.
    """
    tame = flat[~is_wild] if is_wild.any() else flat
    sample = tame[:: max(1, len(tame) // 500)].astype(np.float64)
    low, high = tame.min(0).astype(np.float64), tame.max(0).astype(np.float64)
    centre = np.median(sample, 0)
    spread = abs(sample - centre).max(0)
    _, exponent = np.frexp(np.maximum(spread, (high - low) * 1e-12))
    varies = checks.varying_columns(low, high) | (flat[is_wild] != centre).any(0)
    scale = np.ldexp(varies.astype(np.float64), -exponent)
    conditioned = np.empty(flat.shape, checks.float_type())
    for start in range(0, len(flat), 4096):
        piece = (flat[start : start + 4096] - centre) * scale
        conditioned[start : start + 4096] = piece.clip(
            -LARGEST_CONDITIONED, LARGEST_CONDITIONED, out=piece
        )
    return conditioned


@programs.jit
@jax.default_matmul_precision("highest")
def _standardize(x: Array, train: Values, test: Values, counted: Values) -> tuple[Array, Array]:
    """The training rows and the test rows, standardised by the training rows in `counted`.

    Stored checkpoints know their rows by a digest, so this must keep rounding as it does.
    """
    x_train, x_test = (jnp.take(x, rows, axis=0, mode="clip") for rows in (train, test))
    mean, variance = scaling.moments_of_centred(x_train, counted)
    scale = scaling.inverse_spread(variance)
    return (x_train - mean) * scale, (x_test - mean) * scale
