/* What a job holds of each GPU: the driver's figures and its frameworks' own, put together for its detectors. */
#pragma once

#include "daemon/surveyor.h"
#include "job/job.h"

/* Does nothing unless there is a new survey, or the last one is overdue. */
void holdings_measure(Job *job, const Surveyor *surveyor, double now_s);
