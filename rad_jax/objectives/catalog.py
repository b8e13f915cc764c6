"""The built-in risks by name, and the other things that users may give as a `risk`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from jax import Array

from rad_jax import risks
from rad_jax.core.groups import Groups
from rad_jax.core.settings import name_of, refuse_unknown
from rad_jax.core.step import Step
from rad_jax.objectives.deep_sad import DEEP_SAD
from rad_jax.objectives.definition import Risk, objective
from rad_jax.objectives.devnet import DEVNET
from rad_jax.objectives.dist_pu import DIST_PU
from rad_jax.objectives.pu_risks import NNPU, UPU
from rad_jax.objectives.rad_risks import ABSOLUTE, CORRECTIVE, NONNEGATIVE, SUPERVISED, UNBIASED
from rad_jax.objectives.vpu import VPU

RiskLike = str | Risk | Callable[[Array, Groups], Array]
"""A built-in risk's name, what `rad.objective` made, or a function of (scores, groups)."""

BY_NAME = {
    risk.name: risk
    for risk in (
        *(UNBIASED, NONNEGATIVE, ABSOLUTE, CORRECTIVE, SUPERVISED),
        *(UPU, NNPU, VPU, DIST_PU, DEEP_SAD, DEVNET),
    )
}


@dataclass(frozen=True)
class _OfScores:
    """A function of (scores, groups), as a function of a step."""

    function: Callable[[Array, Groups], Array]

    def __call__(self, step: Step) -> Array:
        if step.is_weighted:
            raise ValueError(
                "The rows have weights, which a risk of (scores, groups) can't see. Write it as a "
                "function of a step that uses step.weights, and pass rad.objective(function)."
            )
        return self.function(step.scores, step.groups)


def parse(given: object) -> Risk:
    """The risk that a user's value of the setting `risk` stands for."""
    if isinstance(given, Risk):
        return given
    if given is risks.unbiased_risk or given is risks.nonnegative_risk:
        return UNBIASED if given is risks.unbiased_risk else NONNEGATIVE
    if not callable(given):
        refuse_unknown("risk", [given], BY_NAME)
        return BY_NAME[str(given)]
    if _takes_a_step(given):
        raise TypeError(
            f"risk={name_of(given)} isn't a function of (scores, groups). For a function of a "
            f"step, pass risk=rad.objective({name_of(given)})."
        )
    return objective(_OfScores(given), name=name_of(given))


def is_built_in(risk: Risk) -> bool:
    """Whether it is one of ours."""
    return BY_NAME.get(risk.name) is risk


def as_given(risk: Risk) -> RiskLike:
    """The inverse of `parse`."""
    if isinstance(risk.function, _OfScores):
        return risk.function.function
    return risk.name if is_built_in(risk) else risk


def _takes_a_step(function: Callable[..., object]) -> bool:
    try:
        return "step" in inspect.signature(function).bind("scores", "groups").arguments
    except TypeError:
        return True
    except ValueError:  # Compiled code may have no signature.
        return False
