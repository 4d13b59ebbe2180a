/* How a job ended. */
#pragma once

#include "base/text.h"
#include "record/cause.h"

typedef enum OutcomeKind {
    OUTCOME_SUCCESS,
    OUTCOME_FAILURE,
    OUTCOME_SIGNAL,
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_ENDED, /* by leakbrake, or on request */
    OUTCOME_UNKNOWN,
} OutcomeKind;

typedef struct Outcome {
    OutcomeKind kind;
    double at_unix_s;
    char *headline; /* continues the job's name: "ran out of memory" */
    char *detail;   /* "the kernel killed it", or NULL */
    char *summary;  /* those two together */
    char *advice;
    char gpu_verdict[16];
    double requested_bytes;
    List locations;
} Outcome;

extern const Schema outcome_schema;

void outcome_destroy(Outcome **outcome);

/* "train.py ran out of memory on 2026-03-01 at 03:12, after 9 h: the kernel killed it", with no full stop. With
 * `is_read_now`, the date may be "today" or "yesterday". */
Text outcome_sentence(const Outcome *outcome, const char *name, double started_unix_s, bool is_read_now);
