"""Ways of looking at a row that need no fit beyond a sample of the training rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

RAMPS = 256
COMPONENTS = 32
NEIGHBOURHOODS = 8, 64
"""Reference rows come in this many sets of this size. Nearest distances are averaged over sets."""
MOST_ANOMALIES = 128


class Ramps(NamedTuple):
    """Features that each rise from 0 to 1 between two quantiles of one column."""

    start: Any
    """(columns, ramps a column)"""
    slope: Any

    @classmethod
    def fit(cls, x: np.ndarray) -> "Ramps":
        """The quantiles crowd towards the tails, where anomalies are."""
        count = max(1, min(8, RAMPS // x.shape[1]))
        levels = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
        knots = np.sort(x.T)[:, np.round(levels * (len(x) - 1)).astype(int)]
        widths = np.diff(knots)
        return cls(knots[:, :-1], np.divide(1, widths, np.zeros_like(widths), where=widths > 1e-4))

    def of(self, x: Any) -> Any:
        """The features, padded to one width for all narrow tables. It takes NumPy's or JAX's."""
        xp = x.__array_namespace__()
        ramps = xp.clip((x[:, :, None] - self.start) * self.slope, 0, 1).reshape(len(x), -1)
        return xp.pad(ramps, ((0, 0), (0, max(0, RAMPS - ramps.shape[1]))))


class Geometry(NamedTuple):
    """The principal axes of one fold's training rows, and rows to measure distances from."""

    mean: Any
    axes: Any
    """(columns, components), each divided by the fourth root of its variance."""
    stretch: Any
    """What takes those components to whitened ones, and to unscaled ones: (2, components)."""
    rest: Any
    """One over the variance along each of the other axes."""
    references: Any
    """Normal and unlabeled rows, and then checked anomalies."""

    @classmethod
    def fit(cls, x: np.ndarray, references: np.ndarray) -> "Geometry":
        """From rows that are mostly normal."""
        from sklearn.utils.extmath import randomized_svd

        mean = x.mean(0)
        centred = (x - mean) / np.float32(np.sqrt(len(x)))
        if x.shape[1] <= 4 * COMPONENTS:
            variances, axes = np.linalg.eigh((centred.T @ centred).astype(float))
            variances, axes = variances[::-1][:COMPONENTS], axes[:, ::-1][:, :COMPONENTS]
        else:
            _, spreads, rows = randomized_svd(centred, COMPONENTS, n_iter=2, random_state=0)
            variances, axes = spreads**2, rows.T
        kept, total = variances > 1e-5, (centred**2).sum(0)
        others = (total > 0).sum() - kept.sum()
        rest = 1 / (0.01 + max(total.sum() - variances[kept].sum(), 0) / max(others, 1))
        variances = np.maximum(variances, 0)
        shrink, fill = (variances + 0.05) ** -0.25, ((0, 0), (0, COMPONENTS - len(variances)))
        stretch = np.stack([(variances + 0.01) ** -0.5, np.ones_like(variances)]) / shrink
        parts = mean, np.pad(axes * shrink * kept, fill), np.pad(stretch, fill), rest, references
        return cls._make(np.asarray(part, np.float32) for part in parts)

    def of(self, x: Array, itself: Any = None) -> tuple[Array, Array, Array]:
        """Components; Mahalanobis and neighbour distances; and nearness to a checked anomaly.

        `itself` marks where a reference is the very row, which is then passed over.
        """
        centred = x - self.mean
        components = centred @ self.axes
        whitened, explained = self.stretch**2 @ components.T**2
        beyond = jnp.maximum((centred**2).sum(1) - explained, 0)
        mahalanobis = jnp.sqrt(whitened + beyond * self.rest + 0.01)

        squares = (self.references**2).sum(1)[:, None] - 2 * self.references @ x.T
        squares = squares if itself is None else jnp.where(itself, 1e6, squares)
        nearest = squares.reshape(-1, NEIGHBOURHOODS[1], len(x)).min(1) + (x**2).sum(1)
        nearest = jnp.sqrt(jnp.maximum(nearest, 0) + 0.01)  # The floor hides rounding at zero.
        usual, anomalous = nearest[: NEIGHBOURHOODS[0]].mean(0), nearest[NEIGHBOURHOODS[0] :].min(0)
        return components, jnp.stack([mahalanobis, usual], 1), usual / (usual + anomalous)


def reference_rows(masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which rows to measure distances from. Checked normals come before the pool's."""
    normal, anomaly, pool = (rng.permutation(np.flatnonzero(mask)) for mask in masks)
    count = NEIGHBOURHOODS[0] * NEIGHBOURHOODS[1]
    usual = np.resize(rng.permutation(np.concatenate([normal, pool])[:count]), count)
    return np.concatenate([usual, np.resize(anomaly, MOST_ANOMALIES)])
