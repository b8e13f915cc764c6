"""Ways of looking at a row that need no fit beyond a sample of the training rows."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core.arrays import Values

EVIDENCE_ROWS = 768
"""The anomalies are compared with this many other rows, whose mean is then sharp enough."""
MAX_EVIDENCE = 60
"""The cap keeps some weight on every column, where a new kind of anomaly may show."""
COMPONENTS = 32
"""How many principal components the kernel member and the guided trees see."""
MAX_WHITENED_AXES = 512
"""Whitening keeps at most this many axes, which bounds a wide table's cost of scoring."""
NEIGHBOURHOODS = 8, 64
"""Reference rows come in this many sets of this size. Nearest distances are averaged over sets."""
REFERENCE_ANOMALIES = 128
"""Nearness is measured to this many checked anomalies, repeated if there are fewer."""


class Ramps(NamedTuple):
    """Features that each rise from 0 to 1 between two quantiles of one column."""

    column: Values
    start: Values
    slope: Values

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

    def of(self, x: Values) -> Values:
        """The features of NumPy's or JAX's rows."""
        return ((x[:, self.column] - self.start) * self.slope).clip(0, 1)


def evidence(x: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """How far each column sets checked anomalies apart: its ramps' largest squared z-score."""
    rows, count = (
        np.concatenate([x[masks[1]], x[masks[0] | masks[2]][:EVIDENCE_ROWS]]),
        masks[1].sum(),
    )
    ramps, found = Ramps.fit(rows, 8 * x.shape[1]), np.zeros(x.shape[1], np.float32)
    anomalies, others = np.split(ramps.of(rows), [count])
    gaps = (anomalies.mean(0) - others.mean(0)) ** 2 / (others.var(0) + 0.01)
    np.maximum.at(found, ramps.column, count * gaps)
    return np.minimum(found, MAX_EVIDENCE)


class Geometry(NamedTuple):
    """Each fold's two ways to measure distance: by the emphasised columns, and whitened.

    Folds share the rows that distances are measured from, but each is blind to its own.
    """

    references: Values
    """Ordinary rows, and then checked anomalies."""
    norms: Values
    """(folds, 2, references): their squared lengths, or infinity."""
    emphasis: Values
    """(folds, columns): more where the checked anomalies stand out."""
    whiten: Values
    """(folds, columns, axes): principal axes, widest first, each over its spread."""
    half: Values
    """(folds, components): what takes the first whitened coordinates halfway back."""

    @classmethod
    def fit(
        cls, x: np.ndarray, masks: np.ndarray, chosen: np.ndarray, emphasis: np.ndarray
    ) -> "Geometry":
        """From the rows, each fold's three groups, and the numbers of the reference rows."""
        axes = [_axes(x[m[0] | m[2]] * e) for m, e in zip(masks, emphasis, strict=True)]
        whiten, half = map(np.stack, zip(*axes, strict=True))
        whiten, references = emphasis[:, :, None] * whiten, x[chosen].astype(float)
        spaces = references * emphasis[:, None], references @ whiten
        norms = np.stack([(space**2).sum(2) for space in spaces], 1)
        is_seen = masks[:, :, chosen].any(1, keepdims=True)
        return cls(x[chosen], np.where(is_seen, norms, np.inf), emphasis, whiten, half)

    def of(self, x: Array, itself: Array | None = None) -> tuple[Array, Array, Array]:
        """Half-whitened components; distance from the ordinary rows; nearness to an anomaly.

        Each is (rows, folds, ...). `itself` is (rows, references), and marks any to pass over.
        """
        white = jnp.einsum("rc,fca->rfa", x, self.whiten)
        pulled = x[:, None] * self.emphasis**2, jnp.einsum("rfa,fca->rfc", white, self.whiten)
        both = jnp.stack(pulled, 2)
        squares = self.norms - 2 * both @ self.references.T
        if itself is not None:
            squares = jnp.where(itself[:, None, None], jnp.inf, squares)
        nearest = squares.reshape(*both.shape[:3], -1, NEIGHBOURHOODS[1]).min(-1)
        nearest += (both * x[:, None, None]).sum(-1, keepdims=True)
        # The floor keeps copies from dividing by zero, and the cap is for a lone ordinary row.
        nearest = jnp.sqrt(nearest.clip(0, 1e12) + 0.01)
        usual = nearest[..., : NEIGHBOURHOODS[0]].mean(-1)
        anomalous = nearest[..., NEIGHBOURHOODS[0] :].min(-1)
        return white[..., :COMPONENTS] * self.half, usual, usual / (usual + anomalous)


def _axes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred, rank = (
        (x - x.mean(0)) / np.float32(np.sqrt(len(x))),
        min(x.shape[1], MAX_WHITENED_AXES),
    )
    if x.shape[1] <= len(x):
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(float))
    else:
        variances, rows = np.linalg.eigh((centred @ centred.T).astype(float))
        axes = centred.T @ (rows / np.sqrt(np.maximum(variances, 1e-9))).astype(np.float32)
    kept = np.flatnonzero(variances > 1e-5 + 1e-6 * variances[-1])[::-1][:rank]
    fill, spreads = (0, rank - len(kept)), np.sqrt(variances[kept] + 0.05)
    whiten, half = np.pad(axes[:, kept] / spreads, ((0, 0), fill)), np.pad(spreads**0.5, fill)
    return whiten.astype(np.float32), half[:COMPONENTS].astype(np.float32)


def reference_rows(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which rows to measure distances from. Checked normals come before the pool's."""
    normal, anomaly, pool = (rng.permutation(np.flatnonzero(groups == g)) for g in range(3))
    count = NEIGHBOURHOODS[0] * NEIGHBOURHOODS[1]
    usual = np.resize(rng.permutation(np.concatenate([normal, pool])[:count]), count)
    return np.concatenate([usual, np.resize(anomaly, REFERENCE_ANOMALIES)])
