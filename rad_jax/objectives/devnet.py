"""DevNet (Pang, Shen and van den Hengel, KDD 2019), written with public names alone.

A score is a number of deviations from a standard normal reference. Normal and unlabeled rows are
pulled to zero, and checked anomalies are pushed past a margin.
"""

import jax
from jax import Array

import rad_jax as rad

MARGIN = 5
"""How many deviations an anomaly should score, as in the paper."""


def devnet(step: rad.Step) -> tuple[Array, dict[str, Array]]:
    """Half the mean of |score| on normals and the pool, plus half the anomalies' mean shortfall."""
    groups, deviation = step.groups, abs(step.scores)
    anomaly = step.mean(jax.nn.relu(MARGIN - step.scores), groups.anomaly)
    risk = (step.mean(deviation, groups.normal, groups.unlabeled) + anomaly) / 2
    return risk, {
        "normal": step.mean(deviation, groups.normal),
        "anomaly": anomaly,
        "unlabeled": step.mean(deviation, groups.unlabeled),
    }


def half_anomalies(rows: int) -> tuple[int, int, int]:
    """A batch's normals, anomalies and pool rows. Its authors fill half of it with anomalies."""
    normal, anomaly = max(rows // 4, 1), rows // 2
    return normal, anomaly, max(rows - normal - anomaly, 1)


DEVNET = rad.objective(devnet, batch_counts=half_anomalies, deep_only=True)
