"""Know the user's untraceable metrics, estimators and methods by their output on a probe."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rad_jax.core.groups import GroupSizes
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


class HostCode(NamedTuple):
    """A baseline's or a method's code, as a digest, and its scores after a small fit."""

    code: str | None
    scores: str | None


class HostProber:
    """Knows baselines and methods by their code and a small fit. Use a new one for each sweep."""

    def __init__(self) -> None:
        self._codes: dict[int, tuple[object, str | None, bool]] = {}
        """Each function or estimator, its digest, and whether its small fit is repeatable."""

    def __call__(self, recipe: Recipe, first_split: Callable[[], Split]) -> HostCode:
        """The digests of one setting. An estimator with none of the user's code needs none."""
        model = recipe.model
        code = model.function if isinstance(model, Method) else model.settings.get("estimator")
        if id(code) in self._codes:
            _, found, is_repeatable = self._codes[id(code)]
            scores = _rounded(partial(_small_fit, recipe, first_split())) if is_repeatable else None
            return HostCode(found, scores)
        (before := Digester())(code)
        if not (before.met_own_code or isinstance(model, Method)):
            self._codes[id(code)] = code, None, False
            return HostCode(None, None)
        scores = _outcome(partial(_small_fit, recipe, first_split()))
        (after := Digester())(code)
        # What a fit changes is a log or a cache, and says nothing of the code.
        found = after.ignoring_changes_since(before)(code)
        self._codes[id(code)] = code, found, scores is not None
        return HostCode(found, scores)


def _small_fit(recipe: Recipe, split: Split) -> object:
    masks = np.stack(split.train.groups)
    masks &= masks.cumsum(1) <= np.array(GROUP_ROWS)[:, None]
    few = split.train.take(np.flatnonzero(masks.any(0)))
    return score(fit(recipe, few), split.x_test[:SCORED_ROWS])


def _outcome(probe: Callable[[], object]) -> str | None:
    """A probe's numbers; None if it fails, or varies by chance."""
    first = _rounded(probe)
    return first if first is None or first == _rounded(probe) else None


def _rounded(probe: Callable[[], object]) -> str | None:
    """A probe's numbers, rounded so that machines agree; None if it fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return " ".join(f"{value:.6g}" for value in np.ravel(np.asarray(probe())))
    except Exception:  # It is the user's code, on input that they never meant it for.
        return None
