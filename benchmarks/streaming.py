"""Time and memory of deep fits and scoring on a memory-mapped file, beside rows in memory.

Memory is the peak of what the process allocates, as Linux counts it. The file's own pages belong to
the system's cache, which gives them up on demand. The file is in that cache during the timing.
"""

import argparse
import re
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import rad_jax as rad
from benchmarks import harness

CASES = {
    "pictures of bytes": ((32, 32, 3), np.uint8, 150),
    "table of floats": ((64,), np.float32, 6000),
}
"""The shape and type of a row, and the number of steps to time."""
ROWS_IN_MEMORY = 50_000


def write(path: Path, case: str, gigabytes: float) -> None:
    shape, dtype, _ = CASES[case]
    rows = int(gigabytes * 1e9 / np.empty(shape, dtype).nbytes)
    file, rng = (
        np.lib.format.open_memmap(path, "w+", dtype, (rows, *shape)),
        np.random.default_rng(0),
    )
    block = rng.uniform(0, 200, (9973, *shape)).astype(dtype)
    for start in range(0, rows, len(block)):
        file[start : start + len(block)] = block[: rows - start]
    file[200:250] += dtype(30)
    file.flush()


def allocated_gigabytes() -> float:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-9


def measure(path: Path, case: str, is_in_memory: bool) -> dict[str, float]:
    peak = [0.0]

    def keep_watch() -> None:
        while True:
            peak[0] = max(peak[0], allocated_gigabytes())
            time.sleep(0.02)

    threading.Thread(target=keep_watch, daemon=True).start()
    x, steps = np.load(path, mmap_mode="r"), CASES[case][2]
    x = np.array(x[:ROWS_IN_MEMORY]) if is_in_memory else x
    number = np.arange(len(x))
    data = rad.Data(x, rad.Groups(number < 200, (number >= 200) & (number < 250), number >= 250))

    def seconds(count: int) -> tuple[float, rad.Fitted]:
        calls = [harness.timed(rad.fit, rad.deep(steps=count), data, progress=False) for _ in "abc"]
        return min(calls, key=lambda call: call[0])

    (short, fitted), (long, _) = seconds(steps), seconds(5 * steps)
    step = (long - short) / (4 * steps)
    found = {"ms a step": 1e3 * step, "s before them": short - steps * step, "GB, fit": peak[0]}
    scoring = harness.timed(rad.score, fitted, x)[0]
    return found | {"µs a scored row": 1e6 * scoring / len(x), "GB, with scoring": peak[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3)
    gigabytes = parser.parse_args().gigabytes
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder) / "x.npy", case, gigabytes)
            for name, is_in_memory in (
                ("streamed", False),
                (f"{ROWS_IN_MEMORY:,} in memory", True),
            ):
                found = harness.isolated(measure, path, case, is_in_memory).value
                print(f"{case}, {name}:", ", ".join(f"{v:.3g} {k}" for k, v in found.items()))


if __name__ == "__main__":
    main()
