/* Takes a live job's figures, as its record shows them. */
#pragma once

#include "guard/job.h"

/* Fills in as much as `detail` shows. Release them with fields_finish. */
void figures_take(const Job *job, Detail detail, Figures *ret);

/* The record of any job, with its figures of this moment if it is live. */
json_t *figures_write_job(const Job *job, Detail detail);

/* The course of a live job's most urgent memory, as a few heights from 0 to 100. */
json_t *figures_spark(const Job *job);

/* Adds what takes a pass over all its samples: growth and step time after the warm-up, and the peak of its later half.
 */
void figures_add_overall(const Job *job, Figures *figures);
