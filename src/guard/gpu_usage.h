/* What a job holds of each GPU: the driver's figures and its frameworks' own, put together for its detectors. */
#pragma once

#include "gpu/helper.h"
#include "guard/job.h"

void gpu_usage_start(Job *job);
void gpu_usage_finish(Job *job);

/* Does nothing unless there is a new survey, or the last one is overdue. */
void gpu_usage_measure(Job *job, const GpuHelper *gpu_helper, double now_s);

/* For a job with no process left. True while its record should wait to learn whether its memory came back. */
bool gpu_usage_awaits_release(Job *job, const GpuHelper *gpu_helper, double now_s);

/* On all devices. NAN unless all of it is known. */
double gpu_usage_bytes(const Job *job);

/* Why some of it may be unseen, or empty. */
const char *gpu_usage_unavailable_reason(const Job *job);

/* Of the GPU at that place among the job's. */
bool gpu_usage_is_from_framework(const Job *job, size_t place);
bool gpu_usage_is_unified(const Job *job, size_t place);
