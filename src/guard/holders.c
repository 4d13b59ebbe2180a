#include "guard/holders.h"

#include <math.h>

#include "base/clock.h"
#include "guard/estimate.h"
#include "guard/inquiry.h"

#define MIN_ROOM_BYTES (24 * MIB)
/* In real seconds. A probe that has not begun after the second is waiting for the GIL. */
#define PATIENCE_S 7.0
#define START_PATIENCE_S 1.5
#define FRESH_S 30.0
/* A variable is a site's holder if it has this share of it. */
#define MIN_SHARE 0.3

typedef struct Holders {
    List found; /* of FoundHolder */
    double asked_s, found_s;
    double awaited_until_s; /* or 0 */
} Holders;

void holders_start(Job *job) {
    job->live->holders = must(calloc(1, sizeof(Holders)));
}

void holders_finish(Job *job) {
    found_holders_finish(&job->live->holders->found);
    free(job->live->holders);
}

bool holders_are_awaited(const Job *job) {
    return job->live && job->live->holders->awaited_until_s > 0;
}

void holders_ask(Job *job) {
    Live *live = job->live;
    ProbeLink *largest = NULL;
    FOR_EACH_ITEM (ProbeLink, link, &live->probes)
        if (!link_facts(link)->is_table_only &&
            (!largest || link_process(link)->footprint_bytes > link_process(largest)->footprint_bytes))
            largest = link;
    bool has_room = !(resource_cap(job_memory(job)) - job_memory(job)->used < MIN_ROOM_BYTES);
    if (!largest || !has_room || job->record->state != JOB_RUNNING || live->suspended || holders_are_awaited(job) ||
        inquiry_is_open(job) || link_ask_holders(largest) < 0)
        return;
    live->holders->asked_s = clock_now_s();
    live->holders->awaited_until_s = clock_now_s() + START_PATIENCE_S * clock_speed;
    estimate_begin_search(job);
}

static void stop_waiting(Job *job) {
    job->live->holders->awaited_until_s = 0;
    job_touch(job);
}

void holders_update(Job *job) {
    if (holders_are_awaited(job) && job->live->clock_s > job->live->holders->awaited_until_s)
        stop_waiting(job);
}

void holders_take_message(Job *job, ProbeMessage *message) {
    Holders *holders = job->live->holders;
    if (message->is_searching && holders_are_awaited(job))
        holders->awaited_until_s = holders->asked_s + PATIENCE_S * clock_speed;
    if (!message->has_holders)
        return;
    found_holders_finish(&holders->found);
    holders->found = message->holders;
    message->holders = (List){0};
    holders->found_s = clock_now_s();
    if (!holders_are_awaited(job))
        return;
    estimate_end_search(job);
    stop_waiting(job);
}

static const char *holder_of_cause(const Cause *cause, const Location *location) {
    return cause && locations_have(&cause->locations, location) ? cause->holder : NULL;
}

static const char *find_holder(const Job *job, const BreakdownSite *site) {
    const Location *location = site->locations.items[0];
    const char *name = holder_of_cause(job->record->cause, location);
    FOR_EACH_ITEM (Cause, cause, &job->record->earlier_causes)
        name = name ?: holder_of_cause(cause, location);
    if (name || !job->live)
        return name;
    double most = MIN_SHARE * site->bytes;
    FOR_EACH_ITEM (FoundHolder, holder, &job->live->holders->found) {
        for (size_t i = 0; i < holder->locations.count; i++) {
            if (holder->bytes_at[i] > most && locations_have(&(List){holder->locations.items + i, 1}, location)) {
                most = holder->bytes_at[i];
                name = holder->name;
            }
        }
    }
    return name;
}

void holders_name(const Job *job, Breakdown *breakdown) {
    for (size_t i = 0; breakdown && i < breakdown->sites.count; i++) {
        BreakdownSite *site = breakdown->sites.items[i];
        if (site->locations.count > 0)
            field_set_text(&site->holder, find_holder(job, site) ?: site->holder);
    }
}

void holders_list(const Job *job, Breakdown *breakdown) {
    const Holders *holders = job->live->holders;
    if (clock_now_s() - holders->found_s > FRESH_S * clock_speed)
        return;
    FOR_EACH_ITEM (FoundHolder, found, &holders->found)
        list_append(&breakdown->holders,
                    fields_copy(&holder_schema, &(Holder){found->name, fmin(found->bytes, breakdown->total_bytes)}));
}
