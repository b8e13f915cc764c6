"""rAD's risks as objectives: R2, R1 and its two variants, and supervised learning.

`rad_jax.risks` has the notation and the formula.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from jax import Array

from rad_jax import risks
from rad_jax.core.arrays import Number
from rad_jax.core.groups import Groups, GroupSizes
from rad_jax.core.interfaces import LinearInMeans, Terms
from rad_jax.core.step import Step
from rad_jax.losses import LossLike
from rad_jax.objectives import bracketed
from rad_jax.objectives.definition import objective
from rad_jax.risks import NONNEGATIVE_A, RAD_MEANS, UNBIASED_A, BracketedRisk

_MEAN_NAMES = "normal", "anomaly", "unlabeled", "anomaly_as_normal"


def unbiased(
    step: Step, *, loss: LossLike = "logistic", a: Number | None = None, anomaly_prior: Number = 0.2
) -> tuple[Array, Terms]:
    """R2."""
    means = bracketed.unbiased_means(step, RAD_MEANS, loss)
    risk = risks.rad_risk(means, risks.settle_a(a, UNBIASED_A, step.sizes), anomaly_prior)
    return risk.unbiased, bracketed.terms(_MEAN_NAMES, means, risk)


def nonnegative(
    step: Step, *, loss: LossLike = "logistic", a: Number | None = None, anomaly_prior: Number = 0.2
) -> tuple[Array, Terms]:
    """R1."""
    risk, terms = _on_batch(step, loss, a, anomaly_prior)
    return risk.nonnegative, terms


def absolute(
    step: Step, *, loss: LossLike = "logistic", a: Number | None = None, anomaly_prior: Number = 0.2
) -> tuple[Array, Terms]:
    """R1, with the bracket's absolute value in place of its clip."""
    risk, terms = _on_batch(step, loss, a, anomaly_prior)
    return risk.plain + risk.weight * abs(risk.bracket), terms


def corrective(
    step: Step, *, loss: LossLike = "logistic", a: Number | None = None, anomaly_prior: Number = 0.2
) -> tuple[Array, Terms]:
    """R1, with nnPU's step on a batch whose bracket is negative."""
    return bracketed.corrective_step(*_on_batch(step, loss, a, anomaly_prior))


def supervised(
    step: Step, *, loss: LossLike = "logistic", anomaly_prior: Number = 0.2
) -> tuple[Array, Terms]:
    """pp P+ + pn N-, which ignores the pool."""
    return unbiased(step, loss=loss, a=0.0, anomaly_prior=anomaly_prior)


def _on_batch(
    step: Step, loss: LossLike, a: Number | None, anomaly_prior: Number
) -> tuple[BracketedRisk, Terms]:
    means = bracketed.batch_means(step, RAD_MEANS, loss)
    risk = risks.rad_risk(means, risks.settle_a(a, NONNEGATIVE_A, step.sizes), anomaly_prior)
    return risk, bracketed.terms(_MEAN_NAMES, means, risk)


def _settle(usual: float, sizes: GroupSizes, *, a: Number | None, **_: object) -> dict[str, Number]:
    return {"a": risks.settle_a(a, usual, sizes)}


def _needs(*, a: Number, **_: object) -> Groups:
    return Groups(normal=a < 1, unlabeled=a > 0)


def _combine(
    means: Sequence[Array], sizes: GroupSizes, *, anomaly_prior: Number, a: Number = 0.0
) -> tuple[Array, Array]:
    risk = risks.rad_risk(means, a, anomaly_prior)
    return risk.plain, risk.weight * risk.bracket


_FORM = LinearInMeans(RAD_MEANS, _combine, has_theory=True)
_REMEDIES = Groups(normal="Use a=1, or omit a.", unlabeled="Use a=0, or omit a.")
_with_a = partial(objective, ranges={"a": "[0, 1]"}, needs=_needs, remedies=_REMEDIES)
_like_r1 = partial(_with_a, settle=partial(_settle, NONNEGATIVE_A))

UNBIASED = _with_a(unbiased, settle=partial(_settle, UNBIASED_A), linear_form=_FORM)
NONNEGATIVE = _like_r1(nonnegative, linear_form=replace(_FORM, is_clipped=True))
ABSOLUTE = _like_r1(absolute, deep_only=True)
CORRECTIVE = _like_r1(corrective, deep_only=True)
SUPERVISED = objective(
    supervised, needs=Groups(normal=True), linear_form=replace(_FORM, has_theory=False)
)
