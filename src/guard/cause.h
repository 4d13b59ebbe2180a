/* What a probe says is untrusted input. These keep only the known fields, each within its bounds. */
#pragma once

#include "base/json.h"
#include "guard/job.h"

/* {kind, summary, advice, locations}, or NULL if it is no cause. */
json_t *cause_from_probe(const json_t *given);

json_t *cause_notes_from_probe(const json_t *given);
json_t *cause_counters_from_probe(json_t *given);

/* Replaces what the probe last said of its GPUs. */
void cause_take_gpus(Probe *probe, const json_t *given);
