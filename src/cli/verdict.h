/* The gate's verdict, as an exit status and a line on standard error. */
#pragma once

#include "cli/run/attempt.h"
#include "record/record.h"

#define EXIT_LEAKED 120
#define EXIT_TOO_SHORT 121
#define EXIT_UNWATCHED 122

/* The saved run that a job must not be worse than, by more than that share. */
typedef struct Baseline {
    Record *record; /* NULL if there is none */
    double margin;
} Baseline;

static inline void baseline_finish(Baseline *baseline) {
    record_destroy(&baseline->record);
}

/* For a job that has ended. It adds "gate" to the result's job. */
int verdict_on_run(const Gate *gate, const Baseline *baseline, const AttemptResult *result);

/* `peak` is of host memory, and `has_alarm` says that a leak alert stood to the end. */
int verdict_on_series(const Gate *gate, const Series *series, const Monitor *monitor, double peak, bool has_alarm,
                      json_t *job);
