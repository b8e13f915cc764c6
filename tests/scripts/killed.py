"""Kill a sweep at 20 random moments, and check after each that its folder opens and has grown."""

import multiprocessing
import random
import sys
import time
from pathlib import Path

import rad_jax as rad
from rad_jax.sweeps.engine import execute
from rad_jax.sweeps.journal import chunks
from tests.reference import table

GRID, SEEDS = {"a": [0.1, 0.3, 0.5, 0.7, 0.9], "l2": [0.1, 1]}, 400


def sweep(directory):
    task = rad.protocols.tabular(*table())
    return rad.sweep(rad.shallow("square"), task, GRID, SEEDS, directory=directory, progress=False)


def victim(directory):
    rad.enable_compilation_cache()
    # So that it is usually writing when it dies.
    execute.CHUNK_SECONDS, chunks.SAVE_SECONDS, chunks.WAIT_PER_SAVE = 0.0005, 0.0005, 0
    sweep(directory)


if __name__ == "__main__":
    directory, rng, finished = Path(sys.argv[1]), random.Random(0), 0
    for _ in range(20):
        files = len(list(directory.glob("chunks/*.npz")))
        # Forking saves the imports, and is safe as this process never starts JAX's threads.
        process = multiprocessing.get_context("fork").Process(target=victim, args=[directory])
        process.start()
        while process.is_alive() and len(list(directory.glob("chunks/*.npz"))) == files:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.005))
        process.kill()
        process.join()
        before, finished = finished, len(rad.load_sweep(directory))
        assert finished > before or finished == 10 * SEEDS
