#include "guard/trim.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"

/* A job is asked from this share of its cap on, well before a checkpoint or a throttle, if this share of it is freed
 * heap. */
#define NEAR_CAP_SHARE_FOR_TRIM 0.7
#define MIN_FREED_SHARE 0.2
#define MIN_INTERVAL_S 10.0
/* malloc goes on counting trimmed heap as free. So after a trim that returns less than this share, the interval
 * doubles. */
#define USEFUL_SHARE 0.02
#define MAX_INTERVAL_S 320.0
#define PATIENCE_S 8.0

typedef struct Asked {
    const ProbeLink *link;
    double anonymous; /* of its process, before */
} Asked;

typedef struct Trim {
    List asked;
    bool is_requested;
    double asked_s, interval_s;
    double returned_bytes;
} Trim;

void trim_start(Job *job) {
    job->live->trim = must(malloc(sizeof(Trim)));
    *job->live->trim = (Trim){.asked_s = -INFINITY, .interval_s = MIN_INTERVAL_S, .returned_bytes = NAN};
}

void trim_finish(Job *job) {
    list_finish(&job->live->trim->asked);
    free(job->live->trim);
}

bool trim_is_open(const Job *job) {
    return job->live && job->live->trim->asked.count > 0;
}

double trim_returned_bytes(const Job *job) {
    return job->live ? job->live->trim->returned_bytes : NAN;
}

/* NAN if it has gone. */
static double anonymous_of(Job *job, const ProbeLink *link) {
    Member *member = tree_find(&job->live->tree, link_pid(link));
    Process process = member ? member->process : PROCESS_NONE; /* a copy, since the tree must see each change itself */
    return member && process_refresh_status(&process) >= 0 ? process.status.anonymous + process.status.swapped : NAN;
}

static void ask(Job *job, bool is_requested) {
    Trim *trim = job->live->trim;
    *trim = (Trim){trim->asked, is_requested, clock_now_s(), trim->interval_s, NAN};
    FOR_EACH_ITEM (ProbeLink, link, &job->live->probes) {
        Asked asked = {link, anonymous_of(job, link)};
        if ((is_requested || link_facts(link)->freed_heap_bytes > 0) && link_trim(link) >= 0)
            list_append(&trim->asked, memcpy(must(malloc(sizeof asked)), &asked, sizeof asked));
    }
}

static void conclude(Job *job) {
    Trim *trim = job->live->trim;
    bool is_useful = trim->returned_bytes > USEFUL_SHARE * job_memory(job)->used;
    trim->interval_s = is_useful ? MIN_INTERVAL_S : fmin(2 * trim->interval_s, MAX_INTERVAL_S);
    if (is_useful || (trim->is_requested && !isnan(trim->returned_bytes)))
        job_event(job, EVENT_TRIM, "has given %s of freed heap back to the system, %s",
                  size_phrase(trim->returned_bytes).text,
                  trim->is_requested ? "on request" : "since it was running short");
    else if (trim->is_requested)
        job_touch(job);
}

static void close_one(Job *job, const ProbeLink *link, bool has_answered) {
    Trim *trim = job->live->trim;
    for (size_t i = 0; i < trim->asked.count; i++) {
        if (((Asked *)trim->asked.items[i])->link != link)
            continue;
        AUTO_FREE Asked *asked = list_remove(&trim->asked, i);
        if (has_answered)
            trim->returned_bytes = fmax(trim->returned_bytes, 0) + fmax(asked->anonymous - anonymous_of(job, link), 0);
        if (trim->asked.count == 0)
            conclude(job);
        return;
    }
}

void trim_take_answer(Job *job, const ProbeLink *link) {
    close_one(job, link, true);
    job_look_at(job, 0);
}

void trim_forget_probe(Job *job, const ProbeLink *link) {
    close_one(job, link, false);
}

void trim_update(Job *job) {
    Trim *trim = job->live->trim;
    const Resource *memory = job_memory(job);
    double waited_s = job->live->clock_s - trim->asked_s, freed = 0;
    while (trim_is_open(job) && waited_s > PATIENCE_S * clock_speed)
        trim_forget_probe(job, ((Asked *)list_last(&trim->asked))->link);
    if (!(memory->used > NEAR_CAP_SHARE_FOR_TRIM * resource_cap(memory)) || waited_s < trim->interval_s ||
        trim_is_open(job) || job->options.dry_run || job->options.no_trim || job->record->state >= JOB_PAUSED)
        return;
    FOR_EACH_ITEM (ProbeLink, link, &job->live->probes)
        freed += link_facts(link)->freed_heap_bytes;
    if (freed > MIN_FREED_SHARE * memory->used)
        ask(job, false);
}

int trim_request(Job *job, Error *error) {
    const char *id = job->record->id;
    if (!job->live || job->record->state >= JOB_PAUSED || job->live->suspended)
        return error_set(error, -EBUSY, "%s is %s, and only a job that runs can give heap back", id,
                         job->live && job->record->state < JOB_PAUSED ? "stopped" : job_state_name(job->record->state));
    if (job->options.dry_run || job->options.no_trim)
        return error_set(error, -EBUSY, "%s has %s", id, job->options.no_trim ? "--no-trim" : "--dry-run");
    if (trim_is_open(job))
        job->live->trim->is_requested = true;
    else
        ask(job, true);
    return trim_is_open(job) ? 0
                             : error_set(error, -EBUSY,
                                         "%s has no probe that could do it; start its Python with `leakbrake run`", id);
}
