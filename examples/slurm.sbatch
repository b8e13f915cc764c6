#!/bin/bash
# From the folder above this one, with rad_jax's environment active: sbatch examples/slurm.sbatch
#SBATCH --job-name=rad-sweep
#SBATCH --nodes=2
# Under SLURM, JAX gives each process one GPU, so ask for as many tasks as GPUs.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue

srun --kill-on-bad-exit=1 python examples/sweep_many_hosts.py runs/digits
