"""The paper's theory as functions. docs/theory.md states each result and what it assumes."""

from rad_jax.bounds.calibration import misclassification_bound, psi, psi_inverse
from rad_jax.bounds.concentration import (
    bias_bound,
    deviation_bound,
    estimation_bound,
    linear_rademacher_bound,
    rademacher_estimate,
)
from rad_jax.bounds.nonnegativity import (
    anomaly_term_bound,
    check_condition,
    free_intercept_bound,
    free_intercept_l1_threshold,
    free_intercept_l2_threshold,
    group_distance,
    l1_threshold,
    l2_threshold,
)
from rad_jax.bounds.reporting import report

__all__ = [
    "anomaly_term_bound",
    "bias_bound",
    "check_condition",
    "deviation_bound",
    "estimation_bound",
    "free_intercept_bound",
    "free_intercept_l1_threshold",
    "free_intercept_l2_threshold",
    "group_distance",
    "l1_threshold",
    "l2_threshold",
    "linear_rademacher_bound",
    "misclassification_bound",
    "psi",
    "psi_inverse",
    "rademacher_estimate",
    "report",
]
