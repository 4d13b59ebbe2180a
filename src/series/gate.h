/* Judges a whole run, for a test suite that must pass or fail. Pure. docs/ci.md explains the method. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "series/window_growth.h"

typedef struct Gate {
    bool fails_on_leak;
    double max_growth; /* bytes per step or per second; 0 for no bound */
    bool is_per_step;
    Size max_peak;
    double warmup; /* seconds or steps; NAN for the usual */
    bool is_warmup_in_steps;
    bool has_baseline;
} Gate;

/* In rising order of what a verdict outweighs. */
typedef enum GateVerdict { GATE_PASSED, GATE_TOO_SHORT, GATE_UNWATCHED, GATE_LEAKED } GateVerdict;

/* "10K/step", "1M/s", "2G/h"; and "30s" or "100steps". */
int gate_parse_growth(const char *text, Gate *gate, Error *error);
int gate_parse_warmup(const char *text, Gate *gate, Error *error);

bool gate_is_set(const Gate *gate);

/* From the warm-up to the last step. */
Window gate_window(const Gate *gate, const Series *series, const Course *course);

/* Bytes a second of what --fail-on-leak would call a leak: 0 if there is none, and NAN if samples are missing. */
double gate_leak_rate(const Window *window, int column);

typedef struct GateFinding {
    GateVerdict verdict;
    Text text;
    double seconds, steps; /* between the warm-up and the last step */
    double growth_bytes;   /* of host memory in that time, by its slope; NAN if it cannot be told */
} GateFinding;

/* The monitor names the GPUs. The peak is not judged here. */
GateFinding gate_judge_growth(const Gate *gate, const Series *series, const Monitor *monitor);
