#!/bin/sh
# Runs one study as a Slurm array. The nodes need the command `backsearch`, and no Hermes.
# Submit it again to resume:
#
#     sbatch examples/slurm.sh questions.csv study --base-url URL --model NAME [other flags of `run`]
#
# Each shard and each submission may have another host or port, as when a job starts its own server.
#
#SBATCH --array=0-7
#SBATCH --time=08:00:00
set -eu
questions=$1 study=${2%/}
shift 2

# A store belongs to one machine, since a network file system may not lock it. So each shard has its own.
export BACKSEARCH_STORE="$study-stores/shard-$SLURM_ARRAY_TASK_ID.sqlite"

exec backsearch run "$questions" --out "$study" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" "$@"
