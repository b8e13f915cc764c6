"""A sensitivity study on every device of one machine. Copy it, and change `study`.

    python examples/sweep_one_machine.py runs/digits

Stop it at any time: the same command goes on from there. The folder may be a URL, such as gs://....
"""

import sys

import fsspec
from sklearn.datasets import load_digits

import rad_jax as rad


def study(directory: str) -> rad.SweepResult:
    x, digit = load_digits(return_X_y=True)
    tasks = {f"digit {n}": rad.protocols.tabular(x, digit == n) for n in (3, 8)}
    grid = {"a": [0.1, 0.5, 0.9], "l2": [0.01, 0.1, 1, 10]}
    return rad.sweep(rad.shallow(), tasks, grid, seeds=30, directory=directory)


def report(result: rad.SweepResult, directory: str) -> None:
    print(result.to_markdown(columns="l2"))
    result.to_pandas().to_csv(f"{directory}/runs.csv", index=False)
    with fsspec.open(f"{directory}/table.tex", "w", encoding="utf-8") as file:
        file.write(result.to_latex(columns="l2"))
    with fsspec.open(f"{directory}/l2.png", "wb") as file:
        rad.plots.sensitivity(result, "l2").figure.savefig(file)  # type: ignore[union-attr]


if __name__ == "__main__":
    folder = sys.argv[1] if len(sys.argv) > 1 else "runs/digits"
    rad.enable_compilation_cache()
    report(study(folder), folder)
