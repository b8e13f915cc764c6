"""The study in sweep_one_machine.py, over several hosts. Every process runs this same script.

Start it with slurm.sbatch or tpu_pod.sh. If a host dies, JAX stops the others: launch it again, on
any number of hosts, and it goes on from the finished chunks.
"""

import sys

import jax
from sweep_one_machine import report, study

import rad_jax as rad

if __name__ == "__main__":
    jax.distributed.initialize()  # It finds the other processes from SLURM or the TPU pod.
    rad.enable_compilation_cache()
    result = study(folder := sys.argv[1])
    if jax.process_index() == 0:  # Every process has all the rows.
        report(result, folder)
