"""Which kind of machine programs are being shaped for."""

import jax


def on_cpu() -> bool:
    """Whether to arrange work for a CPU. Either arrangement is right on every device."""
    return jax.default_backend() == "cpu"
