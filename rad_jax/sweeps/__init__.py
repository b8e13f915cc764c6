"""Seeds by settings, in one call."""

from rad_jax.sweeps.loading import load_sweep
from rad_jax.sweeps.result import SweepResult
from rad_jax.sweeps.running import sweep

__all__ = ["SweepResult", "load_sweep", "sweep"]
