#!/bin/sh
#SBATCH --mem=64G
#SBATCH --requeue
#SBATCH --open-mode=append

# It needs no administrator. Shortly before --mem is reached, train.py gets SIGUSR1 and is then queued again.
srun leakbrake run --checkpoint-signal USR1 --requeue 5 --report "leakbrake-$SLURM_JOB_ID.html" -- python train.py
