"""What a fit minimises, apart from the penalty: rAD's risks and those of its rivals.

All but Deep SAD and DevNet are a plain part plus a bracket, both linear in four means of the loss:
P+, N-, and the pool's and one labeled group's cost of the same label. For rAD those last two are U+
and N+. PU learning mirrors it, with U- and P-.
"""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax import losses, risks
from rad_jax.core import checks
from rad_jax.core.data import Groups
from rad_jax.core.settings import optional, part, real, refuse_unknown, setting

RAD = ("unbiased", "nonnegative", "absolute", "corrective")
PU = ("upu", "nnpu")
OWN_LOSS = ("deep_sad", "devnet")
NAMES = (*RAD, "supervised", *PU, *OWN_LOSS)
DEVNET_MARGIN = 5


def _parse_risk(name: str, risk: Any) -> Any:
    risk = {risks.nonnegative_risk: "nonnegative", risks.unbiased_risk: "unbiased"}.get(risk, risk)
    if not callable(risk):
        refuse_unknown(name, [risk], NAMES)
    return risk


@part
class Objective:
    """A risk by name, with its loss and its numbers, or the user's own function. See `rad.deep`."""

    loss: losses.Choice = setting(losses.Choice.parse)
    a: Any = setting(risks.parse_a)
    anomaly_prior: Any = setting(risks.parse_prior)
    risk: Any = setting(_parse_risk, static=True)
    eta: Any = setting(optional(real(0, ends="()")))

    def check(self) -> None:
        """Refuse settings that would have no effect."""
        idle = {"a": self.a is not None and self.risk not in RAD}
        idle["eta"] = self.eta is not None and self.risk != "deep_sad"
        if self._has_own_loss and not checks.is_traced(self):
            idle["loss"] = self.loss.chosen is not losses.logistic
            idle["anomaly_prior"] = abs(self.anomaly_prior - 0.2) > 1e-6
        if names := [name for name, is_idle in idle.items() if is_idle]:
            raise ValueError(
                f"risk={self.risk!r} doesn't use {' or '.join(names)}. Leave it unset."
            )

    def with_default_loss(self) -> Self:
        """This objective with the loss that deep fits use for its risk, if none was chosen."""
        usual = losses.sigmoid if self.risk == "nnpu" else losses.logistic  # As nnPU's authors do.
        if not self.loss.is_default or self.loss.options == (usual,):
            return self
        return replace(self, loss=replace(self.loss, options=(usual,)))

    def batch_layout(self, rows: int) -> int | tuple[int, int, int]:
        """How a batch of this many rows is drawn: shuffled, or with a count from each group."""
        if self.risk != "devnet":
            return rows
        normal = max(rows // 4, 1)  # As its authors do, it fills half of each batch with anomalies.
        return normal, rows // 2, max(rows - rows // 2 - normal, 1)

    @property
    def _has_own_loss(self) -> bool:
        return callable(self.risk) or self.risk in OWN_LOSS

    @property
    def mirrored(self) -> bool:
        """Whether the last two means are U- and P-."""
        return self.risk in PU

    @property
    def clipped(self) -> bool:
        """Whether a negative bracket counts as zero."""
        return self.risk in ("nonnegative", "corrective", "nnpu")

    def settled(self, sizes: Array) -> Self:
        """This objective with `a` decided, for data with these three group sizes."""
        usual = risks.UNBIASED_A if self.risk == "unbiased" else risks.NONNEGATIVE_A
        a = risks.settle_a(self.a, usual, sizes[0] > 0, sizes[2] > 0)
        return replace(self, a=a if self.risk in RAD else 0.0)

    def lacks_group(self, sizes: Array) -> Array:
        """Whether a group that this settled objective needs is empty."""
        normal, anomaly, unlabeled = sizes == 0
        if self._has_own_loss:
            return anomaly | (normal & unlabeled)
        return anomaly | (normal & (self.a < 1)) | (unlabeled & ((self.a > 0) | self.mirrored))

    def parts(self, means: Any, sizes: Array) -> tuple[Array, Array]:
        """The plain part and the weighted bracket of a settled objective, from the four means."""
        if not self.mirrored:
            terms = risks.terms_of(means, self.anomaly_prior)
            return risks.labeled_part(terms, self.a, self.anomaly_prior), self.a * terms.bracket
        normal, anomaly, unlabeled, normal_as_anomaly = means
        share, pp = sizes[1] / (sizes[1] + sizes[2]), 1 - self.anomaly_prior  # N joins U.
        return pp * normal, share * anomaly + (1 - share) * unlabeled - pp * normal_as_anomaly

    def coefficients(self, sizes: Array) -> tuple[Array, Array]:
        """The weights of the four means in the plain part and in the bracket."""
        return jax.vmap(lambda means: self.parts(means, sizes))(jnp.eye(4))

    @property
    def records(self) -> tuple[str, ...]:
        """The names of what `on_batch` records."""
        if callable(self.risk):
            return ("risk",)
        if self.risk in OWN_LOSS:
            return "risk", "normal", "anomaly", "unlabeled"
        fourth = "normal_as_anomaly" if self.mirrored else "anomaly_as_normal"
        return "risk", "normal", "anomaly", "unlabeled", fourth, "bracket", "clipped"

    def on_batch(
        self, scores: Array, groups: Groups, sizes: Array, shuffled: bool = False
    ) -> tuple[Array, Array]:
        """What a step descends, and the records, on a batch from data with these group sizes.

        A `shuffled` batch often misses a small group. So that the group keeps its weight, its mean
        counts in proportion to the rows that were drawn. A risk that treats a negative bracket
        apart is defined on each batch's own means, as in the code of rAD's authors.
        """
        presence = jnp.ones(3)
        if shuffled and not (self.clipped or self.risk == "absolute"):
            presence = jnp.stack(groups).mean(1) * sizes.sum() / jnp.maximum(sizes, 1)
        if callable(self.risk):
            if jnp.shape(value := self.risk(scores, groups)) != ():
                raise ValueError("risk must be a function of (scores, groups) to one number.")
            return value, jnp.stack([value])
        if self.risk in OWN_LOSS:
            records = self._with_own_loss(scores, groups, sizes, presence)
            return records[0], records
        means = self.loss.switch(lambda f: risks.four_means(scores, groups, f, self.mirrored))
        of_means = (0, 1, 2, 0 if self.mirrored else 1)
        means = [mean * presence[group] for mean, group in zip(means, of_means, strict=True)]
        plain, bracket = self.parts(means, sizes)
        treated = abs(bracket) if self.risk == "absolute" else bracket
        risk = plain + (jnp.maximum(bracket, 0) if self.clipped else treated)
        corrects = (bracket < 0) & (self.risk in ("corrective", "nnpu"))
        shown = bracket if self.mirrored else risks.terms_of(means, self.anomaly_prior).bracket
        return jnp.where(corrects, -bracket, risk), jnp.stack([risk, *means, shown, bracket < 0])

    def _with_own_loss(self, scores: Array, groups: Groups, sizes: Array, presence: Array) -> Array:
        costs: tuple[losses.Elementwise, losses.Elementwise]
        if self.risk == "deep_sad":  # The score is a squared distance, and rows count equally.
            eta = 1.0 if self.eta is None else self.eta
            costs = lambda d: d, lambda d: 1 / (d + 1e-6)
            weights = jnp.stack([eta, eta, 1]) * sizes / sizes.sum()
        else:  # The anomalies count for half.
            costs = jnp.abs, lambda s: jax.nn.relu(DEVNET_MARGIN - s)
            weights = (sizes / (sizes[0] + sizes[2])).at[1].set(1) / 2
        means = [risks.group_mean(costs[g == 1], scores, mask) for g, mask in enumerate(groups)]
        terms = presence * jnp.stack(means)
        return jnp.stack([(weights * terms).sum(), *terms])

    def value(self, scores: Any, groups: Groups) -> Array:
        """The risk of these scores, of shape (n,) or (n, 1)."""
        scores = risks.as_scores(scores)
        groups = risks.checked_groups(groups, len(scores))
        sizes = jnp.stack(groups).sum(1)
        return self.settled(sizes).on_batch(scores, groups, sizes)[1][0]
