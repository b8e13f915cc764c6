"""From held-out scores to the anomaly share, and to log-odds that agree with it."""

from typing import NamedTuple

import numpy as np

from rad_jax.priors import checking


class Calibration(NamedTuple):
    """A `checking.Curve`, with the share that its probabilities average to over the table."""

    centre: float
    spread: float
    slope: float
    offset: float
    share: float
    interval: tuple[float, float] | None
    """A 90% interval for an estimated share."""

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Of being an anomaly."""
        return checking.Curve(self.centre, self.spread, self.slope, self.offset).log_odds(scores)


def calibrate(account: checking.Account, scores: np.ndarray, share: float | None) -> Calibration:
    """The account's own curve, or that curve moved to a share that the user knows."""
    if share is None:
        return Calibration(*account.curve, account.share, account.interval)
    shift = checking.offset_for(account.curve.log_odds(scores), None, share)
    return Calibration(*account.curve._replace(offset=account.curve.offset + shift), share, None)
