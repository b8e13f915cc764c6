"""Where alerts start, on the scale of log-odds."""

import math
import warnings
from typing import Any

import numpy as np

from rad_jax.detector.labels import ANOMALY, NORMAL, UNLABELED
from rad_jax.settings import real

FEWEST_FOR_PROBABILITIES = 5

_PARSERS = {
    "false_alarm_rate": real(0, 1, "()"),
    "alert_budget": real(0, 1, "()"),
    "cost_ratio": real(0, ends="()"),
}
RULES = tuple(_PARSERS)


def parse(given: dict[str, Any], groups: np.ndarray) -> tuple[str, float]:
    """The one rule that was asked for, and its number, if these labels can back it."""
    asked = [(name, _PARSERS[name](name, given[name])) for name in RULES if given[name] is not None]
    if len(asked) > 1:
        raise ValueError(f"Give only one of {' and '.join(name for name, _ in asked)}.")
    rule, value = asked[0] if asked else ("cost_ratio", 1.0)
    if rule != "cost_ratio":
        count, needed = _basis(rule, groups).sum(), math.ceil(1 / value - 1 - 1e-9)
        if count < max(needed, 2):
            rows = "checked normals" if rule == "false_alarm_rate" else "rows"
            raise ValueError(
                f"{rule}={value:g} needs at least {max(needed, 2):,} {rows} to back it, but there "
                f"are {count:,}. Add some, raise it, or use another rule."
            )
    elif asked and (count := (groups == ANOMALY).sum()) < FEWEST_FOR_PROBABILITIES:
        warnings.warn(
            f"cost_ratio rests on probabilities, and {count} checked anomalies are too few to "
            "calibrate them. Check more, or use false_alarm_rate or alert_budget.",
            stacklevel=2,
        )
    return rule, value


def _basis(rule: str, groups: np.ndarray) -> np.ndarray:
    """The rows of which a rule's share may be flagged."""
    if rule == "false_alarm_rate":
        return groups == NORMAL
    pool = groups == UNLABELED
    return pool if 2 * pool.sum() >= len(groups) else np.ones_like(pool)


def threshold(rule: str, value: float, held_out: np.ndarray, groups: np.ndarray) -> float:
    """The log-odds above which a row is flagged."""
    if rule == "cost_ratio":
        return -math.log(value) + 0.0
    # The conformal quantile: a new row tops the k-th highest of n with a chance of k / (n + 1).
    scores = np.sort(held_out[_basis(rule, groups)])
    return float(scores[-math.floor(value * (len(scores) + 1) + 1e-9)]) + 1e-4  # Past any ties.
