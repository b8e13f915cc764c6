#!/bin/bash
# From the folder above this one: bash examples/tpu_pod.sh TPU_NAME ZONE [DIRECTORY]
# It sends the last commit, so commit your study first.
# Each host keeps its own runs on its own disk. To survive the pod, give a gs:// URL.
set -euo pipefail
name=$1 zone=$2 directory=${3:-runs/digits}

on_all_hosts() {
  gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}

archive=$(mktemp -d)/rad_jax.tar
git archive --prefix=rad_jax/ --output="$archive" HEAD
gcloud compute tpus tpu-vm scp "$archive" "$name": --zone="$zone" --worker=all
# A TPU VM's own Python may be older than 3.11, so uv fetches one. gcsfs is for gs:// folders.
on_all_hosts 'tar -xf rad_jax.tar &&
  python3 -m pip install -q --upgrade --target uv_tool uv &&
  uv_tool/bin/uv venv -q --allow-existing --python 3.13 rad_env &&
  uv_tool/bin/uv pip install -q --python rad_env --reinstall-package rad-jax "jax[tpu]" gcsfs ./rad_jax'
on_all_hosts "rad_env/bin/python rad_jax/examples/sweep_many_hosts.py $(printf %q "$directory")"
