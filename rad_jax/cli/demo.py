"""A sensitivity study on data that scikit-learn ships."""

import time
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from rad_jax import plots, protocols
from rad_jax.recipes.builders import shallow
from rad_jax.sweeps import sweep

GRID = {"loss": ["square", "hinge", "modified_huber"], "l2": [0.001, 0.01, 0.1, 1, 10, 100]}


def run(plot: Path, seeds: int) -> None:
    """Sweep, print the summary, and save a figure."""
    x, digit = load_digits(return_X_y=True)
    print(f"Finding the 8s among {len(x):,} handwritten digits, with 5% of training rows labeled.")
    start = time.perf_counter()
    result = sweep(shallow(), protocols.tabular(x, digit == 8), GRID, seeds)
    seconds = time.perf_counter() - start
    print(f"\n{result}\n\n{len(result):,} fits took {seconds:.1f} s, compilation included.")

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    ax = plots.sensitivity(result, "l2", ax=figure.subplots())
    ax.set_title(f"Finding 8s among digits: mean and standard error of {seeds} splits")
    ax.set_xlabel("l2 penalty")
    figure.savefig(plot, dpi=130)
    print(f"Saved {plot}")
