"""One of two processes that share a sweep. Arguments: port, rank, directory, and whether to die."""

import os
import signal
import sys
import time
from pathlib import Path

import jax

import rad_jax as rad
from tests.reference import table

GRID = {"a": [0.1, 0.5, 0.9]}


def sweep(directory=None, metric=lambda scores, _: scores.mean()):
    task = rad.protocols.tabular(*table())
    options = {"directory": directory, "metrics": {"mean": metric}, "progress": False}
    return rad.sweep(rad.shallow("square"), task, GRID, 7, **options)


if __name__ == "__main__":
    port, rank, directory, dies = sys.argv[1:]
    rad.enable_compilation_cache()
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        num_processes=2,
        process_id=int(rank),
        coordinator_bind_address=f"127.0.0.1:{port}",
        cluster_detection_method="deactivate",
    )
    if dies == "True":
        from rad_jax.sweeps.engine import execute
        from rad_jax.sweeps.journal import chunks

        def add_and_die(*args, add=chunks.ChunkWriter.add):
            add(*args)
            time.sleep(chunks.SAVE_SECONDS + 1)
            os.kill(os.getpid(), signal.SIGKILL)

        def slowly(*args, run=execute.evaluate.Evaluator.run):
            yield from run(*args)
            time.sleep(1)

        chunks.ChunkWriter.add, execute.evaluate.Evaluator.run = add_and_die, slowly
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    sweep(directory).to_pandas().to_csv(Path(directory) / f"{rank}.csv")
