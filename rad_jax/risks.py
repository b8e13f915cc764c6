"""The two risk estimators of Hien, Patra and Ben Taieb (TMLR 2024).

For a group S, S+ is the mean of f(-score), the cost of calling its rows normal, and S- is the mean
of f(score), the cost of calling them anomalies. P is the checked normals, N the checked anomalies
and U the unlabeled pool. pn is the anomaly prior, and pp = 1 - pn.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from rad_jax import losses
from rad_jax.core import checks
from rad_jax.core.data import Groups
from rad_jax.core.settings import optional, real

parse_a = optional(real(0, 1, "[]"))
parse_prior = real(0, 1, "()")

UNBIASED_A = 0.5
NONNEGATIVE_A = 0.1


class RiskTerms(NamedTuple):
    """The parts of a risk. The first four are plain means, and are 0 for an empty group."""

    normal: Array
    """P+"""
    anomaly: Array
    """N-"""
    unlabeled: Array
    """U+"""
    anomaly_as_normal: Array
    """N+"""
    bracket: Array
    """U+ - pn N+: the normal class's risk as the pool estimates it, which R1 clips at zero."""


def terms_of(means: Any, anomaly_prior: Any) -> RiskTerms:
    """The terms, from the four means in their order."""
    normal, anomaly, unlabeled, as_normal = means
    return RiskTerms(normal, anomaly, unlabeled, as_normal, unlabeled - anomaly_prior * as_normal)


def labeled_part(terms: RiskTerms, a: Any, anomaly_prior: Any) -> Array:
    """(1 - a) pp P+  +  pn N-."""
    return (1 - a) * (1 - anomaly_prior) * terms.normal + anomaly_prior * terms.anomaly


def checked_numbers(a: Any, anomaly_prior: Any) -> tuple[Any, Any]:
    """The two, if they are in range."""
    return parse_a("a", a), parse_prior("anomaly_prior", anomaly_prior)


def settle_a(a: Any, usual: float, has_normal: Any, has_unlabeled: Any) -> Any:
    """`a` if given. Else 1 with no checked normals, 0 with no pool, and `usual` with both."""
    return jnp.where(has_normal, jnp.where(has_unlabeled, usual, 0.0), 1.0) if a is None else a


def as_scores(scores: Any) -> Array:
    """A vector of at least float32."""
    vector = jnp.asarray(checks.as_vector("scores", scores))
    return vector.astype(jnp.promote_types(vector.dtype, jnp.float32))


def group_mean(cost: losses.Elementwise, values: Array, mask: Any) -> Array:
    """The mean cost of a group's values, or 0 if it is empty. Numbers in `mask` are weights."""
    member = mask if mask.dtype == bool else mask != 0
    # Masking the values too keeps other rows' NaN and overflow out of the gradient.
    costs = jnp.where(member, cost(jnp.where(member, values, 0)), 0)
    if mask.dtype == bool:
        return costs.sum() / jnp.maximum(mask.sum(), 1)
    weights = jnp.where(mask < 0, jnp.nan, mask).astype(costs.dtype)
    return (weights * costs).sum() / jnp.where(member.any(), weights.sum(), 1)


def checked_groups(groups: Groups, length: int) -> Groups:
    """`groups.checked`, but a traced mask's numbers, which can't be refused, stay as weights."""
    return Groups._make(
        checks.as_vector(name, given) if checks.is_traced(given) else mask
        for name, given, mask in zip(groups._fields, groups, groups.checked(length), strict=True)
    )


def four_means(scores: Array, groups: Groups, loss: Any, mirrored: bool = False) -> list[Array]:
    """P+, N-, U+ and N+; or if mirrored, P+, N-, U- and P-."""
    margins, corrected = (scores, groups.normal) if mirrored else (-scores, groups.anomaly)
    return [
        group_mean(loss, -scores, groups.normal),
        group_mean(loss, scores, groups.anomaly),
        group_mean(loss, margins, groups.unlabeled),
        group_mean(loss, margins, corrected),
    ]


def _risk(
    scores: Any, groups: Groups, loss: Any, a: Any, prior: Any, return_terms: bool, clip: bool
) -> Any:
    scores = as_scores(scores)
    groups = checked_groups(groups, len(scores))
    a, prior = checked_numbers(a, prior)
    usual = NONNEGATIVE_A if clip else UNBIASED_A
    a = settle_a(a, usual, groups.normal.any(), groups.unlabeled.any())
    terms = terms_of(four_means(scores, groups, losses.get(loss)), prior)
    bracket = jnp.maximum(terms.bracket, 0) if clip else terms.bracket
    risk = labeled_part(terms, a, prior) + a * bracket
    return (risk, terms) if return_terms else risk


def unbiased_risk(
    scores: Any,
    groups: Groups,
    loss: str | losses.Elementwise = losses.logistic,
    a: Any = None,
    anomaly_prior: Any = 0.2,
    *,
    return_terms: bool = False,
) -> Any:
    """R2 = (1 - a) pp P+  +  pn N-  +  a (U+ - pn N+), the paper's R̂_s^(2).

    Its expectation is the classification risk if the prior is right. It can be negative. It is
    safe under jit, vmap and grad in `scores`, `a` and `anomaly_prior`. An empty group adds nothing.

    Args:
        scores: Shape (n,) or (n, 1). High means anomalous.
        groups: The group of each row. Numbers other than 0 and 1 in a mask are refused, except
            under jit and vmap, where they weigh the group's rows.
        loss: A loss's name, or any elementwise function of margins.
        a: How much of the normal class's risk is estimated from the pool, in [0, 1]. By default
            0.5, or 1 with no checked normals, or 0 with no pool.
        anomaly_prior: The assumed share of anomalies in the pool, in (0, 1).
        return_terms: Return `(risk, RiskTerms)`, as `jax.grad(..., has_aux=True)` expects.

    >>> groups = Groups([True, False, False], [False, True, False], [False, False, True])
    >>> float(unbiased_risk([-1.0, 3.0, -1.0], groups, "hinge", a=0.5, anomaly_prior=0.25))
    -0.5
    """
    return _risk(scores, groups, loss, a, anomaly_prior, return_terms, clip=False)


def nonnegative_risk(
    scores: Any,
    groups: Groups,
    loss: str | losses.Elementwise = losses.logistic,
    a: Any = None,
    anomaly_prior: Any = 0.2,
    *,
    return_terms: bool = False,
) -> Any:
    """R1 = (1 - a) pp P+  +  pn N-  +  a max(0, U+ - pn N+), the paper's R̂_s^(1).

    The clip stops a flexible model from driving the risk below zero, for a small upward bias.
    The arguments are those of `unbiased_risk`, but the usual `a` is 0.1.

    >>> groups = Groups([True, False, False], [False, True, False], [False, False, True])
    >>> float(nonnegative_risk([-1.0, 3.0, -1.0], groups, "hinge", a=0.5, anomaly_prior=0.25))
    0.0
    """
    return _risk(scores, groups, loss, a, anomaly_prior, return_terms, clip=True)
