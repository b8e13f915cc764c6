"""Ranking metrics that are exact under ties and padding, and safe under jit and vmap.

XLA's CPU sort is some thirty times slower than NumPy's. So the one implementation here runs on
NumPy for values in host memory, and on JAX for traced values and those on an accelerator.
"""

from collections.abc import Iterable
from functools import partial
from types import ModuleType
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks
from rad_jax.core.arrays import ArrayInput, Values
from rad_jax.runtime import programs

FEW_PAIRS = 1 << 16
"""Up to this many, comparing all pairs beats searching, which waits for the GIL at every call."""


class RocCurve(NamedTuple):
    """n + 1 points from (0, 0) to (1, 1). Tied rows repeat a point, and padding the last.

    Each point is what results from flagging the rows that score at least its threshold.
    """

    false_positive_rate: Array
    true_positive_rate: Array
    thresholds: Array


def auroc(scores: ArrayInput, is_anomaly: ArrayInput, mask: ArrayInput | None = None) -> Array:
    """The chance that an anomaly outscores a normal row, with a tie counted as half.

    Args:
        scores: Shape (n,) or (n, 1). High means anomalous.
        is_anomaly: The truth, as booleans or as 1 and 0.
        mask: Which rows count. The others are padding, and may hold anything.

    Returns:
        A scalar. It is NaN if a class is absent or a score is NaN, and under jit, if `is_anomaly`
        or `mask` holds numbers other than 0 and 1.

    >>> float(auroc([0.1, 0.4, 0.4, 0.9], [False, False, True, True]))
    0.875
    """
    return jnp.asarray(_both(scores, is_anomaly, mask)[0])


def average_precision(
    scores: ArrayInput, is_anomaly: ArrayInput, mask: ArrayInput | None = None
) -> Array:
    """The mean, over anomalies, of the precision at that anomaly's score.

    Args:
        scores, is_anomaly, mask: As in `auroc`.

    Returns:
        A scalar, which is NaN where `auroc` is.

    >>> float(average_precision([0.9, 0.8, 0.7, 0.1], [True, False, False, True]))
    0.75
    """
    return jnp.asarray(_both(scores, is_anomaly, mask)[1])


def roc_curve(
    scores: ArrayInput, is_anomaly: ArrayInput, mask: ArrayInput | None = None
) -> RocCurve:
    """The ROC curve, in arrays whose shape doesn't depend on the values.

    Args:
        scores, is_anomaly, mask: As in `auroc`.

    Returns:
        The false and true positive rates and the thresholds, each of shape (n + 1,).

    >>> roc_curve([0.1, 0.4, 0.4, 0.9], [False, False, True, True]).true_positive_rate.tolist()
    [0.0, 0.5, 1.0, 1.0, 1.0]
    """
    scores, is_anomaly, mask = _checked(scores, is_anomaly, mask)
    xp = _namespace(scores, is_anomaly, mask)
    anomalies, normals = _Ranked.classes(xp, scores, is_anomaly, mask)
    thresholds = xp.sort(scores if mask is None else xp.where(mask, scores, -xp.inf))[::-1]
    defined = anomalies.is_usable() & normals.is_usable()

    def rate(ranked: _Ranked) -> Values:
        flagged = xp.pad(ranked.size - ranked.below(thresholds), (1, 0))
        return xp.where(defined, flagged / xp.maximum(ranked.size, 1), xp.nan)

    points = rate(normals), rate(anomalies), xp.pad(thresholds, (1, 0), constant_values=xp.inf)
    return RocCurve(*map(jnp.asarray, points))


def summarize(scores: Values, is_anomaly: Values) -> dict[str, Values]:
    """Both metrics of many runs, unchecked: the truth is (splits, n), and the scores are those of
    each split's runs in turn. The results are (splits, runs)."""
    shape = len(is_anomaly), -1, is_anomaly.shape[1]
    found: Iterable[Values]
    if _namespace(scores, is_anomaly) is jnp:
        found = _summarize_splits(scores.reshape(shape), is_anomaly)
    else:
        splits = zip(np.asarray(scores).reshape(shape), np.asarray(is_anomaly), strict=True)
        found = np.stack([_summarize(np, *split, None) for split in splits], 1)
    return dict(zip(("auroc", "average_precision"), found, strict=True))


class _Ranked(NamedTuple):
    """One class's scores in ascending order. In JAX, infinities fill the other rows' places."""

    scores: Values
    size: int | Array

    @classmethod
    def classes(
        cls, xp: ModuleType, scores: Values, is_anomaly: Values, mask: Values | None
    ) -> list["_Ranked"]:
        """The anomalies and the normal rows."""
        members = [is_anomaly, ~is_anomaly]
        if mask is not None:
            members = [member & mask for member in members]
        if xp is np:
            return [cls(np.sort(own := scores.compress(m, -1)), own.shape[-1]) for m in members]
        return [cls(jnp.sort(jnp.where(m, scores, jnp.inf)), m.sum()) for m in members]

    def below(self, thresholds: Values, side: Literal["left", "right"] = "left") -> Values:
        """How many score under each threshold; with side="right", at or under it."""
        if not isinstance(self.scores, np.ndarray):
            return jnp.minimum(self.scores.searchsorted(thresholds, side), self.size)
        if self.scores.size * thresholds.shape[-1] <= FEW_PAIRS:
            compare = np.less if side == "left" else np.less_equal
            return compare(self.scores[..., :, None], thresholds[..., None, :]).sum(-2, np.int32)
        pairs = zip(*np.atleast_2d(self.scores, thresholds), strict=True)
        return np.array([row.searchsorted(at, side) for row, at in pairs]).reshape(thresholds.shape)

    def is_usable(self) -> Values:
        """Whether the class has a row and no NaN, which sorts last."""
        last = self.scores[..., -1:]
        return (self.size > 0) & (last == last).all(-1)


def _summarize(
    xp: ModuleType, scores: Values, is_anomaly: Values, mask: Values | None
) -> tuple[Values, Values]:
    anomalies, normals = _Ranked.classes(xp, scores, is_anomaly, mask)
    at = anomalies.scores
    beaten, beaten_or_tied = normals.below(at), normals.below(at, "right")
    hits = anomalies.size - anomalies.below(at)
    defined = anomalies.is_usable() & normals.is_usable()
    is_real = xp.arange(at.shape[-1]) < anomalies.size

    def mean_ratio(top: Values, bottom: Values | int) -> Values:
        total = (is_real * top / xp.maximum(bottom, 1)).sum(-1)
        return xp.where(defined, total / xp.maximum(anomalies.size, 1), xp.nan)

    return (
        mean_ratio(beaten + beaten_or_tied, 2 * normals.size),
        mean_ratio(hits, hits + normals.size - beaten),
    )


_summarize_on_device = programs.jit(partial(_summarize, jnp))
_summarize_splits = programs.jit(jax.vmap(jax.vmap(partial(_summarize, jnp, mask=None), (0, None))))


def _both(
    scores: ArrayInput, is_anomaly: ArrayInput, mask: ArrayInput | None
) -> tuple[Values, Values]:
    args = _checked(scores, is_anomaly, mask)
    return _summarize(np, *args) if _namespace(*args) is np else _summarize_on_device(*args)


def _namespace(*arrays: object) -> ModuleType:
    return np if checks.is_on_host(arrays) else jnp


def _checked(
    given_scores: ArrayInput, given_truth: ArrayInput, given_mask: ArrayInput | None
) -> tuple[Values, Values, Values | None]:
    scores, mask = checks.as_vector("scores", given_scores), None
    if len(scores) == 0:
        raise ValueError("scores is empty. A metric needs a normal row and an anomaly.")
    is_anomaly = checks.as_vector("is_anomaly", given_truth)
    if given_mask is not None:
        mask = checks.as_mask("mask", given_mask, len(scores))
        if is_anomaly.dtype != bool and len(is_anomaly) == len(mask):
            is_anomaly = _namespace(is_anomaly, mask).where(mask, is_anomaly, 0)
    is_binary = checks.is_binary(given_mask, is_anomaly)
    is_anomaly = checks.as_mask("is_anomaly", is_anomaly, len(scores))
    if is_binary is not True:  # Traced numbers can't be refused, and mustn't be rounded.
        scores = jnp.where(is_binary, scores, jnp.nan)
    if _namespace(scores, is_anomaly, mask) is np:
        scores, is_anomaly, mask = jax.device_get((scores, is_anomaly, mask))
    if scores.dtype.name not in ("float32", "float64"):
        scores = scores.astype(float)
    return scores, is_anomaly, mask
