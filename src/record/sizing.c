#include "record/sizing.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "record/run_growth.h"

#define HEADROOM 1.2
/* The pace of real jobs moves by this share, as in a forecast's range. */
#define RATE_UNCERTAINTY 0.3
/* A shorter run has too few samples to show its peak. */
#define MIN_RUN_S 2.0
/* It takes this long to say that a job does not grow, for a longer run than the one that was seen. */
#define MIN_FLAT_S 10.0
/* A whole run settles the need if its peak was this share of the highest. */
#define SETTLING_SHARE 0.9
/* A request for this many times the ceiling is a mistake, and no limit would mend it. */
#define ABSURD_FACTOR 16

typedef struct Sizing {
    const char *basis;
    double need, low, high;
    int runs;
    const char *doubt; /* why it is only a lower bound, or NULL */
    Text reason;
    RunGrowth growth;
} Sizing;

bool sizing_is_same_command(const Record *a, const Record *b) {
    return a->owner_uid == b->owner_uid && json_array_size(a->command) > 0 && json_equal(a->command, b->command) &&
           (!a->directory || !b->directory || strcmp(a->directory, b->directory) == 0);
}

/* Why its peak may be short of what the command needs, or NULL. */
static const char *doubt_about(const Record *record) {
    static const char *const endings[] = {[OUTCOME_SUCCESS] = NULL,
                                          [OUTCOME_FAILURE] = "it failed",
                                          [OUTCOME_SIGNAL] = "it was killed",
                                          [OUTCOME_OUT_OF_MEMORY] = "it ran out of memory",
                                          [OUTCOME_ENDED] = "it was ended early",
                                          [OUTCOME_UNKNOWN] = "it may not have run to its end"};
    const Outcome *outcome = record->outcome;
    if (outcome && outcome->kind != OUTCOME_SUCCESS)
        return endings[(size_t)outcome->kind < COUNT_OF(endings) ? outcome->kind : OUTCOME_UNKNOWN];
    if (record->uncounted_bytes > 0)
        return "files in /dev/shm that may be its own were not counted";
    if (run_seconds(&record->figures) < (outcome ? MIN_RUN_S : MIN_FLAT_S))
        return outcome ? "the run was too short" : "it has run for too short a time";
    return NULL;
}

/* An allocation that failed was needed too. */
static double peak_of(const Record *record, const ResourceFigures *resource) {
    const Outcome *outcome = record->outcome;
    bool was_refused =
        outcome && outcome->kind == OUTCOME_OUT_OF_MEMORY && outcome->requested_bytes > 0 &&
        resource == (outcome->gpu_verdict[0] ? run_fullest_gpu(&record->figures) : run_resource(&record->figures, ""));
    return fmax(resource->peak, was_refused ? fmax(resource->used, 0) + outcome->requested_bytes : NAN);
}

static bool has_died_of_memory(const Record *record) {
    return (record->outcome && record->outcome->kind == OUTCOME_OUT_OF_MEMORY) ||
           (record->ended_by != ENDED_BY_ITSELF && record->ended_by != ENDED_BY_REQUEST);
}

/* What has been mended since must not set the size. */
static bool is_outdated(const Record *other, const ResourceFigures *its, const Sizing *latest) {
    return !latest->doubt && latest->growth.per_s == 0 &&
           (run_growth(&other->figures, its).per_s > 0 || has_died_of_memory(other));
}

/* A GPU's number changes from run to run, so an earlier run counts with its fullest. */
static void take_peaks(Sizing *sizing, const List *earlier, bool is_gpu) {
    const Sizing latest = *sizing;
    double settled = sizing->doubt ? 0 : sizing->need;
    int outdated = 0;
    FOR_EACH_ITEM (Record, other, earlier) {
        const ResourceFigures *its = is_gpu ? run_fullest_gpu(&other->figures) : run_resource(&other->figures, "");
        if (!its || !(its->peak > 0))
            continue;
        if (is_outdated(other, its, &latest)) {
            outdated++;
            continue;
        }
        sizing->runs++;
        if (!doubt_about(other))
            settled = fmax(settled, its->peak);
        if (!(its->peak <= sizing->need)) {
            sizing->need = its->peak;
            sizing->doubt = "the run with the highest peak was cut short";
        }
    }
    if (settled >= SETTLING_SHARE * sizing->need)
        sizing->doubt = NULL;
    if (isnan(sizing->need))
        text_append(&sizing->reason, "Its memory was never sampled.");
    else if (sizing->runs > 1)
        text_append(&sizing->reason, "That is the highest peak of %d runs of this command.", sizing->runs);
    else
        text_append(&sizing->reason, "That is the peak of 1 run.");
    if (outdated > 0)
        text_append(&sizing->reason, " Left out: %d earlier, which grew or ran out of memory.", outdated);
}

static double steps_of(const Figures *figures) {
    return isnan(figures->steps_taken) ? figures->step : figures->steps_taken;
}

static Phrase horizon_phrase(Horizon horizon) {
    Phrase phrase = duration_phrase(horizon.seconds);
    if (!isnan(horizon.steps))
        snprintf(phrase.text, sizeof phrase.text, "%.0f steps", horizon.steps);
    return phrase;
}

static void project(Sizing *sizing, const Figures *figures, const ResourceFigures *resource, Horizon horizon) {
    bool by_steps = !isnan(horizon.steps);
    double more = by_steps ? sizing->growth.per_step * (horizon.steps - steps_of(figures))
                           : sizing->growth.per_s * (horizon.seconds - run_seconds(figures));
    /* A spike at start-up stays as high as it was, and the growth does not come on top of it. */
    double level = isnan(resource->late_peak) ? resource->peak : resource->late_peak;
    double spike = resource->peak > level + RUN_MIN_GROWTH ? resource->peak : 0;
    sizing->basis = "growth";
    sizing->need = fmax(level + more, spike);
    sizing->low = fmax(level + more - RATE_UNCERTAINTY * fabs(more), spike);
    sizing->high = fmax(level + more + RATE_UNCERTAINTY * fabs(more), spike);
    text_append(&sizing->reason, "It held %s after %s and grows by %s, so %s take%s %s to %s.", size_phrase(level).text,
                horizon_phrase((Horizon){by_steps ? steps_of(figures) : NAN, run_seconds(figures)}).text,
                run_growth_phrase(&sizing->growth, by_steps).text, horizon_phrase(horizon).text, by_steps ? "" : "s",
                size_phrase(sizing->low).text, size_phrase(sizing->high).text);
    if (strcmp(resource->shape, "accelerating") == 0 && more > 0)
        sizing->doubt = "it grows ever faster";
}

static bool is_longer(const Figures *figures, Horizon horizon) {
    return horizon.seconds > run_seconds(figures) || horizon.steps > fmax(steps_of(figures), 0);
}

static int size_resource(const Record *record, const ResourceFigures *resource, const List *earlier, Horizon horizon,
                         Sizing *ret, Error *error) {
    const Figures *figures = &record->figures;
    RunGrowth growth = run_growth(figures, resource);
    Sizing sizing = {"peak", peak_of(record, resource), NAN, NAN, 1, doubt_about(record), {""}, growth};
    bool has_horizon = !isnan(horizon.steps) || !isnan(horizon.seconds), grows = growth.per_s > 0;
    bool can_project = grows && has_horizon && (isnan(horizon.steps) || growth.per_step * steps_of(figures) > 0);
    if (grows && has_horizon && !can_project && isnan(growth.plateau)) {
        error_set(error, -EINVAL, "%s grows, but not from one step to the next that was counted; use --for TIME",
                  record->id);
        return -EINVAL;
    }
    if (can_project)
        project(&sizing, figures, resource, horizon);
    if (can_project ? growth.plateau < sizing.need : !isnan(growth.plateau)) {
        sizing =
            (Sizing){"plateau", fmax(growth.plateau, resource->peak), NAN, NAN, 1, doubt_about(record), {""}, growth};
        text_append(&sizing.reason, "It is still filling, from a peak of %s so far, and levels off there.",
                    size_phrase(resource->peak).text);
    } else if (!can_project) {
        if (grows && !record->outcome)
            sizing.doubt = "it is still growing";
        take_peaks(&sizing, earlier, resource->kind == RESOURCE_GPU);
        if (grows)
            text_append(&sizing.reason, " It grows by %s, so a longer run needs more.",
                        run_growth_phrase(&growth, true).text);
        else if (is_longer(figures, horizon) && (isnan(growth.per_s) || run_judged_s(figures) < MIN_FLAT_S))
            sizing.doubt = "the run was too short to tell whether it grows";
        else if (growth.per_s == 0)
            text_append(&sizing.reason, " It did not grow.");
    }
    if (sizing.doubt && !isnan(sizing.need))
        text_append(&sizing.reason, " This is a lower bound, since %s.", sizing.doubt);
    *ret = sizing;
    return 0;
}

static double limit_of(const Sizing *sizing) {
    return size_round_up(fmax(HEADROOM * sizing->need, sizing->high));
}

static json_t *describe(const Sizing *sizing, const char *device) {
    double limit = limit_of(sizing);
    json_t *object = json_pack(
        "{s:o, s:o, s:o, s:o, s:s?, s:b, s:i, s:s, s:s}", "need_bytes", json_whole(sizing->need), "low_bytes",
        json_whole(sizing->low), "high_bytes", json_whole(sizing->high), "limit_bytes", json_whole(limit), "limit",
        isnan(limit) ? NULL : size_as_typed(limit).text, "is_lower_bound", sizing->doubt || isnan(sizing->need), "runs",
        sizing->runs, "basis", sizing->basis, "reason", sizing->reason.text);
    if (*device)
        json_object_set_new(object, "device", json_text(device));
    return object;
}

/* For the last lines of `run`. */
static Text advise(const Record *record, const Sizing *sizing, const ResourceFigures *resource) {
    const char *flag = resource->kind == RESOURCE_GPU ? "--gpu-limit" : "--limit";
    Text text = {""};
    Phrase limit = size_as_typed(limit_of(sizing)), need = size_phrase(sizing->need);
    bool is_filling = strcmp(sizing->basis, "plateau") == 0;
    if (isnan(sizing->need) ||
        (record->outcome && record->outcome->requested_bytes > ABSURD_FACTOR * resource->ceiling))
        return text;
    if (is_filling)
        text_append(&text, "It levels off near %s%s ", need.text, sizing->doubt ? "," : ".");
    if (sizing->doubt && is_filling)
        text_append(&text, "and may need more, since %s: try %s %s.", sizing->doubt, flag, limit.text);
    else if (sizing->doubt)
        text_append(&text, "It needs at least %s, and maybe more, since %s: try %s %s.", need.text, sizing->doubt, flag,
                    limit.text);
    else
        text_append(&text, "Next time, %s %s would suit it%s", flag, limit.text,
                    sizing->runs > 1 ? ", going by " : ".");
    if (!sizing->doubt && sizing->runs > 1)
        text_append(&text, "%d runs.", sizing->runs);
    if (!is_filling && sizing->growth.per_s > 0)
        text_append(&text, " For a longer run: leakbrake size %s %s", record->id,
                    sizing->growth.per_step > 0 ? "--steps N" : "--for TIME");
    return text;
}

/* Whether it was ended for that GPU, or leaks on it. */
static bool is_about_gpu(const Record *record, const ResourceFigures *gpu) {
    const Alert *last = list_last(&record->alerts);
    if (record->outcome && record->outcome->gpu_verdict[0])
        return gpu == run_fullest_gpu(&record->figures);
    return last && last->state != ALERT_RESOLVED && strcmp(last->device.text, gpu->device.text) == 0;
}

int sizing_make(const Record *record, const List *earlier, Horizon horizon, json_t **ret, Error *error) {
    const ResourceFigures *host = run_resource(&record->figures, "");
    Sizing sizing;
    if (!host)
        return error_set(error, -EBUSY, "%s has no figures", record->id);
    int r = size_resource(record, host, earlier, horizon, &sizing, error);
    if (r < 0)
        return r;
    json_auto_t *answer = describe(&sizing, ""), *gpus = json_array();
    Text advice = advise(record, &sizing, host);
    FOR_EACH_ITEM (ResourceFigures, gpu, &record->figures.resources) {
        if (gpu->kind != RESOURCE_GPU || !(gpu->peak > 0))
            continue;
        if ((r = size_resource(record, gpu, earlier, horizon, &sizing, error)) < 0)
            return r;
        json_array_append_new(gpus, describe(&sizing, gpu->device.text));
        if (is_about_gpu(record, gpu))
            advice = advise(record, &sizing, gpu);
    }
    json_object_update_new(answer, json_pack("{s:s, s:o, s:O, s:s}", "job_id", record->id, "name",
                                             json_text(record->name), "gpus", gpus, "advice", advice.text));
    *ret = json_incref(answer);
    return 0;
}
