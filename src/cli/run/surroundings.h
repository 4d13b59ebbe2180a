/* What `run` and `watch` do about the scheduler or container engine around a job. */
#pragma once

#include <stdint.h>

#include "base/json.h"

/* Adds Slurm's ids to the labels in `settings`, where there is room and the user has not chosen otherwise. */
void surroundings_label(json_t *settings);

/* Warns if the command is only the client of something that runs elsewhere. */
void surroundings_check_command(char *const *words);

/* Asks Slurm to run the allocation again, unless that has been done `most` times. */
void surroundings_requeue(int64_t most);

/* This task's share of the memory that Slurm was asked for, or NAN. Not every cluster enforces that with a cgroup. */
double surroundings_allocation_bytes(void);
