#include "series/gate.h"

#include <errno.h>
#include <string.h>

#include "base/macros.h"

#define MIN_S 20.0
#define MIN_STEPS 16
/* Without --warmup: this share of the time from the first step on, or of the whole run if there are no steps. */
#define WARMUP_SHARE 0.15
#define STEPLESS_WARMUP_SHARE 0.3
/* A script's last moments are for saving and tearing down. */
#define TAIL_SHARE 0.05
/* Python takes its heap in arenas of 1 MiB, and a healthy job adds a few as it settles. */
#define RESOLUTION MIB
#define MIN_LEAK (3 * MIB)
#define MIN_DESCRIPTORS 32
/* In a part of a run, malloc's own slack can rise evenly by chance, by some tens of MiB. */
#define MIN_LATE_LEAK (30 * MIB)
#define NOTABLE_REST_S 5.0

static bool is_unit_of_steps(const char *unit) {
    unit += strspn(unit, " ");
    return strcasecmp(unit, "steps") == 0 || strcasecmp(unit, "step") == 0;
}

int gate_parse_growth(const char *text, Gate *gate, Error *error) {
    const char *slash = strchr(text, '/');
    bool is_per_step = slash && is_unit_of_steps(slash + 1);
    double unit_s = is_per_step ? 1 : slash ? duration_unit_seconds(slash + 1) : 0;
    char amount[64];
    Size size;
    snprintf(amount, sizeof amount, "%.*s", slash ? (int)(slash - text) : 0, text);
    if (unit_s == 0 || size_parse(amount, &size, error) < 0 || size.share > 0)
        return error_set(error, -EINVAL, "'%.60s' is not a rate; write it like 10K/step, 1M/s or 2G/h", text);
    gate->max_growth = size.bytes / unit_s;
    gate->is_per_step = is_per_step;
    return 0;
}

int gate_parse_warmup(const char *text, Gate *gate, Error *error) {
    size_t digits = strspn(text, "0123456789");
    gate->is_warmup_in_steps = digits > 0 && is_unit_of_steps(text + digits);
    gate->warmup = strtod(text, NULL);
    return gate->is_warmup_in_steps || duration_parse(text, &gate->warmup, error) >= 0
               ? 0
               : error_set(error, -EINVAL, "'%.60s' is neither a time, like 30s, nor a count, like 100steps", text);
}

bool gate_is_set(const Gate *gate) {
    return gate->has_baseline || gate->fails_on_leak || gate->max_growth > 0 || size_resolve(gate->max_peak, GIB) > 0;
}

static Phrase rate_phrase(double bytes, const Window *window, bool per_step) {
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, per_step ? "%.30s per step" : "%.30s/h",
             size_phrase(fmax(bytes, 0) / (per_step ? window->steps : window_seconds(window) / 3600)).text);
    return phrase;
}

static GateVerdict judge_memory(const Gate *gate, const Window *window, int column, const char *name, Text *finding) {
    Growth growth = window_growth(window, column);
    bool per_step = gate->max_growth > 0 ? gate->is_per_step : window->steps >= MIN_STEPS;
    double allowed = gate->max_growth * (gate->is_per_step ? window->steps : window_seconds(window));
    if (isnan(growth.amount)) {
        text_append(finding, "; %s has gaps in its samples", name);
        return column == OF_HOST ? GATE_UNWATCHED : GATE_TOO_SHORT;
    }
    bool is_late = !growth.is_sustained && growth.late_amount >= MIN_LATE_LEAK;
    double amount = is_late ? fmax(growth.amount, growth.late_amount) : growth.amount;
    text_append(finding, "; %s grew by %s (%s)", name, size_phrase(fmax(amount, 0)).text,
                rate_phrase(amount, window, per_step).text);
    if (gate->max_growth > 0 && amount > allowed + RESOLUTION) {
        text_append(finding, ", and --max-growth allows %s", rate_phrase(allowed, window, per_step).text);
        return GATE_LEAKED;
    }
    if (gate->fails_on_leak && growth.is_sustained && amount >= MIN_LEAK) {
        text_append(finding, ", all the way through");
        return GATE_LEAKED;
    }
    if (gate->fails_on_leak && is_late) {
        bool is_proven = growth.late_s >= MIN_S;
        text_append(finding, ", evenly through the last %s%s", duration_phrase(growth.late_s).text,
                    is_proven ? "" : "; only a longer run can tell whether that stops");
        return is_proven ? GATE_LEAKED : GATE_TOO_SHORT;
    }
    if (gate->max_growth == 0 || allowed >= RESOLUTION)
        return GATE_PASSED;
    text_append(finding, ", but --max-growth comes to only %s here, and less than 1 MiB cannot be told",
                size_phrase(allowed).text);
    return GATE_TOO_SHORT;
}

static GateVerdict judge_window(const Gate *gate, const Window *window, const Monitor *monitor, Text *finding) {
    GateVerdict verdict = judge_memory(gate, window, OF_HOST, "host memory", finding);
    for (size_t i = 0; i < monitor->gpu_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "GPU %s", monitor->gpus[i]->device.text);
        GateVerdict its = judge_memory(gate, window, (int)i, name, finding);
        verdict = its > verdict ? its : verdict;
    }
    Growth descriptors = window_growth(window, OF_DESCRIPTORS);
    if (!gate->fails_on_leak || !descriptors.is_sustained || descriptors.amount < MIN_DESCRIPTORS)
        return verdict;
    text_append(finding, "; it leaked %.0f descriptors", descriptors.amount);
    return GATE_LEAKED;
}

/* What follows the last step has no rate per step, and is judged by itself. */
static GateVerdict judge_rest(const Gate *gate, const Window *rest, const Monitor *monitor, Text *finding) {
    Gate stepless = *gate;
    stepless.max_growth = gate->is_per_step ? 0 : gate->max_growth;
    if (window_seconds(rest) < NOTABLE_REST_S)
        return GATE_PASSED;
    text_append(finding, ". %s more came after the last step", duration_phrase(window_seconds(rest)).text);
    if (window_seconds(rest) >= MIN_S)
        return judge_window(&stepless, rest, monitor, finding) == GATE_LEAKED ? GATE_LEAKED : GATE_PASSED;
    text_append(finding, ", and are left out");
    return GATE_PASSED;
}

Window gate_window(const Gate *gate, const Series *series, const Course *course) {
    bool has_steps = course->steps >= MIN_STEPS;
    double start_t = gate->is_warmup_in_steps ? course->warm_t
                     : !isnan(gate->warmup)   ? gate->warmup
                     : has_steps ? course->first_step_t + WARMUP_SHARE * (course->last_step_t - course->first_step_t)
                                 : STEPLESS_WARMUP_SHARE * course->end_t;
    double end_t = course->end_t * (1 - TAIL_SHARE);
    return window_of(series, start_t, has_steps ? fmin(course->last_step_t, end_t) : end_t);
}

double gate_leak_rate(const Window *window, int column) {
    Growth growth = window_growth(window, column);
    if (growth.is_sustained && growth.amount >= MIN_LEAK)
        return growth.amount / window_seconds(window);
    return isnan(growth.amount) ? NAN : growth.late_amount >= MIN_LATE_LEAK ? growth.late_rate : 0;
}

GateFinding gate_judge_growth(const Gate *gate, const Series *series, const Monitor *monitor) {
    Course course = course_of(series, gate->is_warmup_in_steps ? gate->warmup : 0);
    Window window = gate_window(gate, series, &course);
    Window rest = window_of(series, fmax(window.end_t, window.start_t), course.end_t * (1 - TAIL_SHARE));
    GateFinding found = {.seconds = window_seconds(&window), .steps = window.steps, .growth_bytes = NAN};
    text_append(&found.text, "%s", duration_phrase(found.seconds).text);
    if (course.steps > 0 || gate->is_per_step)
        text_append(&found.text, " and %.0f steps", found.steps);
    text_append(&found.text, " were left after the warm-up");
    if (found.seconds < MIN_S || (gate->is_per_step && found.steps < MIN_STEPS)) {
        text_append(&found.text, ", and it takes %.0f s%s", MIN_S, gate->is_per_step ? " and 16 steps" : "");
        found.verdict = GATE_TOO_SHORT;
    } else {
        found.verdict = judge_window(gate, &window, monitor, &found.text);
        found.growth_bytes = window_growth(&window, OF_HOST).amount;
    }
    if (judge_rest(gate, &rest, monitor, &found.text) == GATE_LEAKED)
        found.verdict = GATE_LEAKED;
    return found;
}
