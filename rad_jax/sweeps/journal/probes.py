"""Know the user's untraceable metrics, estimators and methods by their output on a probe."""

import warnings
from collections.abc import Callable

import numpy as np

from rad_jax.core.groups import GroupSizes
from rad_jax.core.settings import REQUIRED
from rad_jax.core.splits import Split
from rad_jax.fitted import score
from rad_jax.fitting import fit
from rad_jax.io.fingerprints import Digester, digest
from rad_jax.recipes.recipe import Recipe
from rad_jax.solvers.external.methods import Method
from rad_jax.sweeps.records import Metric

GROUP_ROWS = GroupSizes(normal=64, anomaly=32, unlabeled=160)
"""How many rows an estimator or a method is tried on: few, as every resumed sweep pays for it."""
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


def of_estimator(recipe: Recipe, first_split: Callable[[], Split]) -> str | None:
    """A digest of a baseline's scores after a small fit, if it has any of the user's code."""
    (digester := Digester())(recipe.settings)
    return _of_small_fit(recipe, first_split()) if digester.met_own_code else None


def of_method(recipe: Recipe, first_split: Callable[[], Split]) -> str:
    """A digest of a method's code, the values that it names, and its scores after a small fit.

    A list or dict that the fit itself changes is a log or a cache, and is left out.
    """
    assert isinstance(recipe.model, Method)
    function, split, before, after = recipe.model.function, first_split(), Digester(), Digester()
    before(function)
    scores = _of_small_fit(recipe, split)
    after(function)
    return Digester(ignored=after.changed_since(before))((function, scores))


def with_defaults(recipe: Recipe, method: Method) -> Recipe:
    """A method's recipe with its function's own defaults, so that one probe serves a whole grid."""
    defaults = Method.of(method.function).settings
    return recipe.replace(**{k: v for k, v in defaults.items() if v is not REQUIRED})


def _of_small_fit(recipe: Recipe, split: Split) -> str:
    masks = np.stack(split.train.groups)
    masks &= masks.cumsum(1) <= np.array(GROUP_ROWS)[:, None]
    few = split.train.take(np.flatnonzero(masks.any(0)))
    return digest(_outcome(lambda: score(fit(recipe, few), split.x_test[:SCORED_ROWS])))


def _outcome(probe: Callable[[], object]) -> list[str] | None:
    """A probe's numbers, rounded so that machines agree; None if it fails or varies by chance."""
    try:
        with warnings.catch_warnings(action="ignore"):
            first, second = ([f"{v:.6g}" for v in np.ravel(np.asarray(probe()))] for _ in range(2))
    except Exception:  # It is the user's code, on input that they never meant it for.
        return None
    return first if first == second else None
