/* What a job holds of each GPU: the driver's figures and its frameworks' own, put together for its detectors. */
#pragma once

#include "gpu/helper.h"
#include "guard/job.h"

/* Does nothing unless there is a new survey, or the last one is overdue. */
void gpu_usage_measure(Job *job, const GpuHelper *gpu_helper, double now_s);
