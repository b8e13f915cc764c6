"""Know the user's metrics and estimators, which can't be traced, by their output on a probe."""

import warnings
from collections.abc import Callable

import numpy as np

from rad_jax.core.data import Data, Groups, Split
from rad_jax.fitted import score
from rad_jax.fitting import fit
from rad_jax.io.fingerprints import digest
from rad_jax.recipes.recipe import Recipe
from rad_jax.sweeps.records import Metric

GROUP_ROWS = 64, 32, 160
"""How many checked normals, checked anomalies and unlabeled rows an estimator is tried on."""
SCORED_ROWS = 16


def of_metric(metric: Metric, first_split: Callable[[], Split]) -> str:
    """A digest of a metric's values on made-up scores of several sizes and spreads."""

    def values(truths: list[np.ndarray]) -> list[object]:
        noise = [np.sin(np.arange(len(truth)) ** 2.0) ** 3 + truth / 2 for truth in truths]
        return [
            metric((spread * scores).astype(np.float32), truth.copy())
            for scores, truth in zip(noise, truths, strict=True)
            for spread in (1, 10)
        ]

    made_up = [np.arange(60) % 3 == 0, np.arange(3000) % 11 == 0]
    # A metric that holds something for each test row takes only as many scores as there are.
    found = _outcome(lambda: values(made_up))
    return digest(found or _outcome(lambda: values([np.asarray(first_split().is_anomaly)])))


def of_estimator(recipe: Recipe, first_split: Callable[[], Split]) -> str:
    """A digest of a baseline's scores, when it is fitted to a few rows of a split."""
    train, x_test, _ = first_split()
    masks = np.stack(train.groups)
    masks &= masks.cumsum(1) <= np.array(GROUP_ROWS)[:, None]
    few = Data(train.x, Groups(*masks))
    return digest(_outcome(lambda: score(fit(recipe, few), x_test[:SCORED_ROWS])))


def _outcome(probe: Callable[[], object]) -> list[str] | None:
    """A probe's numbers, rounded so that machines agree; None if it fails or varies by chance."""
    try:
        with warnings.catch_warnings(action="ignore"):
            first, second = ([f"{v:.6g}" for v in np.ravel(np.asarray(probe()))] for _ in range(2))
    except Exception:  # It is the user's code, on input that they never meant it for.
        return None
    return first if first == second else None
