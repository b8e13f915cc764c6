"""Configurable networks, and the paper's four by name. All are Flax linen modules.

Each maps rows to one score a row, and takes `train` to switch batch norm and dropout.
"""

from rad_jax.networks.architectures import MLP, PAPER, AllConvolutional, LeNet, Sphere, default, get

__all__ = ["MLP", "PAPER", "AllConvolutional", "LeNet", "Sphere", "default", "get"]
