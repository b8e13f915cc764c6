"""Deep SAD (Ruff et al., ICLR 2020), written with public names alone.

A network maps each row to a point, and the score is that point's squared distance from a fixed
centre. Training pulls normal and unlabeled rows in, and pushes checked anomalies out.
"""

import jax.numpy as jnp
from jax import Array

import rad_jax as rad

NEAREST_CENTRE = 0.1
"""No entry of the centre is nearer zero than this, or zero weights would reach it for free."""
SMALLEST_DISTANCE = 1e-6
"""This keeps the cost of an anomaly at the centre finite."""


def centre_of(outputs: Array, weights: Array) -> Array:
    """The mean of the untrained network's outputs, kept away from zero."""
    mean = jnp.average(outputs, 0, weights)
    return jnp.copysign(jnp.maximum(abs(mean), NEAREST_CENTRE), mean)


def squared_distance(centre: Array, outputs: Array) -> Array:
    """Each row's score."""
    return ((outputs - centre) ** 2).sum(1)


def deep_sad(step: rad.Step, *, eta: float = 1.0) -> tuple[Array, dict[str, Array]]:
    """The rows' mean of d in the pool, `eta` d on checked normals, and `eta` / d on anomalies."""
    groups, sizes, presence, distance = step.groups, step.sizes, step.presence, step.scores
    normal = presence.normal * step.mean(distance, groups.normal)
    anomaly = presence.anomaly * step.mean(1 / (distance + SMALLEST_DISTANCE), groups.anomaly)
    unlabeled = presence.unlabeled * step.mean(distance, groups.unlabeled)
    labeled = sizes.normal * normal + sizes.anomaly * anomaly
    risk = (eta * labeled + sizes.unlabeled * unlabeled) / sizes.total
    return risk, {"normal": normal, "anomaly": anomaly, "unlabeled": unlabeled}


DEEP_SAD = rad.objective(
    deep_sad, ranges={"eta": "(0, inf)"}, head=rad.Head(centre_of, squared_distance)
)
