"""What the journal costs on 100,000 runs, and what a second CPU device gives small deep runs."""

import os
import tempfile
import time

import numpy as np

from benchmarks import harness

SHAPES = {
    "1,000 settings": (1000, 100),
    "100,000 settings": (100_000, 1),
    "8 settings": (8, 12_500),
}


def shallow(settings: int, seeds: int, directory: str | None) -> float:
    import pandas  # noqa: F401

    import rad_jax as rad

    task = rad.protocols.tabular(*rad.datasets.adbench("thyroid"))
    grid = {"a": np.linspace(0.1, 0.9, settings)}
    recipe, sweep = rad.shallow(), rad.sweep
    return harness.timed(sweep, recipe, task, grid, seeds, directory=directory, progress=False)[0]


def deep(devices: int, cores: int) -> float:
    """Warm runs a second."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import jax

    import rad_jax as rad

    jax.config.update("jax_num_cpu_devices", devices)
    task = rad.protocols.tabular(*rad.datasets.adbench("satellite"))
    for _ in range(2):
        start = time.perf_counter()
        runs = len(rad.sweep(rad.deep(rad.networks.MLP()), task, seeds=128, progress=False))
    return runs / (time.perf_counter() - start)


def main() -> None:
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            plain, first, again = (
                harness.isolated(shallow, *shape, directory) for directory in (None, folder, folder)
            )
        print(
            f"{name}: {plain.value:.1f} s in memory, {first.value:.1f} s with a journal "
            f"({first.peak_gb:.2f} GB), {again.value:.2f} s to rerun"
        )
    for devices, cores in ((1, 1), (1, 2), (2, 2)):
        rate = harness.isolated(deep, devices, cores).value
        print(f"{devices} CPU devices on {cores} cores: {rate:.0f} small deep runs a second")


if __name__ == "__main__":
    main()
