"""`rad.check`: whether fits come out right on the device that JAX is using."""

from rad_jax.device_check.report import Passed, check

__all__ = ["Passed", "check"]
