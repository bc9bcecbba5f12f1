#!/usr/bin/env bash
# Starts a scheduler and a worker for each GPU, runs a job, and cleans up.
# Submit it from a shared folder, with the environment that holds dsparse active:
#   sbatch --nodes=2 --gpus-per-node=8 deploy/slurm.sbatch [JOB.py]
# Without GPUs, there is a worker for each core:
#   sbatch --nodes=2 --cpus-per-task=16 deploy/slurm.sbatch [JOB.py]
#SBATCH --job-name=dsparse
#SBATCH --ntasks-per-node=1
#SBATCH --time=01:00:00
set -euo pipefail

deploy=${DSPARSE_DEPLOY:-$SLURM_SUBMIT_DIR/deploy}
state=$(mktemp -d "$SLURM_SUBMIT_DIR/.dsparse-job-XXXXXX")
trap 'kill $(jobs -p) 2> /dev/null || true; wait; rm -r "$state"' EXIT

"$deploy/make-certificates.sh" "$state/tls"
export DASK_CONFIG=$state/tls/dask.yaml
# Set DSPARSE_INTERFACE to use another network, such as ib0.
options=(--protocol tls --scheduler-file "$state/scheduler.json" --dashboard-address 127.0.0.1:0)
options+=(${DSPARSE_INTERFACE:+--interface "$DSPARSE_INTERFACE"})

dask scheduler --port 0 "${options[@]}" &
until [ -s "$state/scheduler.json" ]; do
  kill -0 $! # fails if the scheduler has
  sleep 0.2
done

each=${SLURM_GPUS_ON_NODE:-0}
if [ "$each" -gt 0 ]; then
  worker=(dask cuda worker --device-memory-limit 0.7)
else
  each=${SLURM_CPUS_PER_TASK:-1}
  worker=(dask worker --nworkers "$each" --nthreads 1)
fi
srun --overlap --cpus-per-task "${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}" \
  "${worker[@]}" --no-dashboard "${options[@]}" &

DASK_SCHEDULER_ADDRESS=$(python -c 'import json, sys; print(json.load(sys.stdin)["address"])' < "$state/scheduler.json")
export DASK_SCHEDULER_ADDRESS
python "${1:-$deploy/job.py}" $((each * SLURM_JOB_NUM_NODES))

# The workers then leave quietly. After a failure, the trap kills them.
python -c 'import distributed; distributed.Client().shutdown()'
wait
