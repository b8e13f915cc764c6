"""The work of `rad-jax fit` and `rad-jax score`."""

from rad_jax.cli.commands.fitting import Review, fit
from rad_jax.cli.commands.scoring import score

__all__ = ["Review", "fit", "score"]
