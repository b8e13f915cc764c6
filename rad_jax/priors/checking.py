"""How a table's rows came to be checked, and from that, the chance of an anomaly at each score.

The checked rows and the pool together are a fair sample of the table, whichever were checked. So
we fit, to all rows, the chance of each group at each score, under this account:

- A row is an anomaly with a chance that is a logistic curve of its score.
- At first, rows are checked whatever their scores. Anomalies may be checked at a higher rate than
  normal rows, as when they are reported.
- Then some of the rest are reviewed, at a rate that depends on the score and not on the label.

Reporting and review may each be absent. The four accounts that this makes are fitted by EM, for a
range of reporting rates, and averaged by how well they explain the groups.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp, ndtr, softmax

NORMAL, ANOMALY, UNLABELED = range(3)

POINTS = 96
"""Each group's scores are summarised by about this many weighted points."""
REVIEW_EDGES = 0.5, 0.25, 0.12, 0.06, 0.03, 0.015, 0.005
"""Review has one rate between each two of these top shares of the table, and none below."""
SHARES = expit(np.linspace(logit(2e-4), logit(0.6), 40))
"""The anomaly shares from which the reporting rates to try are worked out."""
USUAL_SHARE, SHARE_SPREAD = 0.05, 1.2
"""What is believed of the share before any data: a normal distribution of its log-odds."""
USUAL_CURVE, CURVE_SPREADS = np.array([2.5, -3]), np.array([2.5, 14])
"""Likewise for the curve's slope and offset, with Cauchy's tails for classes that lie far apart."""
REPORTING_ODDS = 0.05, 0.12
"""The odds, before any data, that anomalies were reported: with no review, and with one."""
RETICENCE = 4
"""That most anomalies were reported is doubted, as a review of the top looks the same: the odds of
a reporting rate r go as 1 - r³, to this power."""
THOROUGHNESS = 3
"""A review's odds are even if its busiest band has half its rows checked, and go as this power."""
MISFIT, MISFIT_OF_REPORTING = 0.35, 0.1
"""No real curve is just logistic, and the more anomalies there are, the more an account can gain by
bending to that. So its lead over the best account without reporting is divided by
1 + this × √(checked anomalies). Reporting alone has the fewest ways to bend."""
ITERATIONS = 80
TINY = 1e-12


class Curve(NamedTuple):
    """log-odds = slope × asinh((score - centre) / spread) + offset."""

    centre: float
    spread: float
    slope: float
    offset: float

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Of being an anomaly."""
        return self.slope * np.arcsinh((scores - self.centre) / self.spread) + self.offset


class Account(NamedTuple):
    """What the groups and their scores say of a table.

    Attributes:
        curve: The chance of an anomaly, for a row drawn from the table. It averages to `share`.
        share: Of anomalies in the whole table, checked or not.
        interval: For the share among all rows like the table's. With no pool, it is binomial.
        stands_for: For each row, the number of rows of its own class that it stands for if it is
            checked, and otherwise its chance of being an anomaly.
    """

    curve: Curve
    share: float
    interval: tuple[float, float]
    stands_for: np.ndarray


class _Points(NamedTuple):
    """Rows of one group and review band with like scores, merged. `t` is the squashed score."""

    t: np.ndarray
    group: np.ndarray
    band: np.ndarray
    rows: np.ndarray


class _Fits(NamedTuple):
    """One entry for each account and reporting rate."""

    slope: np.ndarray
    first_rates: np.ndarray
    """(fits, 2): the shares of normal rows and of anomalies that were checked at first."""
    review_rates: np.ndarray
    """(fits, bands)"""
    anomalies: np.ndarray
    """The expected number in the table."""
    error: np.ndarray
    """The standard error of that."""
    evidence: np.ndarray
    """The log-likelihood, less a charge for each rate that was fitted."""


def explain(scores: np.ndarray, groups: np.ndarray, level: float = 0.9) -> Account:
    """Fit the account to held-out scores and their groups. `level` is that of the interval."""
    centre, spread = float(np.median(scores)), 2 * float(scores[groups != ANOMALY].std()) or 1.0
    t, sizes = np.arcsinh((scores - centre) / spread), np.bincount(groups, minlength=3)
    band = np.quantile(t, 1 - np.array(REVIEW_EDGES)).searchsorted(t)
    points, (reporting, reviewed) = _merged(t, groups, band), _accounts(sizes)
    fits = _fit(points, reporting, reviewed)
    weights = _weights(fits, ~np.isnan(reporting), reviewed, sizes)
    share, interval = _averaged_share(fits, weights, np.isnan(reporting), sizes, level)
    slope = float(weights @ fits.slope)
    curve = Curve(centre, spread, slope, offset_for(slope * points.t, points.rows, share))

    first, review = fits.first_rates[:, :, None], fits.review_rates[:, None]
    checked = np.tensordot(weights, first + (1 - first) * review, 1)  # (classes, bands)
    stands_for = 1 / np.maximum(checked[np.minimum(groups, ANOMALY), band], 1 / len(t))
    if sizes[UNLABELED]:
        pool = curve.log_odds(scores[groups == UNLABELED])
        pool_share = (share * len(t) - sizes[ANOMALY]) / len(pool)
        shift = offset_for(pool, None, float(np.clip(pool_share, TINY, 1 - TINY)))
        stands_for[groups == UNLABELED] = expit(pool + shift)
    return Account(curve, share, interval, stands_for)


def offset_for(log_odds: np.ndarray, counts: np.ndarray | None, share: float) -> float:
    """What to add to these rows' log-odds, so that their mean probability is the share."""
    from scipy.optimize import brentq

    def excess(offset: float) -> float:
        return float(np.average(expit(log_odds + offset), weights=counts)) - share

    reach = abs(log_odds).max() + abs(logit(share)) + 1
    return brentq(excess, -reach, reach, xtol=1e-6)


def _merged(t: np.ndarray, groups: np.ndarray, band: np.ndarray) -> _Points:
    width = max(float(np.ptp(t)), TINY) / POINTS
    cell = (((t - t.min()) / width).astype(int) * 3 + groups) * (len(REVIEW_EDGES) + 1) + band
    _, first, place, rows = np.unique(cell, True, True, True)
    return _Points(np.bincount(place, t) / rows, groups[first], band[first], rows.astype(float))


def _accounts(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each fit to make: the anomalies' first rate, or NaN where it is the normal rows', and
    whether there was a review. With no checked normals, reporting is all that there was."""
    rates = sizes[ANOMALY] / (SHARES * sizes.sum())
    rates = rates[(rates < 1) & (rates > sizes[NORMAL] / sizes.sum() / 2) & (sizes[UNLABELED] > 0)]
    if len(rates) and not sizes[NORMAL]:
        return rates, np.zeros(len(rates), bool)
    return np.tile([np.nan, *rates], 2), np.repeat([False, sizes[NORMAL] > 0], 1 + len(rates))


def _fit(points: _Points, reporting: np.ndarray, reviewed: np.ndarray) -> _Fits:
    """EM for all accounts at once. Hidden are the pool's labels, and why each row was checked."""
    t, rows, is_fair = points.t, points.rows, np.isnan(reporting)
    is_normal, is_anomaly, in_pool = points.group == np.arange(3)[:, None]
    in_band = points.band[:, None] == np.arange(len(REVIEW_EDGES) + 1)
    may_review = reviewed[:, None] & (np.arange(in_band.shape[1]) > 0)
    design, total, checked = np.stack([t, np.ones_like(t)]), rows.sum(), rows * ~in_pool

    anomaly_rate = np.where(is_fair, checked.sum() / total, reporting)
    first = np.stack([np.full(len(reporting), rows @ is_normal / total), anomaly_rate], 1)
    start = rows @ is_anomaly / anomaly_rate / total
    theta = np.stack([np.ones_like(start), logit(start.clip(1e-4, 0.9))], 1)  # Slope and offset.
    review = may_review * 0.2
    for _ in range(ITERATIONS):
        chance, later = expit(theta @ design), review @ in_band.T
        missed = (1 - chance) * (1 - first[:, :1]), chance * (1 - first[:, 1:])
        label = np.where(in_pool, missed[1] / (missed[0] + missed[1] + TINY), is_anomaly)
        own_rate = np.where(is_anomaly, first[:, 1:], first[:, :1])
        found = own_rate + (1 - own_rate) * later + TINY
        at_first = checked * own_rate / found

        review = (
            may_review * ((checked - at_first) @ in_band) / ((rows - at_first) @ in_band + TINY)
        )
        normal_rate = (at_first @ is_normal) / ((1 - label) @ rows + TINY)
        first = np.where(is_fair, at_first.sum(1) / total, [normal_rate, reporting]).T

        # A Newton step on the observed information, as EM's own would crawl with a large pool.
        stiffness = 2 / (CURVE_SPREADS**2 + (theta - USUAL_CURVE) ** 2)
        gradient = (rows * (label - chance)) @ design.T - (theta - USUAL_CURVE) * stiffness
        known = np.maximum(chance * (1 - chance) - label * (1 - label), (label - chance) ** 2)
        information = (design * (rows * known)[:, None]) @ design.T + stiffness[:, None] * np.eye(2)
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        theta = theta + step / np.maximum(1, abs(step).max(1, keepdims=True))
        theta[:, 0] = np.maximum(theta[:, 0], 0.1)  # Probabilities keep the order of scores.

    of_checked = found * np.where(is_anomaly, chance, 1 - chance)
    likelihood = np.log(np.where(in_pool, (1 - later) * sum(missed), of_checked) + TINY) @ rows
    # Each band's rate is charged as under a flat prior, which that band's rows narrow to 1/√rows.
    charge = may_review @ np.log1p(rows @ in_band) / 2
    charge += np.log1p(((theta - USUAL_CURVE) / CURVE_SPREADS) ** 2).sum(1)
    if not is_normal.any():  # Then only the belief that the top is pure tells a share from a lower.
        charge -= np.log(chance[:, np.where(is_anomaly, t, -np.inf).argmax()] + TINY)
    pull = (rows * label * (1 - label)) @ design.T  # Of the slope and the offset, on the count.
    variance = (pull * np.linalg.solve(information, pull[..., None])[..., 0]).sum(1) + pull[:, 1]
    return _Fits(theta[:, 0], first, review, label @ rows, variance**0.5, likelihood - charge)


def _weights(
    fits: _Fits, is_reported: np.ndarray, reviewed: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Each fit's probability, from its evidence and from what is believed beforehand."""
    shares = (fits.anomalies / sizes.sum()).clip(TINY, 1 - TINY)
    unusual = (logit(shares) - logit(USUAL_SHARE)) / SHARE_SPREAD
    # Reporting spreads its odds over its rates. A fair sample is doubted only for a large share.
    belief = -(np.where(is_reported, unusual, unusual.clip(0)) ** 2) / 2
    if sizes[NORMAL]:
        reported_share = is_reported * fits.first_rates[:, ANOMALY].clip(max=0.99)
        belief += RETICENCE * np.log1p(-(reported_share**3))
    if is_reported.any():
        odds = 2 * np.take(REPORTING_ODDS, reviewed)  # Each rate is tried in both ways.
        belief += is_reported * (np.log(odds) - logsumexp(belief[is_reported]))
    # Reporting can pass for a light review of many rows, but a real review is thorough somewhere.
    busiest = fits.review_rates.max(1).clip(0.02)
    belief += reviewed * THOROUGHNESS * np.log(2 * busiest)
    # Odd checked normals could make the pool seem all anomalies, with few of them reported.
    belief -= is_reported * (shares > SHARES[-1]) * (abs(fits.evidence).max() + 100)
    lead = fits.evidence
    if sizes[NORMAL]:
        misfit = np.where(is_reported & ~reviewed, MISFIT_OF_REPORTING, MISFIT)
        lead = (lead - lead[~is_reported].max()) / (1 + misfit * np.sqrt(sizes[ANOMALY]))
    return softmax(lead + belief)


def _averaged_share(
    fits: _Fits, weights: np.ndarray, is_fair: np.ndarray, sizes: np.ndarray, level: float
) -> tuple[float, tuple[float, float]]:
    """The share and its interval. Each fit's log-odds are taken to be normal, and where the fit's
    weight hasn't already allowed for `USUAL_SHARE`, they are drawn towards it by their error."""
    count = sizes.sum()
    shares = (fits.anomalies / count).clip(TINY, 1 - TINY)
    errors = fits.error / (count * shares * (1 - shares))
    doubt = is_fair * errors**2 / (errors**2 + SHARE_SPREAD**2)
    middles = (1 - doubt) * logit(shares) + doubt * logit(USUAL_SHARE)
    spreads = np.sqrt((1 - doubt) * errors**2 + 1 / (count * shares * (1 - shares)))
    knots = np.sort((middles + spreads * np.linspace(-4, 4, 33)[:, None]).ravel())
    below = ndtr((knots[:, None] - middles) / spreads) @ weights
    low, high = expit(np.interp([(1 - level) / 2, (1 + level) / 2], below, knots))
    share = float(expit(weights @ middles).clip(sizes[ANOMALY] / count, 1 - sizes[NORMAL] / count))
    return share, (min(float(low), share), max(float(high), share))
