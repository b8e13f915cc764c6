"""What a fit minimises, apart from the penalty."""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses, risks
from rad_jax.settings import part, setting


@part
class UnbiasedRisk:
    """R2, with its loss and its two numbers."""

    loss: losses.Choice = setting(losses.Choice.parse)
    a: Any = setting(risks.parse_a)
    anomaly_prior: Any = setting(risks.parse_prior)

    def settled(self, sizes: Array) -> Self:
        """This objective with `a` decided, for data with these three group sizes."""
        return replace(self, a=risks.settle_a(self.a, risks.UNBIASED_A, sizes[0] > 0, sizes[2] > 0))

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
