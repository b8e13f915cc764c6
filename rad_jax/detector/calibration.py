"""From held-out scores to the anomaly share, and to log-odds that agree with it."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit

from rad_jax.detector.labels import ANOMALY, NORMAL, UNLABELED

SHARES = expit(np.linspace(logit(1e-4), logit(0.7), 48))
POINTS = 256


class Calibration(NamedTuple):
    """log-odds = slope × asinh((score - centre) / spread) + offset."""

    centre: float
    spread: float
    slope: float
    offset: float
    share: float
    interval: tuple[float, float] | None
    """A 90% interval for an estimated share."""

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Of being an anomaly."""
        return self.slope * np.arcsinh((scores - self.centre) / self.spread) + self.offset


def calibrate(scores: np.ndarray, groups: np.ndarray, share: float | None) -> Calibration:
    """Fit the map to the training rows' held-out scores.

    The model is that anomalies' and normal rows' scores have a density ratio of exp(slope × t + b),
    and that the pool mixes them. `share` is that of the rows to be scored, if it is known.
    """
    others = scores[groups != ANOMALY]
    centre, spread = float(np.median(others)), 2 * float(others.std()) or 1.0
    t = np.arcsinh((scores - centre) / spread)
    sizes = np.bincount(groups, minlength=3)
    points = [_thinned(t[groups == group]) for group in range(3)]
    slopes, evidence = _profile(points, sizes)

    # Without checked normals, a pool of anomalies would fit any data, so small shares come first.
    evidence -= (logit(SHARES) - logit(0.05)) ** 2 / (2 * (2 if sizes[NORMAL] else 1.3) ** 2)
    if sizes[NORMAL]:
        evidence += _if_labeled_at_random(sizes)
    posterior = np.exp(evidence - evidence.max())
    posterior /= posterior.sum()
    slope, interval = float(posterior @ slopes), None
    if share is None:
        below = posterior.cumsum() - posterior / 2
        low, share, high = np.interp([0.05, 0.5, 0.95], below, SHARES).tolist()
        interval = low, high

    typical = points[UNLABELED], np.ones(len(points[UNLABELED]))
    if sizes[UNLABELED] < sizes[NORMAL]:  # Then the labeled rows are the better picture.
        mixed = [
            np.full(len(p), w / len(p)) for p, w in zip(points, (1 - share, share), strict=False)
        ]
        typical = np.concatenate(points[:2]), np.concatenate(mixed)
    return Calibration(centre, spread, slope, _offset(slope, *typical, share), share, interval)


def _thinned(values: np.ndarray) -> np.ndarray:
    """At most a few hundred values with the same distribution: the means of equal bins."""
    if len(values) <= POINTS:
        return values
    edges = np.linspace(0, len(values), POINTS + 1).astype(int)
    return np.add.reduceat(np.sort(values), edges[:-1]) / np.diff(edges)


def _profile(points: list[np.ndarray], sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pool share, the best slope and the log-likelihood of rows' groups given t."""
    t = np.concatenate(points)
    group = np.repeat(np.arange(3), [len(some) for some in points])
    weights = (sizes / np.maximum(np.bincount(group, minlength=3), 1))[group]
    anomalous = np.stack([0 * SHARES, 0 * SHARES + 1, SHARES], 1)  # Each group's share.
    own, pooled = anomalous[:, group], (anomalous @ sizes / sizes.sum())[:, None]
    design, usual = np.stack([t, np.ones_like(t)]), np.array([2.5, 0])
    stiffness = np.diag([1 / 2.0**2, 1e-2])  # A mild prior, which decides when labels are few.

    def value(theta: np.ndarray) -> np.ndarray:
        ratio = np.exp(np.clip(theta @ design, -50, 50))
        fit = np.log((1 - own + own * ratio) / (1 - pooled + pooled * ratio)) @ weights
        return fit - ((theta - usual) @ stiffness * (theta - usual)).sum(1) / 2

    theta = np.tile([1.0, 0], (len(SHARES), 1))
    for _ in range(25):  # Fisher scoring, with steps of bounded length.
        ratio = np.exp(np.clip(theta @ design, -50, 50))
        given, overall = (s * ratio / (1 - s + s * ratio) for s in (own, pooled))
        gap = given - overall
        gradient = (gap * weights) @ design.T - (theta - usual) @ stiffness
        curvature = (overall * (1 - overall) - given * (1 - given)) * weights
        information = (design * np.maximum(curvature, gap**2 * weights)[:, None]) @ design.T
        step = np.linalg.solve(information + stiffness, gradient[..., None])[..., 0]
        theta += step / np.maximum(1, abs(step).max(1, keepdims=True))
        theta[:, 0] = np.maximum(theta[:, 0], 0.1)  # Probabilities keep the order of scores.
    return theta[:, 0], value(theta)


def _if_labeled_at_random(sizes: np.ndarray) -> np.ndarray:
    """The log-likelihood of the labeled counts, if there is a 4 in 5 chance that they are a fair
    sample, and otherwise any split of them is as likely as any other."""
    normal, anomaly = sizes[:2]
    ways = gammaln(normal + anomaly + 1) - gammaln(normal + 1) - gammaln(anomaly + 1)
    fair = ways + anomaly * np.log(SHARES) + normal * np.log1p(-SHARES)
    return np.logaddexp(np.log(0.8) + fair, np.log(0.2 / (normal + anomaly + 1)))


def _offset(slope: float, t: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The offset at which these rows' mean probability is the share."""
    from scipy.optimize import brentq

    def excess(offset: float) -> float:
        return float(np.average(expit(slope * t + offset), weights=weights)) - share

    reach = slope * abs(t).max() + abs(logit(share)) + 1
    return brentq(excess, -reach, reach)
