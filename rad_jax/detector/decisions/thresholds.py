"""Where alerts start, on the scale of log-odds."""

import math
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from rad_jax.core.settings import real
from rad_jax.detector.encoding.labels import ANOMALY, NORMAL

MIN_ANOMALIES_FOR_PROBABILITIES = 5
"""With fewer checked anomalies, probabilities are too rough to set a threshold by."""

_PARSERS = {
    "false_alarm_rate": real(0, 1, "()"),
    "alert_budget": real(0, 1, "()"),
    "cost_ratio": real(0, ends="()"),
}
RULES = tuple(_PARSERS)
POOL_SLACK = 2
"""The false alarms that probabilities expect in the whole table may be this many times the rate."""
PAST_TIES = 1e-4
"""Added to a held-out score, so that the rows that tie with it aren't flagged by a rounding."""


class HeldOut(NamedTuple):
    """The training rows' held-out log-odds, with `checking.Account`'s weights and the share."""

    scores: np.ndarray
    groups: np.ndarray
    stands_for: np.ndarray
    share: float

    @property
    def chances(self) -> np.ndarray:
        """Each row's chance of being an anomaly, given its label if it has one."""
        return np.select([self.groups == ANOMALY, self.groups == NORMAL], [1, 0], self.stands_for)

    def of(self, group: int) -> tuple[np.ndarray, np.ndarray]:
        """One checked group's scores, and the number of the table's rows that each stands for."""
        mask = self.groups == group
        return self.scores[mask], self.stands_for[mask].astype(float)


def parse(given: Mapping[str, object], groups: np.ndarray) -> tuple[str | None, float]:
    """The one rule that was asked for, if any, and its number, if these labels can back it."""
    asked = [(name, _PARSERS[name](name, given[name])) for name in RULES if given[name] is not None]
    if len(asked) > 1:
        raise ValueError(f"Give only one of {' and '.join(name for name, _ in asked)}.")
    if not asked:
        return None, math.nan
    rule, value = asked[0]
    if rule != "cost_ratio":
        count = (groups == NORMAL).sum() if rule == "false_alarm_rate" else len(groups)
        needed = math.ceil(1 / value - 1 - 1e-9)
        if count < max(needed, 2):
            rows = "checked normals" if rule == "false_alarm_rate" else "rows"
            raise ValueError(
                f"{rule}={value:g} needs at least {max(needed, 2):,} {rows} to back it, but there "
                f"are {count:,}. Add some, raise it, or use another rule."
            )
    elif (count := (groups == ANOMALY).sum()) < MIN_ANOMALIES_FOR_PROBABILITIES:
        warnings.warn(
            f"cost_ratio rests on probabilities, and {count} checked anomalies are too few to "
            "calibrate them. Check more, or use false_alarm_rate or alert_budget.",
            stacklevel=2,
        )
    return rule, value


def threshold(rule: str | None, value: float, held_out: HeldOut) -> float:
    """The log-odds above which a row is flagged."""
    if rule is None:
        return _by_default(held_out.scores, held_out.share)
    if rule == "cost_ratio":
        return -math.log(value) + 0.0
    if rule == "alert_budget":
        return _conformal(held_out.scores, np.ones(len(held_out.scores)), value)
    # Checked normals that were picked by score can be unlike the rest, so the pool is heard too.
    by_all_rows = _conformal(held_out.scores, 1 - held_out.chances, min(POOL_SLACK * value, 1))
    return max(_conformal(*held_out.of(NORMAL), value), by_all_rows)


def _conformal(scores: np.ndarray, weights: np.ndarray, rate: float) -> float:
    """The score that a new row tops with a chance of at most `rate`.

    With equal weights that is the k-th highest of n, for the largest k with k / (n + 1) ≤ rate.
    """
    order = np.argsort(-scores)
    allowed = rate * (weights.sum() + weights.mean()) * (1 + 1e-9)
    k = max(int(weights[order].cumsum().searchsorted(allowed, "right")), 1)
    return float(scores[order[k - 1]]) + PAST_TIES


def _by_default(scores: np.ndarray, share: float) -> float:
    """Flag as many rows as there are anomalies, and any that is more likely one than not.

    Precision and recall are then about equal. No row is flagged for a chance below the share.
    """
    count = max(round(share * len(scores)), 1)
    last = float(np.partition(scores, -count)[-count])
    is_mostly_tied = 2 * (scores > last + PAST_TIES).sum() < count
    return min(
        max(last + (-PAST_TIES if is_mostly_tied else PAST_TIES), logit(share) + PAST_TIES), 0.0
    )
