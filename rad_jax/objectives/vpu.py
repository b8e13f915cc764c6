"""Variational PU learning (Chen, Liu, Wang, Zhao and Wu, NeurIPS 2020), with public names alone.

It needs no prior. The positives are the checked normals (P), and the checked anomalies join the
pool (U). Φ = sigmoid(-score) is, up to a factor, a row's chance of being normal. The loss is

    log mean_U Φ  -  mean_P log Φ  +  strength × mean_U (log Φ̃ - log Φ(x̃))²

where x̃ mixes a row of U with one of P, and Φ̃ mixes that row's Φ with 1 in the same proportion.
"""

import jax
import jax.numpy as jnp
from jax import Array

import rad_jax as rad


def vpu(
    step: rad.Step, *, strength: float = 0.03, mix_alpha: float = 0.3
) -> tuple[Array, dict[str, Array]]:
    """The loss, with the defaults of its authors' code. The proportion is Beta(α, α)."""
    normal, pool = step.groups.normal, (step.groups.unlabeled, step.groups.anomaly)
    log_phi = jax.nn.log_sigmoid(-step.scores)
    log_mean = jax.nn.logsumexp(log_phi, b=step.shares(*pool))
    variational = log_mean - step.mean(log_phi, normal)

    of_partner, of_proportion = jax.random.split(step.key)
    partners = jax.random.choice(of_partner, step.x, step.scores.shape, p=step.shares(normal))
    kept = jax.random.beta(of_proportion, mix_alpha, mix_alpha)
    log_mixed = jax.nn.log_sigmoid(-step.score(kept * step.x + (1 - kept) * partners))
    log_target = jnp.logaddexp(jnp.log(kept) + log_phi, jnp.log1p(-kept))
    mixup = step.mean((log_target - log_mixed) ** 2, *pool)
    return variational + strength * mixup, {"variational": variational, "mixup": mixup}


def half_positives(rows: int) -> tuple[int, int, int]:
    """A batch's normals, anomalies and pool rows. Its authors draw as many from P as from U."""
    return rows // 2, 1, max(rows - rows // 2 - 1, 1)


VPU = rad.objective(
    vpu,
    ranges={"strength": "[0, inf)", "mix_alpha": "(0, inf)"},
    needs=rad.Groups(normal=True, unlabeled=True),
    batch_counts=half_positives,
    deep_only=True,
)
