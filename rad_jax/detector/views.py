"""Ways of looking at a row that need no fit beyond a sample of the training rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

EVIDENCE_ROWS = 768
COMPONENTS = 32
MOST_AXES = 512
NEIGHBOURHOODS = 8, 64
"""Reference rows come in this many sets of this size. Nearest distances are averaged over sets."""
MOST_ANOMALIES = 128


class Ramps(NamedTuple):
    """Features that each rise from 0 to 1 between two quantiles of one column."""

    column: Any
    start: Any
    slope: Any

    @classmethod
    def fit(cls, x: np.ndarray, size: int) -> "Ramps":
        """`size` features: as many ramps a column as fit, up to eight, and then zeros."""
        ranked = np.sort(x.T)
        for count in range(8, 0, -1):
            # The quantiles crowd towards the tails, where anomalies are.
            levels = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
            knots = ranked[:, np.round(levels * (len(x) - 1)).astype(int)]
            rises = np.nonzero(np.diff(knots) > 1e-4)
            if len(rises[0]) <= size:
                break
        parts = rises[0].astype(np.int32), knots[rises], 1 / np.diff(knots)[rises]
        return cls._make(np.pad(part, (0, size - len(part))) for part in parts)

    def of(self, x: Any, emphasis: Any) -> Any:
        """The features of NumPy's or JAX's rows, each times its column's emphasis."""
        return ((x[:, self.column] - self.start) * self.slope).clip(0, 1) * emphasis[self.column]


def evidence(x: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """How far each column sets checked anomalies apart: its ramps' largest squared z-score."""
    rows, count = np.concatenate([x[masks[1]], x[masks[0] | masks[2]][:EVIDENCE_ROWS]]), masks[1].sum()
    ramps, found = Ramps.fit(rows, 8 * x.shape[1]), np.zeros(x.shape[1], np.float32)
    anomalies, others = np.split(ramps.of(rows, found + 1), [count])
    gaps = (anomalies.mean(0) - others.mean(0)) ** 2 / (others.var(0) + 0.01)
    np.maximum.at(found, ramps.column, count * gaps)
    # The cap keeps some weight on every column, where a new kind of anomaly may show.
    return np.minimum(found, 60)


class Geometry(NamedTuple):
    """The principal axes of one fold's ordinary rows, and rows to measure distances from."""

    mean: Any
    whiten: Any
    """(columns, axes): the axes, widest first, each over its spread. Zeros fill it up."""
    half: Any
    """What takes the first whitened coordinates halfway back."""
    references: Any
    """Ordinary rows, and then checked anomalies."""
    whitened: Any
    """The same, whitened."""

    @classmethod
    def fit(cls, x: np.ndarray, references: np.ndarray) -> "Geometry":
        """From rows that are mostly normal."""
        mean, rank = x.mean(0), min(x.shape[1], MOST_AXES)
        centred = (x - mean) / np.float32(np.sqrt(len(x)))
        if x.shape[1] <= len(x):
            variances, axes = np.linalg.eigh((centred.T @ centred).astype(float))
        else:
            variances, rows = np.linalg.eigh((centred @ centred.T).astype(float))
            axes = centred.T @ (rows / np.sqrt(np.maximum(variances, 1e-9))).astype(np.float32)
        kept = np.flatnonzero(variances > 1e-5 + 1e-6 * variances[-1])[::-1][:rank]
        fill, spreads = (0, rank - len(kept)), np.sqrt(variances[kept] + 0.05)
        whiten = np.pad(axes[:, kept] / spreads, ((0, 0), fill)).astype(np.float32)
        half = np.pad(np.sqrt(spreads), fill)[:COMPONENTS].astype(np.float32)
        return cls(mean, whiten, half, references, (references - mean) @ whiten)

    def of(self, x: Array, itself: Any = None) -> tuple[Array, Array, Array]:
        """Half-whitened components; distance from the ordinary rows; nearness to an anomaly.

        The last two are (rows, 2): measured as the rows are, and whitened. `itself` marks where a
        reference is the very row, which is then passed over.
        """
        white = (x - self.mean) @ self.whiten
        found = _neighbours(x, self.references, itself), _neighbours(white, self.whitened, itself)
        distance, nearness = (jnp.stack(pair, 1) for pair in zip(*found, strict=True))
        return white[:, :COMPONENTS] * self.half, distance, nearness


def _neighbours(x: Array, references: Array, itself: Any) -> tuple[Array, Array]:
    """The distance from ordinary rows, and how much nearer than those a checked anomaly is."""
    squares = (references**2).sum(1)[:, None] - 2 * references @ x.T
    squares = squares if itself is None else jnp.where(itself, 1e9, squares)
    nearest = squares.reshape(-1, NEIGHBOURHOODS[1], len(x)).min(1) + (x**2).sum(1)
    nearest = jnp.sqrt(jnp.maximum(nearest, 0) + 0.01)  # The floor hides rounding at zero.
    usual, anomalous = nearest[: NEIGHBOURHOODS[0]].mean(0), nearest[NEIGHBOURHOODS[0] :].min(0)
    return usual, usual / (usual + anomalous)


def reference_rows(masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which rows to measure distances from. Checked normals come before the pool's."""
    normal, anomaly, pool = (rng.permutation(np.flatnonzero(mask)) for mask in masks)
    count = NEIGHBOURHOODS[0] * NEIGHBOURHOODS[1]
    usual = np.resize(rng.permutation(np.concatenate([normal, pool])[:count]), count)
    return np.concatenate([usual, np.resize(anomaly, MOST_ANOMALIES)])
