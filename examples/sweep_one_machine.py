"""A sensitivity study on every device of one machine. Copy it, and change `study`.

    python examples/sweep_one_machine.py runs/digits

Stop it at any time: the same command goes on from there.
"""

import sys
from pathlib import Path

from sklearn.datasets import load_digits

import rad_jax as rad


def study(directory: Path) -> rad.SweepResult:
    x, digit = load_digits(return_X_y=True)
    tasks = {f"digit {n}": rad.protocols.tabular(x, digit == n) for n in (3, 8)}
    grid = {"a": [0.1, 0.5, 0.9], "l2": [0.01, 0.1, 1, 10]}
    return rad.sweep(rad.shallow(), tasks, grid, seeds=30, directory=directory)


def report(result: rad.SweepResult, directory: Path) -> None:
    print(result.to_markdown(columns="l2"))
    result.to_pandas().to_csv(directory / "runs.csv", index=False)
    (directory / "table.tex").write_text(result.to_latex(columns="l2"), "utf-8")
    rad.plots.sensitivity(result, "l2").figure.savefig(directory / "l2.png")  # type: ignore[union-attr]


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/digits")
    rad.enable_compilation_cache()
    report(study(folder), folder)
