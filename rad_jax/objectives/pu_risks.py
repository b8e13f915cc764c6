"""Learning from positive and unlabeled rows, where the positives are the checked normals (P).

The checked anomalies join the pool (U). With pp the share of normal rows, P+ the cost of calling P
normal, and P- and U- that of calling P and U anomalies, the risk is pp P+ + Z. The bracket
Z = U- - pp P- estimates the anomalies' part of it.
"""

from collections.abc import Sequence

from jax import Array

from rad_jax.core.arrays import Number
from rad_jax.core.groups import Group, Groups, GroupSizes
from rad_jax.core.interfaces import LinearInMeans, Mean, Terms
from rad_jax.core.step import Step
from rad_jax.losses import LossLike
from rad_jax.objectives import bracketed
from rad_jax.objectives.definition import objective
from rad_jax.risks import BracketedRisk

_MEAN_NAMES = "normal", "anomaly", "unlabeled", "normal_as_anomaly"
_MEANS = (
    Mean(Group.NORMAL, -1),
    Mean(Group.ANOMALY, +1),
    Mean(Group.UNLABELED, +1),
    Mean(Group.NORMAL, +1),
)


def upu(
    step: Step, *, loss: LossLike = "logistic", anomaly_prior: Number = 0.2
) -> tuple[Array, Terms]:
    """The unbiased risk of du Plessis, Niu and Sugiyama (2015): pp P+ + Z."""
    means = bracketed.unbiased_means(step, _MEANS, loss)
    risk = _risk(means, step.sizes, anomaly_prior)
    return risk.unbiased, bracketed.terms(_MEAN_NAMES, means, risk)


def nnpu(
    step: Step, *, loss: LossLike = "sigmoid", anomaly_prior: Number = 0.2
) -> tuple[Array, Terms]:
    """The non-negative risk of Kiryo et al. (2017), pp P+ + max(0, Z), with their step and loss."""
    means = bracketed.batch_means(step, _MEANS, loss)
    risk = _risk(means, step.sizes, anomaly_prior)
    return bracketed.corrective_step(risk, bracketed.terms(_MEAN_NAMES, means, risk))


def _risk(means: Sequence[Array], sizes: GroupSizes, anomaly_prior: Number) -> BracketedRisk:
    normal, anomaly, unlabeled, normal_as_anomaly = means
    checked_share, pp = sizes.anomaly / (sizes.anomaly + sizes.unlabeled), 1 - anomaly_prior
    pool = checked_share * anomaly + (1 - checked_share) * unlabeled
    return BracketedRisk(pp * normal, 1.0, pool - pp * normal_as_anomaly)


def _combine(
    means: Sequence[Array], sizes: GroupSizes, *, anomaly_prior: Number
) -> tuple[Array, Array]:
    risk = _risk(means, sizes, anomaly_prior)
    return risk.plain, risk.bracket


_NEEDS = Groups(normal=True, unlabeled=True)
UPU = objective(upu, needs=_NEEDS, linear_form=LinearInMeans(_MEANS, _combine))
NNPU = objective(nnpu, needs=_NEEDS, linear_form=LinearInMeans(_MEANS, _combine, is_clipped=True))
