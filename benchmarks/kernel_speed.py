"""The grid of Tables 5 and 6 with RBF features, beside a loop of Nystroem and SGDClassifier.

The peer fits its map once a split. The last column is `shallow(features="rbf")` as it is.
"""

import argparse
import statistics

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import rad_jax as rad
from benchmarks import harness, paper, shallow_peers


def race(name: str, seeds: int) -> tuple[float, float]:
    """Print a set's row, and return the warm ratio and the default recipe's AUROC."""
    x, y = rad.datasets.adbench(name)
    grid, recipe = paper.grid(y.mean()), rad.shallow(features="rbf")
    features = make_pipeline(StandardScaler(), Nystroem(n_components=min(256, round(0.7 * len(x)))))

    def peer(threads: int, grid: shallow_peers.Settings, seeds: int) -> tuple[float, float]:
        with threadpool_limits(threads):
            seconds, found = harness.timed(shallow_peers.sgd_loop, x, y, grid, seeds, features)
        return seconds, found["auroc"].mean()

    def sweep(grid: shallow_peers.Settings | None, seeds: int) -> float:
        result = rad.sweep(recipe, rad.protocols.tabular(x, y), grid, seeds, progress=False)
        assert not result.summary().failed.any()
        return np.mean(result.columns["auroc"]).item()

    slow, theirs = peer(
        min(harness.thread_counts(), key=lambda n: peer(n, grid[::7], 1)), grid, seeds
    )
    (first, _), (fast, ours) = (harness.timed(sweep, grid, seeds) for _ in range(2))
    default = sweep(None, 30)
    times = f"{slow:8.1f}{fast:8.2f}{slow / fast:7.1f}×{first:9.1f}"
    print(f"{name:12}{times}{theirs:12.3f}{ours:7.3f}{default:9.3f}", flush=True)
    return slow / fast, default


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=paper.TEN, help="ADBench sets")
    parser.add_argument("--seeds", type=int, default=4, help="for the race; the default gets 30")
    args = parser.parse_args()
    print("set           peer s  ours s   ratio  first s  peer AUROC   ours  default")
    ratios, aurocs = zip(*(race(name, args.seeds) for name in args.sets), strict=True)
    print(f"means: {statistics.geometric_mean(ratios):.1f}×, AUROC {np.mean(aurocs):.3f}")


if __name__ == "__main__":
    main()
