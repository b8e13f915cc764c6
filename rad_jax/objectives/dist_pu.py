"""Dist-PU (Zhao, Xu, Jiang, Wen and Huang, CVPR 2022), written with public names alone.

It matches mean predictions to known label distributions. The positives are the checked normals
(P), and the checked anomalies join the pool (U). With s = sigmoid(-score) and pp the pool's share
of normal rows, the main term is

    |mean_P s - 1|  +  |mean_U s - pp| / (2 pp)

An entropy term keeps s from settling at pp. After a warm-up, mixup keeps early mistakes from
confirming themselves.
"""

import jax
import jax.numpy as jnp
from jax import Array
from optax import sigmoid_binary_cross_entropy as cross_entropy

import rad_jax as rad

LARGEST_LOGIT = 10
"""The authors clip logits to this size."""


def dist_pu(
    step: rad.Step,
    *,
    anomaly_prior: float = 0.2,
    warm_up: float = 0.5,
    entropy_weight: float = 0.004,
    mixed_entropy_weight: float = 0.04,
    mixup_weight: float = 5.0,
    mix_alpha: float = 6.0,
) -> tuple[Array, dict[str, Array]]:
    """The loss, with the defaults of its authors' code. `warm_up` is a share of the training."""
    normal, pool = step.groups.normal, (step.groups.unlabeled, step.groups.anomaly)
    logits, pp = jnp.clip(-step.scores, -LARGEST_LOGIT, LARGEST_LOGIT), 1 - anomaly_prior
    s = jax.nn.sigmoid(logits)
    alignment = step.mean(1 - s, normal) + abs(step.mean(s - pp, *pool)) / (2 * pp)
    entropy = step.mean(cross_entropy(logits, s), *pool)

    of_partner, of_proportion = jax.random.split(step.key)
    partner = jax.random.choice(of_partner, len(s), s.shape, p=step.shares())
    kept = jax.random.beta(of_proportion, mix_alpha, mix_alpha)
    mixed_x = kept * step.x + (1 - kept) * step.x[partner]
    mixed = jnp.clip(-step.score(mixed_x), -LARGEST_LOGIT, LARGEST_LOGIT)
    labels = jnp.where(normal, 1, jax.lax.stop_gradient(s))
    mixup = step.mean(cross_entropy(mixed, kept * labels + (1 - kept) * labels[partner]))
    mixed_entropy = step.mean(cross_entropy(mixed, jax.nn.sigmoid(mixed)))

    # The entropy has half of its weight in the warm-up, and then rises from nothing to all of it.
    rise = 1 - jnp.cos(jnp.pi / 2 * (step.progress - warm_up) / (1 - warm_up))
    late = entropy_weight * rise * entropy + mixed_entropy_weight * mixed_entropy
    extra = jnp.where(
        step.progress < warm_up, entropy_weight / 2 * entropy, late + mixup_weight * mixup
    )
    return alignment + extra, {"alignment": alignment, "entropy": entropy, "mixup": mixup}


DIST_PU = rad.objective(
    dist_pu,
    ranges={"warm_up": "[0, 1)", "mix_alpha": "(0, inf)"}
    | dict.fromkeys(["entropy_weight", "mixed_entropy_weight", "mixup_weight"], "[0, inf)"),
    needs=rad.Groups(normal=True, unlabeled=True),
    deep_only=True,
)
