"""What a fit minimises, apart from the penalty."""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses, risks
from rad_jax.data import Groups
from rad_jax.settings import part, refuse_unknown, setting

RISKS = ("nonnegative", "unbiased", "absolute", "corrective")


@part
class UnbiasedRisk:
    """R2, with its loss and its two numbers."""

    loss: losses.Choice = setting(losses.Choice.parse)
    a: Any = setting(risks.parse_a)
    anomaly_prior: Any = setting(risks.parse_prior)

    def usual_a(self) -> float:
        """`a` when it is left unset and all three groups have rows."""
        return risks.UNBIASED_A

    def settled(self, sizes: Array) -> Self:
        """This objective with `a` decided, for data with these three group sizes."""
        return replace(self, a=risks.settle_a(self.a, self.usual_a(), sizes[0] > 0, sizes[2] > 0))

    def lacks_group(self, sizes: Array) -> Array:
        """Whether a group that this settled objective needs is empty."""
        normal, anomaly, unlabeled = sizes == 0
        return anomaly | (normal & (self.a < 1)) | (unlabeled & (self.a > 0))

    def coefficients(self) -> Array:
        """The weights of the four means (see `RiskTerms`), in which R2 is linear."""

        def risk(means: Array) -> Array:
            terms = risks.terms_of(means, self.anomaly_prior)
            return risks.combine(terms, terms.bracket, self.a, self.anomaly_prior)

        return jax.vmap(risk)(jnp.eye(4))


def _parse_risk(name: str, risk: Any) -> str:
    risk = {risks.nonnegative_risk: "nonnegative", risks.unbiased_risk: "unbiased"}.get(risk, risk)
    refuse_unknown(name, [risk], RISKS)
    return risk


@part
class Risk(UnbiasedRisk):
    """R2, or R1 with one of three treatments of a negative bracket. See `rad.deep`."""

    risk: str = setting(_parse_risk, static=True)

    def usual_a(self) -> float:
        return risks.UNBIASED_A if self.risk == "unbiased" else risks.NONNEGATIVE_A

    def clips(self, terms: risks.RiskTerms) -> Array:
        """Whether the bracket counts and is negative, so that R1 and R2 differ."""
        return self.a * terms.bracket < 0

    def on_batch(self, scores: Array, groups: Groups) -> tuple[Array, Array, risks.RiskTerms]:
        """What a step descends, the risk, and its terms."""
        terms = self.loss.switch(lambda f: risks.measure(scores, groups, f, self.anomaly_prior))
        treated = {"unbiased": terms.bracket, "absolute": abs(terms.bracket)}
        bracket = treated.get(self.risk, jnp.maximum(terms.bracket, 0))
        risk = risks.combine(terms, bracket, self.a, self.anomaly_prior)
        if self.risk == "corrective":
            return jnp.where(self.clips(terms), -self.a * terms.bracket, risk), risk, terms
        return risk, risk, terms
