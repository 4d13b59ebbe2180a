#include "cli/selection.h"

#include <math.h>
#include <string.h>

#include "base/paths.h"

const char *const selection_orders[] = {"start", "end", "name", "user", "peak", "memory", "limit", "urgency"};

static bool is_wanted(const json_t *job, const Arguments *arguments) {
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(arguments->settings, "labels"), key, value)
        if (!json_equal(value, json_object_get(json_object_get(job, "labels"), key)))
            return false;
    return !arguments->user || json_text_is(job, "user", arguments->user) ||
           strcmp(path_format("%.0f", json_get_number(job, "owner_uid")).text, arguments->user) == 0;
}

void selection_filter(json_t *jobs, const Arguments *arguments) {
    json_auto_t *all = must(json_copy(jobs));
    size_t index;
    json_t *job;
    json_array_clear(jobs);
    json_array_foreach (all, index, job)
        if (is_wanted(job, arguments))
            json_array_append(jobs, job);
}

static double calm_of(const json_t *job) {
    static const char *const verdicts[] = {"runaway", "leak", "growing"};
    if (json_text_is(job, "state", "finished"))
        return 1e13 - json_get_number(job, "finished_unix_s");
    int verdict = text_find(json_get_text(job, "verdict"), verdicts, COUNT_OF(verdicts));
    return (json_text_is(job, "state", "running") ? verdict < 0 ? 4 : verdict + 1 : 0) * 1e11 +
           (verdict < 0 ? json_get_number(job, "started_unix_s") : fmin(json_get_number(job, "eta_s"), 1e10));
}

/* The lowest comes first, so sizes are negative. What is not known comes last. */
static double rank_of(const json_t *job, const char *order) {
    double rank = strcmp(order, "urgency") == 0            ? calm_of(job)
                  : strcmp(order, "end") == 0              ? json_get_number(job, "finished_unix_s")
                  : strcmp(order, "peak") == 0             ? -json_get_number(job, "peak_bytes")
                  : strcmp(order, "limit") == 0            ? -json_get_number(job, "limit_bytes")
                  : strcmp(order, "memory") != 0           ? 0
                  : json_text_is(job, "state", "finished") ? NAN
                                                           : -json_get_number(job, "mem_bytes");
    return fmin(rank, INFINITY);
}

static int compare(const void *left, const void *right, void *order) {
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    int by_text = strverscmp(json_get_text(a, order), json_get_text(b, order)); /* a name or a user */
    double x = rank_of(a, order), y = rank_of(b, order);
    if (x == y) {
        x = json_get_number(a, "started_unix_s");
        y = json_get_number(b, "started_unix_s");
    }
    return by_text ?: (x > y) - (x < y);
}

json_t *selection_sort(const json_t *jobs, const char *order) {
    size_t count = json_array_size(jobs);
    AUTO_FREE json_t **items = must(calloc(count + 1, sizeof(json_t *)));
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(jobs, i);
    qsort_r(items, count, sizeof(json_t *), compare, (void *)order);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, items[i]);
    return sorted;
}
