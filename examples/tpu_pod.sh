#!/bin/bash
# From the folder above this one: bash examples/tpu_pod.sh TPU_NAME ZONE
# It sends the last commit, so commit your study first.
# Each host keeps its own runs on its own disk. To survive the pod, give a mounted shared folder.
set -euo pipefail
name=$1 zone=$2 directory=${3:-runs/digits}

on_all_hosts() {
  gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}

archive=$(mktemp -d)/rad_jax.tar
git archive --prefix=rad_jax/ --output="$archive" HEAD
gcloud compute tpus tpu-vm scp "$archive" "$name": --zone="$zone" --worker=all
# rad_jax needs Python 3.11 or newer there.
on_all_hosts 'tar -xf rad_jax.tar && python3 -m pip install -q "jax[tpu]" ./rad_jax'
on_all_hosts "python3 rad_jax/examples/sweep_many_hosts.py $(printf %q "$directory")"
