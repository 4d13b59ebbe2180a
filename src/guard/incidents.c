#include "guard/incidents.h"

#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "guard/gpu_verdict.h"
#include "guard/kernel_kills.h"
#include "guard/top.h"

/* Of each kind, so that a job that does it on purpose does not fill its own output. */
#define MAX_EVENTS 3
/* Programs kill small helpers of their own, as at a timeout. A worker with either of these is worth an event. */
#define MIN_WORKER_BYTES (64 * MIB)
#define MIN_WORKER_SHARE 0.2
/* The first worker to die is the cause, and its parent then kills the rest. */
#define FIRST_DEATH_S 10.0
/* In real seconds. A job that is still running so long after an allocation has failed has caught the error. */
#define SURVIVAL_S 5.0

#define SHARED_MEMORY_ADVICE "Give it a larger /dev/shm (Docker's --shm-size), or fewer workers and smaller batches."

typedef struct Incidents {
    const Registry *registry;
    double failed_s, overextended_s; /* of the latest that were taken */
    double gpu_failures;
    double untold_unix_s; /* of a failure that has had no event yet, or 0 */
    bool is_untold_on_gpu;
    pid_t dead_child;
    unsigned failure_events, worker_events;
} Incidents;

void incidents_start(Guard *guard, Job *job) {
    job->live->incidents = must(malloc(sizeof(Incidents)));
    *job->live->incidents = (Incidents){.registry = &guard->registry};
}

void incidents_finish(Job *job) {
    free(job->live->incidents);
}

static void note_failure(Incidents *state, double at_unix_s, bool is_on_gpu) {
    state->untold_unix_s = state->untold_unix_s ?: at_unix_s;
    state->is_untold_on_gpu = is_on_gpu;
}

void incidents_update(Job *job, bool has_ended) {
    Incidents *state = job->live->incidents;
    const List *incidents = &job->record->incidents;
    double at_unix_s = state->untold_unix_s;
    if (at_unix_s == 0 || (!has_ended && clock_unix_s() - at_unix_s < SURVIVAL_S))
        return;
    state->untold_unix_s = 0;
    bool is_fatal = incident_since(incidents, state->is_untold_on_gpu ? INCIDENT_GPU_ERROR : INCIDENT_MEMORY_ERROR,
                                   at_unix_s - SURVIVAL_S);
    if (is_fatal || state->failure_events++ >= MAX_EVENTS)
        return;
    if (state->is_untold_on_gpu)
        job_event(job, EVENT_ALLOCATION_FAILED, "has asked for more GPU memory than there was");
    else
        job_event(job, EVENT_ALLOCATION_FAILED, "has asked for more memory than it could get: %s",
                  incident_since(incidents, INCIDENT_FAILED_ALLOCATION, 0)->text);
}

static void append_place(Text *text, const List *locations) {
    const Location *first = locations->count > 0 ? locations->items[0] : NULL;
    if (first)
        text_append(text, " at %.100s:%d", basename(first->file), first->line);
}

static void take_error(Job *job, const UncaughtError *error) {
    List *incidents = &job->record->incidents;
    Text text = {""};
    if (error->lack == LACKS_NOTHING || (error->lack == LACKS_HOST && isnan(error->requested)))
        text_append(&text, "nothing caught its %s", error->type);
    else if (isnan(error->requested))
        text_append(&text, "an allocation failed");
    else
        text_append(&text, "an allocation of %s failed", size_phrase(error->requested).text);
    append_place(&text, &error->locations);
    if (error->shape[0])
        text_append(&text, ", for %s", error->shape);
    if (error->lack == LACKS_SHARED)
        text_append(&text, ", since /dev/shm was full");
    if (error->lack == LACKS_SHARED && error->capacity > 0)
        text_append(&text, " (it has %s)", size_phrase(error->capacity).text);
    IncidentKind kind = error->lack == LACKS_NOTHING ? INCIDENT_EXCEPTION
                        : error->lack == LACKS_GPU   ? INCIDENT_GPU_ERROR
                                                     : INCIDENT_MEMORY_ERROR;
    Incident *incident = incident_add(incidents, kind, text.text);
    incident->requested_bytes = error->requested;
    locations_add_all(&incident->locations, &error->locations);
    if (error->lack == LACKS_GPU)
        gpu_verdict_explain(job->live->incidents->registry, job, error, incident);
    else if (error->lack == LACKS_SHARED)
        field_set_text(&incident->advice, SHARED_MEMORY_ADVICE);
    else if (error->shape[0] && error->requested > job_total_memory(job))
        field_set_text(&incident->advice,
                       "That is more than the job could ever have. If the shape is not the one that you "
                       "meant, look for a broadcast between (n, 1) and (n,).");
}

static void take_dead_child(Job *job, pid_t pid, int signal) {
    Incidents *state = job->live->incidents;
    Record *record = job->record;
    Departure child = tree_find_departure(&job->live->tree, pid);
    if (pid == state->dead_child || record->was_signalled) /* a parent may look at a status more than once */
        return;
    state->dead_child = pid;
    Text worker = {""};
    text_append(&worker, "its worker %s%s(PID %d", child.name, child.pid ? " " : "", pid);
    if (child.rank >= 0)
        text_append(&worker, ", rank %d", child.rank);
    if (child.largest_size > 0)
        text_append(&worker, ", which had reached %s", size_phrase(child.largest_size).text);
    text_append(&worker, ")");
    bool is_large = child.largest_size >= fmin(MIN_WORKER_BYTES, MIN_WORKER_SHARE * job_memory(job)->peak);
    if (signal == SIGKILL && (!is_large || kernel_kills_explain_worker(job, worker.text)))
        return;
    if (incident_since(&record->incidents, INCIDENT_DEAD_WORKER, clock_unix_s() - FIRST_DEATH_S))
        return;
    Text text = {""};
    text_append(&text, "%s died of %s", worker.text, signal_phrase(signal).text);
    incident_add(&record->incidents, INCIDENT_DEAD_WORKER, text.text)->signal = signal;
    top_keep_end(job);
    if (state->worker_events++ < MAX_EVENTS)
        job_event(job, EVENT_WORKER_DIED, "has lost a process: %s", text.text);
}

void incidents_take_message(Job *job, const ProbeLink *link, const ProbeMessage *message) {
    Incidents *state = job->live->incidents;
    if (message->error.type[0])
        take_error(job, &message->error);
    if (message->dead_child)
        take_dead_child(job, message->dead_child, message->child_signal);
    if (link_facts(link)->gpu_failures <= state->gpu_failures)
        return;
    state->gpu_failures = link_facts(link)->gpu_failures;
    note_failure(state, clock_unix_s(), true);
}

static Incident *add_shortage(Job *job, IncidentKind kind, const Shortage *shortage, const char *lead,
                              const char *rest) {
    Incident *incident = incident_add(&job->record->incidents, kind, NULL);
    incident->at_unix_s -= fmax(clock_seconds(CLOCK_MONOTONIC) - shortage->at_s, 0);
    incident->requested_bytes = shortage->bytes;
    for (size_t i = 0; i < HELD_MAX_LINES; i++)
        locations_add(&incident->locations, shortage->lines[i].file, shortage->lines[i].line);
    Text text = {""};
    text_append(&text, lead, size_phrase(shortage->bytes).text);
    if (shortage->native.function[0])
        text_append(&text, " in %s", shortage->native.function);
    append_place(&text, &incident->locations);
    text_append(&text, "%s", rest);
    field_set_text(&incident->text, text.text);
    return incident;
}

void incidents_take_shortages(Job *job, const Held *held) {
    Incidents *state = job->live->incidents;
    if (held->overextended.at_s > state->overextended_s) {
        state->overextended_s = held->overextended.at_s;
        Text rest = {""};
        text_append(&rest, ", and /dev/shm had no room for it (it has %s)",
                    size_phrase(held->overextended.capacity).text);
        Incident *incident =
            add_shortage(job, INCIDENT_OVEREXTENDED, &held->overextended, "%s of shared memory was mapped", rest.text);
        field_set_text(&incident->advice, SHARED_MEMORY_ADVICE);
    }
    if (held->failed.at_s <= state->failed_s)
        return;
    state->failed_s = held->failed.at_s;
    const Incident *incident =
        add_shortage(job, INCIDENT_FAILED_ALLOCATION, &held->failed, "an allocation of %s failed", "");
    note_failure(state, incident->at_unix_s, false);
}
