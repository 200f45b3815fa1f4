#!/bin/bash
# Runs a command on every rank of a Slurm job under whyoom. If it fails, the log ends with one
# answer for the whole job. Add your site's options here or on the command line:
#
#   sbatch --nodes=2 --gpus-per-node=4 --ntasks-per-node=4 slurm.sbatch python train.py
#
#SBATCH --job-name=train

# The one line that matters. It keeps whatever is preloaded already.
LD_PRELOAD=$(whyoom library)${LD_PRELOAD:+:$LD_PRELOAD} && export LD_PRELOAD

# A folder for this job alone, on a file system that every node sees.
export WHYOOM_DIR=${WHYOOM_DIR:-$PWD}/whyoom-$SLURM_JOB_ID

srun --kill-on-bad-exit "$@"
status=$?
if ((status != 0)); then whyoom report "$WHYOOM_DIR" >&2; fi
rmdir "$WHYOOM_DIR" 2>/dev/null # only if it is empty
exit "$status"
