"""Time the fits of Tables 5 and 6 beside loops of scikit-learn's SGD and SciPy's L-BFGS-B."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rad_jax as rad
from benchmarks import harness, paper, shallow_peers


def sweep(
    x: np.ndarray, y: np.ndarray, grid: shallow_peers.Settings, seeds: int
) -> dict[str, np.ndarray]:
    return rad.sweep(
        rad.shallow(), rad.protocols.tabular(x, y), grid, seeds, progress=False
    ).columns


def two_passes(
    contender: Callable, sets: Sequence[str], losses: Sequence[str], seeds: int
) -> tuple[float, list[float], list[Any]]:
    """When the first pass over the sets ended; each set's warm seconds; and its results."""
    work = []
    for x, y in map(rad.datasets.adbench, sets):
        work.append((x, y, [s for s in paper.grid(y.mean()) if s["loss"] in losses]))
        contender(*work[-1], seeds)
    first_ended = time.time()

    from threadpoolctl import threadpool_limits

    def with_threads(threads: int | None, *args: object) -> tuple[float, Any]:
        with threadpool_limits(threads):
            return harness.timed(contender, *args)

    warm = []
    for job in work:
        best = None
        if contender is not sweep:
            best = min(harness.thread_counts(), key=lambda n: with_threads(n, *job, 2)[0])
        warm.append(with_threads(best, *job, seeds))
    return first_ended, [seconds for seconds, _ in warm], [found for _, found in warm]


def compare(peer: Callable, sets: Sequence[str], losses: Sequence[str], seeds: int) -> None:
    runs = [harness.isolated(two_passes, side, sets, losses, seeds) for side in (peer, sweep)]
    cold = [run.value[0] - run.started for run in runs]
    (_, their_times, theirs), (_, our_times, ours) = (run.value for run in runs)

    print(f"\n{peer.__name__} against rad.sweep: {', '.join(losses)}")
    print(f"{'set':12}{'peer s':>9}{'ours s':>9}{'ratio':>8}{'peer AUROC':>12}{'ours':>7}")
    for name, slow, fast, their, our in zip(
        sets, their_times, our_times, theirs, ours, strict=True
    ):
        aurocs = f"{np.nanmean(their['auroc']):12.3f}{np.nanmean(our['auroc']):7.3f}"
        print(f"{name:12}{slow:9.2f}{fast:9.3f}{slow / fast:7.1f}×{aurocs}")
    ratio = statistics.geometric_mean(np.divide(their_times, our_times))
    print(f"warm, geometric mean: {ratio:.1f}×")
    if peer is shallow_peers.sgd_loop:  # The other's first pass would lack its best threading.
        print(f"cold: {cold[0]:.1f} s against {cold[1]:.1f} s, {cold[0] / cold[1]:.1f}×")
    print(f"peak memory: {runs[0].peak_gb:.2f} GB against {runs[1].peak_gb:.2f} GB")
    if "objective" in theirs[0]:
        excess = [
            our["objective"] - their["objective"] for their, our in zip(theirs, ours, strict=True)
        ]
        print(f"our objective minus the peer's: {np.min(excess):.1e} to {np.max(excess):.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=paper.TEN, help="ADBench sets")
    parser.add_argument("--seeds", type=int, default=30)
    args = parser.parse_args()
    compare(shallow_peers.sgd_loop, args.sets, ["square", "hinge", "modified_huber"], args.seeds)
    compare(shallow_peers.scipy_loop, args.sets, list(shallow_peers.SMOOTH), args.seeds)


if __name__ == "__main__":
    main()
