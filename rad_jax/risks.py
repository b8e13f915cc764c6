"""The two risk estimators of Hien, Patra and Ben Taieb (TMLR 2024).

For a group S, S+ is the mean of f(-score), the cost of calling its rows normal, and S- is the mean
of f(score), the cost of calling them anomalies. P is the checked normals, N the checked anomalies
and U the unlabeled pool. pn is the anomaly prior, and pp = 1 - pn.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, overload

import chex
import jax.numpy as jnp
from jax import Array

from rad_jax import losses
from rad_jax.core import checks, row_values
from rad_jax.core.arrays import ArrayInput, Number, Values
from rad_jax.core.groups import Group, Groups, GroupSizes, WeightedGroups
from rad_jax.core.interfaces import Mean
from rad_jax.core.settings import optional, real
from rad_jax.losses import LossLike

parse_a = optional(real(0, 1, "[]"))
parse_prior = real(0, 1, "()")

UNBIASED_A = 0.5
NONNEGATIVE_A = 0.1
"""These two are the values of `a` in the authors' released shallow and deep code."""

RAD_MEANS = (
    Mean(Group.NORMAL, -1),
    Mean(Group.ANOMALY, +1),
    Mean(Group.UNLABELED, -1),
    Mean(Group.ANOMALY, -1),
)
"""P+, N-, U+ and N+."""


class RiskTerms(NamedTuple):
    """The parts of a risk. The first four are plain means, and are 0 for an empty group.

    Attributes:
        normal: P+.
        anomaly: N-.
        unlabeled: U+.
        anomaly_as_normal: N+.
        bracket: U+ - pn N+: the normal class's risk as the pool estimates it, which R1 clips.
    """

    normal: Array
    anomaly: Array
    unlabeled: Array
    anomaly_as_normal: Array
    bracket: Array


class BracketedRisk(NamedTuple):
    """plain + weight × bracket, where the bracket estimates a risk, and yet can be negative."""

    plain: Array
    weight: Number
    bracket: Array

    @property
    def unbiased(self) -> Array:
        """The sum as it stands."""
        return self.plain + self.weight * self.bracket

    @property
    def nonnegative(self) -> Array:
        """The sum, with a negative bracket counted as zero."""
        return self.plain + self.weight * jnp.maximum(self.bracket, 0)


def rad_risk(means: Sequence[Array], a: Number, anomaly_prior: Number) -> BracketedRisk:
    """(1 - a) pp P+  +  pn N-  +  a (U+ - pn N+), from the four `RAD_MEANS`."""
    normal, anomaly, unlabeled, anomaly_as_normal = means
    plain = (1 - a) * (1 - anomaly_prior) * normal + anomaly_prior * anomaly
    return BracketedRisk(plain, a, unlabeled - anomaly_prior * anomaly_as_normal)


def checked_numbers(a: Number | None, anomaly_prior: Number) -> tuple[Number, Number]:
    """The two, if they are in range."""
    return parse_a("a", a), parse_prior("anomaly_prior", anomaly_prior)


def settle_a(a: Number | None, usual: float, sizes: GroupSizes) -> Number:
    """`a` if given. Else 1 with no checked normals, 0 with no pool, and `usual` with both."""
    has_normal, has_pool = sizes.normal > 0, sizes.unlabeled > 0
    return (1 - has_normal) + usual * (has_normal & has_pool) if a is None else a


def as_scores(scores: ArrayInput) -> Array:
    """A vector of at least float32."""
    vector = jnp.asarray(checks.as_vector("scores", scores))
    return vector.astype(jnp.promote_types(vector.dtype, jnp.float32))


def checked_groups(groups: Groups, length: int) -> Groups:
    """`groups.checked`, but a traced mask's numbers, which can't be refused, stay as weights."""
    return Groups._make(
        checks.as_vector(name, given) if checks.is_traced(given) else mask
        for name, given, mask in zip(groups._fields, groups, groups.checked(length), strict=True)
    )


def group_means(
    means: Sequence[Mean],
    loss: losses.Elementwise,
    scores: Array,
    groups: Groups,
    weights: Values | None,
) -> list[Array]:
    """The value of each of `means`, or 0 where its group is empty. All vectors have shape (n,)."""
    chex.assert_equal_shape([scores, *groups])
    counted = groups if weights is None else [mask * weights for mask in groups]
    return [_mean(loss, mean.sign * scores, counted[mean.group]) for mean in means]


def _mean(loss: losses.Elementwise, margins: Array, mask: Values) -> Array:
    """The mean loss of a group's margins. Numbers in `mask` are weights."""
    member = mask if mask.dtype == bool else mask != 0
    # Masking the margins too keeps other rows' NaN and overflow out of the gradient.
    costs = jnp.where(member, loss(jnp.where(member, margins, 0)), 0)
    if mask.dtype == bool:
        return costs.sum() / jnp.maximum(mask.sum(), 1)
    weights = jnp.where(mask < 0, jnp.nan, mask).astype(costs.dtype)
    return (weights * costs).sum() / jnp.where(member.any(), weights.sum(), 1)


def _estimate(
    scores: ArrayInput,
    groups: Groups,
    loss: LossLike,
    numbers: tuple[Number | None, Number],
    usual_a: float,
    weights: ArrayInput | None,
) -> tuple[BracketedRisk, RiskTerms]:
    scores = as_scores(scores)
    if weights is None and isinstance(groups, WeightedGroups):
        weights = groups.weights
    groups = checked_groups(groups, len(scores))
    counted = None if weights is None else row_values.as_weights(weights, len(scores))
    a, prior = checked_numbers(*numbers)
    means = group_means(RAD_MEANS, losses.get(loss), scores, groups, counted)
    risk = rad_risk(means, settle_a(a, usual_a, groups.sizes(counted)), prior)
    return risk, RiskTerms._make([*means, risk.bracket])


@overload
def unbiased_risk(
    scores: ArrayInput, groups: Groups, loss: LossLike = ..., a: Number | None = ...,
    anomaly_prior: Number = ..., *, weights: ArrayInput | None = ...,
    return_terms: Literal[False] = ...,
) -> Array: ...  # fmt: skip
@overload
def unbiased_risk(
    scores: ArrayInput, groups: Groups, loss: LossLike = ..., a: Number | None = ...,
    anomaly_prior: Number = ..., *, weights: ArrayInput | None = ..., return_terms: Literal[True],
) -> tuple[Array, RiskTerms]: ...  # fmt: skip
def unbiased_risk(
    scores: ArrayInput,
    groups: Groups,
    loss: LossLike = losses.logistic,
    a: Number | None = None,
    anomaly_prior: Number = 0.2,
    *,
    weights: ArrayInput | None = None,
    return_terms: bool = False,
) -> Array | tuple[Array, RiskTerms]:
    """R2 = (1 - a) pp P+  +  pn N-  +  a (U+ - pn N+), the paper's R̂_s^(2).

    Its expectation is the classification risk if the prior is right. It can be negative. It is
    safe under jit, vmap and grad in `scores`, `a`, `anomaly_prior` and `weights`. An empty group
    adds nothing.

    Args:
        scores: Shape (n,) or (n, 1). High means anomalous.
        groups: The group of each row. Numbers other than 0 and 1 in a mask are refused, except
            under jit and vmap, where they weigh the group's rows.
        loss: A loss's name, or any elementwise function of margins.
        a: How much of the normal class's risk is estimated from the pool, in [0, 1]. By default
            0.5, or 1 with no checked normals, or 0 with no pool.
        anomaly_prior: The assumed share of anomalies in the pool, in (0, 1).
        weights: Shape (n,): how many times each row counts in its group's mean. By default once,
            or with an objective's `step.groups`, as `step.weights` says.
        return_terms: Also return the `RiskTerms`, as `jax.grad(..., has_aux=True)` expects.

    Returns:
        The risk, as a scalar; or with `return_terms`, the risk and its terms.

    >>> groups = Groups([True, False, False], [False, True, False], [False, False, True])
    >>> float(unbiased_risk([-1.0, 3.0, -1.0], groups, "hinge", a=0.5, anomaly_prior=0.25))
    -0.5
    """
    risk, terms = _estimate(scores, groups, loss, (a, anomaly_prior), UNBIASED_A, weights)
    return (risk.unbiased, terms) if return_terms else risk.unbiased


@overload
def nonnegative_risk(
    scores: ArrayInput, groups: Groups, loss: LossLike = ..., a: Number | None = ...,
    anomaly_prior: Number = ..., *, weights: ArrayInput | None = ...,
    return_terms: Literal[False] = ...,
) -> Array: ...  # fmt: skip
@overload
def nonnegative_risk(
    scores: ArrayInput, groups: Groups, loss: LossLike = ..., a: Number | None = ...,
    anomaly_prior: Number = ..., *, weights: ArrayInput | None = ..., return_terms: Literal[True],
) -> tuple[Array, RiskTerms]: ...  # fmt: skip
def nonnegative_risk(
    scores: ArrayInput,
    groups: Groups,
    loss: LossLike = losses.logistic,
    a: Number | None = None,
    anomaly_prior: Number = 0.2,
    *,
    weights: ArrayInput | None = None,
    return_terms: bool = False,
) -> Array | tuple[Array, RiskTerms]:
    """R1 = (1 - a) pp P+  +  pn N-  +  a max(0, U+ - pn N+), the paper's R̂_s^(1).

    The clip stops a flexible model from driving the risk below zero, for a small upward bias.

    Args:
        scores, groups, loss, anomaly_prior, weights, return_terms: As in `unbiased_risk`.
        a: As there, but by default 0.1 where the data has all three groups.

    Returns:
        The risk, as a scalar; or with `return_terms`, the risk and its terms.

    >>> groups = Groups([True, False, False], [False, True, False], [False, False, True])
    >>> float(nonnegative_risk([-1.0, 3.0, -1.0], groups, "hinge", a=0.5, anomaly_prior=0.25))
    0.0
    """
    risk, terms = _estimate(scores, groups, loss, (a, anomaly_prior), NONNEGATIVE_A, weights)
    return (risk.nonnegative, terms) if return_terms else risk.nonnegative
