"""Seeds by settings, in one call."""

from rad_jax.sweeps.execute import sweep
from rad_jax.sweeps.result import SweepResult

__all__ = ["SweepResult", "sweep"]
