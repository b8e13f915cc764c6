"""Every public feature beside its nearest peer, on small, tall and wide synthetic tables.

Each side has a new process. Cold is the first call there, after the imports. Commands include
theirs, and start with an empty compilation cache.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks import harness
from benchmarks import surface_cases as cases

SHAPES = {"small": (400, 7), "tall": (150_000, 24), "wide": (700, 1500)}


def measure(name: str, shape: tuple[int, int], side: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = folder
        call = cases.CASES[name](cases.Table.of(*shape))[side]()
        cold, warm = harness.timed(call)[0], [harness.timed(call)[0]]
        while sum(warm) < 0.3 and len(warm) < 25:
            warm.append(harness.timed(call)[0])
        return cold, statistics.median(warm)


def start_up() -> None:
    base = "import jax, flax.linen, optax, time; t = time.perf_counter()"
    for what, names in (("import rad_jax", ""), ("and its first use", "; r.sweep, r.deep, r.save")):
        code = f"{base}; import rad_jax as r{names}; print(time.perf_counter() - t)"
        print(f"{what}: {float(subprocess.check_output([sys.executable, '-c', code])):.3f} s")
    began = time.perf_counter()
    subprocess.run([*cases.COMMAND, "--help"], check=True, capture_output=True)
    print(f"rad-jax --help: {time.perf_counter() - began:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases.CASES), help="parts of their names")
    wanted = parser.parse_args().cases
    start_up()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([cases.__name__])
    print("Our warm ms (the peer's time over ours: warm, cold)")
    print(f"| Feature | Peer | {' | '.join(SHAPES)} |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in (name for name in cases.CASES if any(part in name for part in wanted)):
            cells = []
            for shape in SHAPES.values():
                ours, peer = (pool.submit(measure, name, shape, side).result() for side in (0, 1))
                ratios = f"{peer[1] / ours[1]:.2g}×, {peer[0] / ours[0]:.2g}×"
                cells.append(
                    f"{1000 * ours[1]:,.{int(ours[1] < 0.01) + (ours[1] < 0.001)}f} ({ratios})"
                )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
