#include "trace/gate.h"

#include <errno.h>
#include <string.h>

#include "base/macros.h"
#include "detect/stats.h"

#define BLOCKS 8
#define LEAST_S 20.0
#define LEAST_STEPS 16
/* Without --warmup: this share of the time from the first step on, or of the whole run if there are no steps. */
#define WARMUP_SHARE 0.15
#define STEPLESS_WARMUP_SHARE 0.3
/* A script's last moments are for saving and tearing down. */
#define TAIL_SHARE 0.05
/* Python takes its heap in arenas of 1 MiB, and a healthy job adds a few as it settles. */
#define RESOLUTION MIB
#define LEAST_LEAK (3 * MIB)
#define LEAST_DESCRIPTORS 32

int gate_parse_growth(const char *text, Gate *gate, Error *error) {
    const char *slash = strchr(text, '/');
    bool is_per_step = slash && strcasecmp(slash + 1, "step") == 0;
    double unit_s = is_per_step ? 1 : slash ? duration_unit_seconds(slash + 1) : 0;
    char amount[64];
    Size size;
    snprintf(amount, sizeof amount, "%.*s", slash ? (int)(slash - text) : 0, text);
    if (unit_s == 0 || size_parse(amount, &size, error) < 0 || size.share > 0)
        return error_set(error, -EINVAL, "'%.60s' is not a rate; write it like 10K/step, 1M/s or 2G/h", text);
    gate->most_growth = size.bytes / unit_s;
    gate->is_per_step = is_per_step;
    return 0;
}

int gate_parse_warmup(const char *text, Gate *gate, Error *error) {
    char *unit;
    double steps = strtod(text, &unit);
    unit += strspn(unit, " ");
    gate->is_warmup_in_steps =
        unit > text && steps >= 0 && (strcasecmp(unit, "steps") == 0 || strcasecmp(unit, "step") == 0);
    gate->warmup = steps;
    return gate->is_warmup_in_steps || duration_parse(text, &gate->warmup, error) >= 0
               ? 0
               : error_set(error, -EINVAL, "'%.60s' is neither a time, like 30s, nor a count, like 100steps", text);
}

bool gate_is_set(const Gate *gate) {
    return gate->fails_on_leak || gate->most_growth > 0 || size_resolve(gate->most_peak, GIB) > 0;
}

/* The rows that are judged. */
typedef struct Stretch {
    const Series *series;
    double start_t, end_t, steps;
} Stretch;

static Stretch find_stretch(const Gate *gate, const Series *series) {
    double last_t = fmax(tape_last_t(&series->tape), 0), first_step_t = NAN, last_step_t = NAN, warm_t = INFINITY,
           last_step = 0;
    FOR_EACH_ON_TAPE (cursor, &series->tape) {
        Row row = tape_row(&cursor);
        first_step_t = isnan(first_step_t) && row.step > 0 ? row.t : first_step_t;
        last_step_t = row.step > last_step ? row.t : last_step_t;
        last_step = fmax(last_step, row.step);
        warm_t = row.step >= gate->warmup ? fmin(warm_t, row.t) : warm_t;
    }
    bool has_steps = last_step >= LEAST_STEPS;
    Stretch stretch = {series, .end_t = fmin(last_t * (1 - TAIL_SHARE), has_steps ? last_step_t : INFINITY)};
    stretch.start_t = gate->is_warmup_in_steps ? warm_t
                      : !isnan(gate->warmup)   ? gate->warmup
                      : has_steps              ? first_step_t + WARMUP_SHARE * (last_step_t - first_step_t)
                                               : STEPLESS_WARMUP_SHARE * last_t;
    double low = NAN, high = NAN;
    FOR_EACH_ON_TAPE (cursor, &series->tape) {
        Row row = tape_row(&cursor);
        if (row.t >= stretch.start_t && row.t <= stretch.end_t) {
            low = fmin(low, row.step);
            high = fmax(high, row.step);
        }
    }
    stretch.steps = fmax(high - low, 0);
    return stretch;
}

typedef struct Growth {
    double amount; /* over the stretch, at the slope of its blocks; NAN if some block has no sample */
    bool is_sustained;
} Growth;

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* `column` is a GPU's place, or one of these. */
enum { OF_HOST = -1, OF_DESCRIPTORS = -2 };

static double value_of(Row *row, int column) {
    if (column < 0)
        return column == OF_HOST ? row->memory : row->descriptors;
    /* Tensors tell more than the pool around them. */
    return isnan(*row_gpu_cell(row, (size_t)column, 1)) ? *row_gpu_cell(row, (size_t)column, 0)
                                                        : *row_gpu_cell(row, (size_t)column, 1);
}

/* The lowest quarter of a block is beneath its spikes, and above its false dips. */
static double floor_of(const Stretch *stretch, int column, int block) {
    double values[SERIES_MOST_ROWS], width = (stretch->end_t - stretch->start_t) / BLOCKS,
                                     from_t = stretch->start_t + block * width;
    size_t count = 0;
    FOR_EACH_ON_TAPE (cursor, &stretch->series->tape) {
        Row row = tape_row(&cursor);
        if (row.t >= from_t && row.t < from_t + width && !isnan(values[count] = value_of(&row, column)))
            count++;
    }
    qsort(values, count, sizeof *values, by_value);
    return count ? values[count / 4] : NAN;
}

static Growth measure(const Stretch *stretch, int column) {
    double places[BLOCKS], floors[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        places[i] = i;
        if (isnan(floors[i] = floor_of(stretch, column, i)))
            return (Growth){NAN, false};
    }
    /* A one-off step is in one third at most, and a cache that has filled is not in the last. */
    double slope = stats_slope(places, floors, BLOCKS).value;
    double thirds[] = {floors[2] - floors[0], floors[5] - floors[2], floors[7] - floors[5]};
    return (Growth){slope * BLOCKS, fmin(thirds[0], fmin(thirds[1], thirds[2])) > 0.6 * slope && slope > 0};
}

static Phrase rate_phrase(double bytes, const Stretch *stretch, bool per_step) {
    Phrase phrase;
    snprintf(
        phrase.text, sizeof phrase.text, per_step ? "%.30s per step" : "%.30s/h",
        size_phrase(fmax(bytes, 0) / (per_step ? stretch->steps : (stretch->end_t - stretch->start_t) / 3600)).text);
    return phrase;
}

static GateVerdict judge_memory(const Gate *gate, const Stretch *stretch, int column, const char *name, Text *finding) {
    Growth growth = measure(stretch, column);
    bool per_step = gate->most_growth > 0 ? gate->is_per_step : stretch->steps >= LEAST_STEPS;
    double allowed = gate->most_growth * (gate->is_per_step ? stretch->steps : stretch->end_t - stretch->start_t);
    if (isnan(growth.amount)) {
        text_append(finding, "; %s has gaps in its samples", name);
        return column == OF_HOST ? GATE_UNWATCHED : GATE_TOO_SHORT;
    }
    text_append(finding, "; %s grew by %s (%s)", name, size_phrase(fmax(growth.amount, 0)).text,
                rate_phrase(growth.amount, stretch, per_step).text);
    if (gate->most_growth > 0 && growth.amount > allowed + RESOLUTION) {
        text_append(finding, ", and --max-growth allows %s", rate_phrase(allowed, stretch, per_step).text);
        return GATE_LEAKED;
    }
    if (gate->fails_on_leak && growth.is_sustained && growth.amount >= LEAST_LEAK) {
        text_append(finding, ", all the way through");
        return GATE_LEAKED;
    }
    if (gate->most_growth == 0 || allowed >= RESOLUTION)
        return GATE_PASSED;
    text_append(finding, ", but --max-growth comes to only %s here, and less than 1 MiB cannot be told",
                size_phrase(allowed).text);
    return GATE_TOO_SHORT;
}

GateVerdict gate_judge_growth(const Gate *gate, const Series *series, const Monitor *monitor, Text *finding) {
    Stretch stretch = find_stretch(gate, series);
    double seconds = fmax(stretch.end_t - stretch.start_t, 0);
    text_append(finding, "%s and %.0f steps were left after the warm-up", duration_phrase(seconds).text, stretch.steps);
    if (seconds < LEAST_S || (gate->is_per_step && stretch.steps < LEAST_STEPS)) {
        text_append(finding, ", and it takes %.0f s%s", LEAST_S, gate->is_per_step ? " and 16 steps" : "");
        return GATE_TOO_SHORT;
    }
    GateVerdict verdict = judge_memory(gate, &stretch, OF_HOST, "host memory", finding);
    for (size_t i = 0; i < monitor->gpu_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "GPU %s", monitor->gpus[i]->device.text);
        GateVerdict its = judge_memory(gate, &stretch, (int)i, name, finding);
        verdict = its > verdict ? its : verdict;
    }
    Growth descriptors = measure(&stretch, OF_DESCRIPTORS);
    if (!gate->fails_on_leak || !descriptors.is_sustained || descriptors.amount < LEAST_DESCRIPTORS)
        return verdict;
    text_append(finding, "; it leaked %.0f descriptors", descriptors.amount);
    return GATE_LEAKED;
}
