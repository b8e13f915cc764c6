"""Which kind of machine programs are being shaped for, and how arrays are laid over its devices."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import jax
import jax.experimental
import numpy as np
from jax.custom_batching import sequential_vmap
from jax.sharding import AxisType, NamedSharding, PartitionSpec

T = TypeVar("T")


def on_cpu() -> bool:
    """Whether to arrange work for a CPU. Either arrangement is right on every device."""
    return jax.default_backend() == "cpu"


def float64(enabled: bool) -> AbstractContextManager[object]:
    """Turn JAX's 64-bit types on or off, for a block in this thread."""
    home = jax if hasattr(jax, "enable_x64") else jax.experimental  # Its home in JAX 0.7.
    return home.enable_x64(enabled)


def has_float64(device: jax.Device) -> bool:
    """Whether a device can compute in float64, which a TPU can't."""
    return device.platform != "tpu"


def host_or_default_device() -> jax.Device:
    """The CPU, unless `JAX_PLATFORMS` leaves it out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def factorise(function: Callable[[jax.Array], T], matrix: jax.Array) -> T:
    """`function` of a matrix, which under vmap on a CPU takes one matrix at a time.

    jaxlib spreads a batch of LAPACK calls over XLA's threads and waits for them, which deadlocks
    when as many programs run at once as there are threads.
    """
    in_turn = sequential_vmap(lambda one: function(one))  # It would trace default arguments.
    return jax.lax.platform_dependent(matrix, cpu=in_turn, default=function)


@jax.tree_util.register_static
@dataclass(frozen=True)
class DeviceMesh:
    """Some of this process's devices, as a mesh with one axis, over which arrays are sharded."""

    devices: tuple[jax.Device, ...]

    @classmethod
    def of(cls, devices: object) -> "DeviceMesh":
        """The mesh of a user's list of devices."""
        listed = tuple(dict.fromkeys(devices)) if isinstance(devices, Iterable) else ()
        if not listed or not set(listed) <= set(jax.local_devices()):
            raise ValueError(
                f"devices must be a list of some of jax.local_devices(), but is {devices!r}."
            )
        return cls(listed)

    @cached_property
    def split_by_rows(self) -> NamedSharding:
        """Each device has its own stretch of the first axis."""
        mesh = jax.sharding.Mesh(np.array(self.devices), "runs", axis_types=(AxisType.Auto,))
        return NamedSharding(mesh, PartitionSpec("runs"))

    @cached_property
    def replicated(self) -> NamedSharding:
        """Each device has all of the array."""
        return NamedSharding(self.split_by_rows.mesh, PartitionSpec())

    def stack_shards(self, shards: list[T]) -> T:
        """Join one pytree per device into a pytree that is sharded along a new axis 0."""

        def joined(*leaves: jax.Array) -> jax.Array:
            shape = len(leaves), *leaves[0].shape[1:]
            return jax.make_array_from_single_device_arrays(shape, self.split_by_rows, list(leaves))

        return jax.tree.map(joined, *map(jax.device_put, map(_with_axis, shards), self.devices))


@jax.jit
def _with_axis(tree: T) -> T:
    return jax.tree.map(lambda leaf: leaf[None], tree)


def is_out_of_memory(error: BaseException) -> bool:
    """JAX reports a full device as its own runtime error, or as a plain ValueError."""
    text = str(error).lower()
    if isinstance(error, ValueError):
        return text.startswith("resource_exhausted")
    return isinstance(error, MemoryError) or "resource_exhausted" in text or "out of memory" in text
