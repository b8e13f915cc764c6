"""Ranking metrics that are exact under ties and padding, and safe under jit and vmap.

XLA's CPU sort is some thirty times slower than NumPy's. So the one implementation here runs on
NumPy for values in host memory, and on JAX for traced values and those on an accelerator.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import checks


class RocCurve(NamedTuple):
    """n + 1 points from (0, 0) to (1, 1). Tied and padded rows repeat a point.

    Each point is what results from flagging the rows that score at least its threshold.
    """

    false_positive_rate: Array
    true_positive_rate: Array
    thresholds: Array


def auroc(scores: Any, is_anomaly: Any, mask: Any = None) -> Array:
    """The chance that an anomaly outscores a normal row, with a tie counted as half.

    Args:
        scores: Shape (n,) or (n, 1). High means anomalous.
        is_anomaly: The truth, as booleans or as 1 and 0.
        mask: Which rows count. The others are padding, and may hold anything.

    Returns:
        A scalar. It is NaN if a class is absent or a score is NaN.

    >>> float(auroc([0.1, 0.4, 0.4, 0.9], [False, False, True, True]))
    0.875
    """
    return jnp.asarray(summarize(*_checked(scores, is_anomaly, mask))["auroc"])


def average_precision(scores: Any, is_anomaly: Any, mask: Any = None) -> Array:
    """The mean, over anomalies, of the precision at that anomaly's score. See `auroc`.

    >>> float(average_precision([0.9, 0.8, 0.7, 0.1], [True, False, False, True]))
    0.75
    """
    return jnp.asarray(summarize(*_checked(scores, is_anomaly, mask))["average_precision"])


def roc_curve(scores: Any, is_anomaly: Any, mask: Any = None) -> RocCurve:
    """The ROC curve, in arrays whose shape doesn't depend on the values. See `auroc`.

    >>> roc_curve([0.1, 0.4, 0.4, 0.9], [False, False, True, True]).true_positive_rate.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    scores, is_anomaly, mask = _checked(scores, is_anomaly, mask)
    xp = _namespace(scores, is_anomaly, mask)
    hits, flagged, ranked, defined = _counts(xp, scores, is_anomaly, mask)
    alarms = flagged - hits
    rates = [xp.where(defined, n / xp.maximum(n[-1], 1), xp.nan) for n in (alarms, hits)]
    thresholds = xp.concatenate([xp.array([xp.inf]), ranked])[_point(xp, flagged)]
    return RocCurve(*map(jnp.asarray, (*rates, thresholds)))


def summarize(scores: Any, is_anomaly: Any, mask: Any = None) -> dict[str, Any]:
    """AUROC and average precision along the last axis, from one sort. Leading axes broadcast."""
    if _namespace(scores, is_anomaly, mask) is np:
        return _summarize(np, np.asarray(scores), np.asarray(is_anomaly), mask)
    return _summarize_on_device(jnp, scores, is_anomaly, mask)


def _summarize(xp: Any, scores: Any, is_anomaly: Any, mask: Any) -> dict[str, Any]:
    hits, flagged, _, defined = _counts(xp, scores, is_anomaly, mask)
    hits, flagged = hits.astype(float), flagged.astype(float)
    anomalies, normals = hits[..., -1], flagged[..., -1] - hits[..., -1]
    new_hits, alarms = xp.diff(hits), flagged - hits
    misordered = (new_hits * (alarms[..., 1:] + alarms[..., :-1])).sum(-1) / 2
    precision = (new_hits * hits[..., 1:] / xp.maximum(flagged[..., 1:], 1)).sum(-1)
    return {
        "auroc": xp.where(defined, 1 - misordered / xp.maximum(anomalies * normals, 1), xp.nan),
        "average_precision": xp.where(defined, precision / xp.maximum(anomalies, 1), xp.nan),
    }


_summarize_on_device = jax.jit(_summarize, static_argnums=0)


def _counts(xp: Any, scores: Any, is_anomaly: Any, mask: Any) -> tuple[Any, Any, Any, Any]:
    """Anomalies and rows flagged as the threshold falls, the sorted scores, and a validity flag."""
    if mask is None:
        mask = xp.ones(scores.shape[-1], bool)
    else:
        scores = xp.where(mask, scores, -xp.inf)
    order = xp.argsort(-scores, axis=-1)

    def in_order(values: Any) -> Any:
        return xp.take_along_axis(xp.broadcast_to(values, scores.shape), order, -1)

    ranked = in_order(scores)
    edge = xp.ones((*scores.shape[:-1], 1), bool)
    ends_tie = xp.concatenate([ranked[..., 1:] != ranked[..., :-1], edge], -1)

    def running(flags: Any) -> Any:
        total = xp.where(ends_tie, xp.cumsum(in_order(flags), -1, dtype="int32"), 0)
        return _running_max(xp, xp.concatenate([xp.zeros(edge.shape, "int32"), total], -1))

    hits, flagged = running(is_anomaly & mask), running(mask)
    defined = (hits[..., -1] > 0) & (hits[..., -1] < flagged[..., -1]) & ~xp.isnan(scores).any(-1)
    return hits, flagged, ranked, defined


def _point(xp: Any, flagged: Any) -> Any:
    """For each point of a curve, the position at which it was first reached."""
    moved = xp.diff(flagged, prepend=0) > 0
    return _running_max(xp, xp.where(moved, xp.arange(len(flagged)), 0))


def _running_max(xp: Any, values: Any) -> Any:
    if xp is np:
        return np.maximum.accumulate(values, -1)
    return jax.lax.cummax(values, values.ndim - 1)


def _namespace(*arrays: Any) -> Any:
    if checks.is_traced(arrays):
        return jnp
    devices = [d for array in arrays if isinstance(array, jax.Array) for d in array.devices()]
    return np if all(device.platform == "cpu" for device in devices) else jnp


def _checked(scores: Any, is_anomaly: Any, mask: Any) -> tuple[Any, Any, Any]:
    scores = checks.as_vector("scores", scores)
    if len(scores) == 0:
        raise ValueError("scores is empty. A metric needs a normal row and an anomaly.")
    if mask is not None:
        mask = checks.as_mask("mask", mask, len(scores))
        is_anomaly = checks.as_vector("is_anomaly", is_anomaly)
        if is_anomaly.dtype != bool and len(is_anomaly) == len(mask):
            is_anomaly = _namespace(is_anomaly, mask).where(mask, is_anomaly, 0)
    is_anomaly = checks.as_mask("is_anomaly", is_anomaly, len(scores))
    if _namespace(scores, is_anomaly, mask) is np:
        scores, is_anomaly, mask = jax.device_get((scores, is_anomaly, mask))
    if scores.dtype not in (np.float32, np.float64):
        scores = scores.astype(float)
    return scores, is_anomaly, mask
