"""Time and peak memory of 30 seeds by 7 settings on donors, and on a tenth of its rows."""

import numpy as np

import rad_jax as rad
from benchmarks import harness, paper


def run(loss: str, share: float) -> tuple[int, float, float]:
    """The number of rows, and the first and second call's seconds."""
    x, y = rad.datasets.adbench("donors")
    rows = np.random.default_rng(0).permutation(len(x))[: round(share * len(x))]
    x, y = x[rows], y[rows]
    grid = [setting for setting in paper.grid(y.mean()) if setting["loss"] == loss]

    def sweep() -> None:
        result = rad.sweep(rad.shallow(), rad.protocols.tabular(x, y), grid, 30, progress=False)
        assert not result.summary().failed.any()

    return len(x), harness.timed(sweep)[0], harness.timed(sweep)[0]


def main() -> None:
    print(f"{'loss':16}{'rows':>8}{'first s':>9}{'warm s':>8}{'peak GB':>9}")
    for loss in ("square", "modified_huber", "hinge"):
        small, large = (harness.isolated(run, loss, share) for share in (0.1, 1))
        for (rows, first, warm), _, peak in (small, large):
            print(f"{loss:16}{rows:8}{first:9.2f}{warm:8.2f}{peak:9.2f}")
        first, warm = np.divide(large.value[1:], small.value[1:])
        print(f"{'':16}{'ratio':>8}{first:8.1f}×{warm:7.1f}×")


if __name__ == "__main__":
    main()
