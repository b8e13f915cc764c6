"""What the journal costs on 100,000 runs, and what a second CPU device gives small deep runs."""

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


def deep(devices: int, memory: int | None) -> float:
    """Warm runs a second."""
    import jax

    import rad_jax as rad

    jax.config.update("jax_num_cpu_devices", devices)
    task = rad.protocols.tabular(*rad.datasets.adbench("satellite"))
    recipe = rad.deep(rad.networks.MLP())
    for _ in range(2):
        start = time.perf_counter()
        runs = len(rad.sweep(recipe, task, seeds=128, memory=memory, progress=False))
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
    # A sweep's threads fill the cores on one device too, unless the budget has room for only one.
    for memory, mode in ((1 << 20, "one batch at a time"), (None, "by default")):
        one, two = (harness.isolated(deep, devices, memory).value for devices in (1, 2))
        print(f"Small deep runs a second, {mode}: {one:.0f} on one CPU device, {two:.0f} on two")


if __name__ == "__main__":
    main()
