"""The share and the curve, on normal scores whose exact chances are known."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest

from rad_jax.priors import checking

ROWS, SHARE, GAP = 20_000, 0.08, 2.5
RNG = np.random.default_rng(0)
TRUTH = RNG.random(ROWS) < SHARE
SCORES = RNG.normal(GAP * TRUTH)
AT_RANDOM, REPORTED = RNG.random(ROWS) < 0.05, TRUTH & (RNG.random(ROWS) < 0.4)
EARLIER_SCORES = SCORES + RNG.normal(0, 0.3, ROWS)
TOP, DOUBTFUL = np.quantile(EARLIER_SCORES, 0.96) < EARLIER_SCORES, abs(EARLIER_SCORES - 2.2) < 0.2


def explained(checked):
    return checking.explain(SCORES, np.where(checked, TRUTH, checking.UNLABELED))


@pytest.mark.parametrize(
    ("checked", "slack"),
    [
        (AT_RANDOM, 0.15),
        (AT_RANDOM | TOP, 0.15),
        (AT_RANDOM | DOUBTFUL, 0.15),
        (TOP, 0.4),
        (AT_RANDOM | REPORTED, 0.15),
        (REPORTED, 0.2),
        (REPORTED | (np.arange(ROWS) < 10), 0.2),
    ],
    ids=[
        "random",
        "top",
        "doubtful",
        "top alone",
        "reported",
        "no normals",
        "few normals",
    ],
)
def test_however_the_rows_were_picked(checked, slack):
    found = explained(checked)
    assert found.share == pytest.approx(SHARE, rel=slack)
    exact = expit(GAP * SCORES - GAP**2 / 2 + logit(SHARE))
    assert abs(expit(found.curve.log_odds(SCORES)) - exact).mean() < slack * SHARE
    assert found.stands_for[checked & TRUTH].sum() == pytest.approx(TRUTH.sum(), rel=2 * slack)


def test_reporting_hidden_behind_a_review_is_within_twice_the_share():
    """The groups can't tell this from a wider review of a table with more anomalies."""
    assert SHARE / 2 < explained(AT_RANDOM | REPORTED | TOP).share < 2 * SHARE


def test_a_fully_labeled_table_has_its_counted_share_and_a_binomial_interval():
    found = explained(np.ones(ROWS, bool))
    assert found.share == pytest.approx(TRUTH.mean(), rel=1e-9)
    assert found.interval == pytest.approx(
        binomtest(TRUTH.sum(), ROWS).proportion_ci(0.9), rel=0.003
    )
    np.testing.assert_allclose(found.stands_for, 1, rtol=1e-6)


def test_any_small_table_gives_a_share_within_what_its_labels_allow():
    rng = np.random.default_rng(1)
    for _ in range(40):
        groups = np.r_[
            1, rng.choice([0, 2]), rng.choice(3, rng.integers(30), p=rng.dirichlet([0.4] * 3))
        ]
        scores = np.round(rng.normal(rng.normal(0, 5) * (groups == 1))) * rng.choice(
            [0, 1e-9, 1, 1e9]
        )
        found = checking.explain(scores, groups)
        assert (groups == 1).mean() - 1e-9 <= found.share <= (groups != 0).mean() + 1e-9
        assert found.interval[0] <= found.share <= found.interval[1]
        assert expit(found.curve.log_odds(scores)).mean() == pytest.approx(found.share, abs=0.01)
