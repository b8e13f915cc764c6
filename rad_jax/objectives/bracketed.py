"""What rAD's risks and PU learning's share: group means of a loss, and a bracket among them."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from rad_jax import losses, risks
from rad_jax.core.interfaces import Mean, Terms
from rad_jax.core.step import Step
from rad_jax.risks import BracketedRisk


def batch_means(step: Step, means: Sequence[Mean], loss: losses.LossLike) -> list[Array]:
    """The batch's own means, with 0 for a group that it misses.

    Risks that treat a negative bracket apart are defined on these, as in their authors' code.
    """
    weights = step.weights if step.is_weighted else None
    return losses.Choice.parse("loss", loss).switch(
        lambda chosen: risks.group_means(means, chosen, step.scores, step.groups, weights)
    )


def unbiased_means(step: Step, means: Sequence[Mean], loss: losses.LossLike) -> list[Array]:
    """Estimates of the whole data's means, so that a group which is often missed still counts."""
    found = batch_means(step, means, loss)
    return [value * step.presence[mean.group] for value, mean in zip(found, means, strict=True)]


def terms(names: Sequence[str], means: Sequence[Array], risk: BracketedRisk) -> Terms:
    """What to record: the means by name, the bracket, and whether that was negative."""
    named = dict(zip(names, means, strict=True))
    return {**named, "bracket": risk.bracket, "clipped": risk.weight * risk.bracket < 0}


def corrective_step(risk: BracketedRisk, recorded: Terms) -> tuple[Array, Terms]:
    """Descend the clipped risk; but where the bracket is negative, only push that back up.

    This is the rule of Kiryo et al. (2017), with their β = 0 and γ = 1.
    """
    bracket = risk.weight * risk.bracket
    return jnp.where(bracket < 0, -bracket, risk.nonnegative), {
        "risk": risk.nonnegative,
        **recorded,
    }
