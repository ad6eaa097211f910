#!/bin/sh
# Runs one study as a Slurm array. Submit it again to resume, with an array of the same size:
#
#     sbatch examples/slurm.sh questions.csv study [flags for `hermes backsearch run`]
#
#SBATCH --array=0-7
#SBATCH --time=08:00:00
set -eu
questions=$1 study=${2%/}
shift 2

# A store belongs to one machine, since a network file system may not lock it. So each shard has its own.
export BACKSEARCH_STORE="$study-stores/shard-$SLURM_ARRAY_TASK_ID.sqlite"

exec hermes backsearch run "$questions" --out "$study" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" "$@"
