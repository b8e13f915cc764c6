"""The `rad-jax` command, and the table files that it reads and writes."""

from rad_jax.cli.main import app

__all__ = ["app"]
