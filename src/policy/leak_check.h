/* A verdict of `leak` is about the past, and stands for a while after the growth has stopped or been given back. So
 * before anything is done about it, the job has to grow once more. Pure. */
#pragma once

#include "detect/detector.h"

/* All zero at the start. */
typedef struct LeakCheck {
    const Detector *detector; /* NULL until the check has begun */
    double since_t, level;    /* it passes when the resource rises above `level` */
    bool has_passed;
} LeakCheck;

/* Whether the leak has gone on since the first call. */
bool leak_check_passes(LeakCheck *check, const Detector *detector);
