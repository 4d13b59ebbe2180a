/* Puts what the recorder measured into causes and breakdowns, which need no answer from inside the job. */
#pragma once

#include "diagnose/held.h"
#include "diagnose/table.h"
#include "record/breakdown.h"

/* What was seen from outside, over the time that the tables cover. */
typedef struct Observed {
    TableKind kind; /* of what grows: KIND_MALLOC for memory */
    double grown, seconds, steps;
    double shared_share; /* of the growth of memory */
    double copied_share; /* the same: pages that forked workers have copied */
    double copyable_bytes;
    bool is_sprint;
} Observed;

/* NULL if the tables explain too little. */
Cause *measured_cause(const TableGrowth *growth, const Observed *observed);

/* For growth that nothing explains. */
Cause *measured_nothing(const TableGrowth *growth, const Observed *observed);

/* What the probe needs to go on from there. `cause` may be NULL. */
json_t *measured_for_probe(const Cause *cause, const TableGrowth *growth, const Observed *observed);

/* Makes any cause that explains less than half of the growth say so. */
void measured_note_if_partial(Cause *cause);

/* `shared_bytes` and `unrecorded_bytes` are parts of `total_bytes`. */
Breakdown *measured_breakdown(const Held *held, double total_bytes, double shared_bytes, double unrecorded_bytes);

/* For `run --explain-peak`. NULL if no line held any of it. */
Cause *measured_peak(const Breakdown *at_peak);
