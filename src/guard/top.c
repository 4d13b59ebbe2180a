#include "guard/top.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "diagnose/reader.h"
#include "guard/estimate.h"
#include "guard/holders.h"
#include "guard/measured.h"
#include "guard/piles.h"
#include "record/post_mortem.h"

/* The tables are read after this share of the job's age, within these bounds. The store then gets what has changed. */
#define AGE_SHARE 0.1
#define MIN_INTERVAL_S 1.0
#define MAX_INTERVAL_S 12.0
/* A peak, or a size worth saving, is new if it differs by this much. */
#define NEW_SHARE 0.02
#define MIN_NEW_BYTES MIB
/* In real seconds: the rest after a reading for each of its tables, and how long one may take. */
#define REST_PER_TABLE_S 0.005
#define PATIENCE_S 3.0
#define MAX_READINGS 8
#define EXPLAIN_PEAK_POLL_S 0.02

/* A job ends when a process with this share of it does. Helpers that leave afterwards have less than the second. */
#define MIN_LEAVING_SHARE 0.02
#define MIN_LATER_SHARE 0.1
#define KEEP_AFTER_EXIT_S 15.0
/* Of processes that are killed together, the first to go shows them all. */
#define KILLED_TOGETHER_S 2.0

typedef struct Totals {
    double bytes, shared, unrecorded;
} Totals;

typedef struct TableReading {
    int64_t number;
    Totals totals;
    double t;
    bool is_end; /* unless a later one is */
    PileWindow window;
} TableReading;

typedef struct Top {
    Totals totals; /* at the last look */
    List readings; /* of TableReading, that the reader has yet to answer */
    int64_t last_number;
    double asked_s, rests_until_s, read_peak;
    bool is_wanted, is_awaited, explains_peak;
    Breakdown *latest;
    double saved_s, saved_bytes;

    double left_s, left_bytes; /* when a process last left that made the end, and what the job held then */
    bool was_killed;           /* that one */
    double kept_until_s;       /* nothing replaces the end before this */
} Top;

void top_start(Job *job) {
    job->live->top = must(malloc(sizeof(Top)));
    *job->live->top = (Top){.asked_s = -INFINITY, .left_s = -INFINITY, .saved_s = job->live->clock_s};
}

static void drop_readings(Top *top, size_t count) {
    while (count-- > 0)
        free(list_remove(&top->readings, 0));
}

void top_finish(Job *job) {
    AUTO_FREE Top *top = job->live->top;
    drop_readings(top, top->readings.count);
    list_finish(&top->readings);
    breakdown_destroy(&top->latest);
}

bool top_is_reading(const Job *job) {
    return job->live->top->readings.count > 0;
}

bool top_is_requested(const Job *job) {
    return job->live->top->is_awaited;
}

double top_poll_s(const Job *job) {
    const Top *top = job->live->top;
    return top->explains_peak ? EXPLAIN_PEAK_POLL_S
           : top->is_wanted   ? fmax(top->rests_until_s - job->live->clock_s, EXPLAIN_PEAK_POLL_S)
                              : INFINITY;
}

/* Processes that have begun to leave count only for the end, or if they are `leaving`, which may be NULL. */
static bool read_tables(Job *job, const ProbeLink *leaving, bool is_end) {
    Live *live = job->live;
    Top *top = live->top;
    HeldTable tables[READER_MAX_HELD_TABLES];
    size_t count = 0;
    TableReading reading = {++top->last_number, top->totals, live->row.t, is_end, piles_window(job)};
    reading.totals.unrecorded = reading.totals.bytes;
    FOR_EACH_ITEM (ProbeLink, link, &live->probes) {
        const LinkFacts *facts = link_facts(link);
        const LinkProcess *process = link_process(link);
        if (facts->table < 0 || count == COUNT_OF(tables) || (process->has_left && link != leaving && !is_end))
            continue;
        tables[count++] = (HeldTable){facts->table,
                                      {fmax(process->anonymous_bytes - facts->own_bytes, 0), facts->freed_heap_bytes,
                                       top->totals.shared, reading.window.from_s, reading.window.to_s}};
        reading.totals.unrecorded -= process->footprint_bytes;
    }
    if (count == 0 || !(reading.totals.bytes > 0) || top->readings.count == MAX_READINGS ||
        reader_ask_held(job->key, reading.number, tables, count) < 0)
        return false;
    top->asked_s = clock_now_s();
    top->rests_until_s = top->asked_s + REST_PER_TABLE_S * (double)count * clock_speed;
    list_append(&top->readings, memcpy(must(malloc(sizeof reading)), &reading, sizeof reading));
    return true;
}

static void note_leaving(Job *job, ProbeLink *link, bool is_clean) {
    Top *top = job->live->top;
    LinkProcess *process = link_process(link);
    double now_s = clock_now_s(), since_s = now_s - top->left_s;
    if (process->has_left)
        return;
    process->has_left = true;
    bool is_minor = process->footprint_bytes < MIN_LEAVING_SHARE * top->totals.bytes ||
                    (since_s < KEEP_AFTER_EXIT_S && process->footprint_bytes < MIN_LATER_SHARE * top->left_bytes);
    bool is_end =
        !is_minor && now_s >= top->kept_until_s && (is_clean || !top->was_killed || since_s > KILLED_TOGETHER_S);
    /* Even so, its table may say what it died of. */
    if (!read_tables(job, link, is_end) || !is_end)
        return;
    top->left_s = now_s;
    top->left_bytes = top->totals.bytes;
    top->was_killed = !is_clean;
}

void top_forget_probe(Job *job, ProbeLink *link) {
    note_leaving(job, link, false);
}

void top_keep_end(Job *job) {
    Top *top = job->live->top;
    double now_s = clock_now_s();
    if (now_s >= top->kept_until_s && now_s - top->left_s > KEEP_AFTER_EXIT_S)
        read_tables(job, NULL, true);
    top->kept_until_s = now_s + POST_MORTEM_WINDOW_S;
}

/* False from the death of one with a probe until its link closes. The figures of the look before must last that long.
 */
static bool has_all_processes(const Job *job) {
    FOR_EACH_ITEM (ProbeLink, link, &job->live->probes) {
        const Member *member = tree_find(&job->live->tree, link_pid(link));
        if (link_process(link)->anonymous_bytes > 0 && !(member && member->process.status.has_memory))
            return false;
    }
    return true;
}

void top_add_probe(Job *job, ProbeLink *link) {
    const Member *member = tree_find(&job->live->tree, link_pid(link));
    LinkProcess *process = link_process(link);
    if (member && !process->has_left) {
        process->anonymous_bytes = member->process.status.anonymous + member->process.status.swapped;
        process->footprint_bytes = footprint_of_member(member);
    }
}

static void take_figures(Job *job) {
    FOR_EACH_ITEM (ProbeLink, link, &job->live->probes)
        top_add_probe(job, link);
    job->live->top->totals = (Totals){estimate_bytes(job), job->live->row.shared, 0};
}

static bool differs(double bytes, double before) {
    return fabs(bytes - before) > fmax(NEW_SHARE * before, MIN_NEW_BYTES);
}

static double interval_s(const Live *live) {
    return clamp(AGE_SHARE * live->row.t, MIN_INTERVAL_S, MAX_INTERVAL_S);
}

/* The job has one peak. What that has risen by since the tables were read is not attributed. */
static void fit_peak(Job *job) {
    Record *record = job->record;
    const Top *top = job->live->top;
    breakdown_fit(record->top_at_peak, job_memory(job)->peak);
    if (top->explains_peak && record->alerts.count == 0 &&
        (!record->cause || strcmp(record->cause->kind, "peak") == 0)) {
        cause_destroy(&record->cause);
        record->cause = measured_peak(record->top_at_peak);
    }
}

static void end_request(Job *job) {
    Top *top = job->live->top;
    if (top->is_awaited && !top->is_wanted && top->readings.count == 0) {
        top->is_awaited = false;
        job_touch(job);
    }
}

void top_update(Job *job) {
    Live *live = job->live;
    Top *top = live->top;
    if (live->clock_s - top->asked_s > PATIENCE_S * clock_speed)
        drop_readings(top, top->readings.count);
    if (job->record->state == JOB_ENDING)
        top_keep_end(job);
    bool is_whole = has_all_processes(job) && live->footprint.bytes > 0;
    if (is_whole)
        take_figures(job);
    double peak = job_memory(job)->peak;
    top->read_peak = fmin(top->read_peak, peak);
    if (job->record->top_at_peak && job->record->top_at_peak->total_bytes != floor(peak))
        fit_peak(job);
    bool is_new_peak = !differs(top->totals.bytes, peak) && differs(peak, top->read_peak);
    bool is_due = top->is_wanted || is_new_peak || live->clock_s - top->asked_s >= interval_s(live);
    if (is_due && top->readings.count == 0 && live->clock_s >= top->rests_until_s) {
        bool is_end = live->clock_s >= fmax(top->kept_until_s, top->left_s + KEEP_AFTER_EXIT_S);
        top->is_wanted = false;
        if (is_whole && read_tables(job, NULL, is_end) && is_new_peak)
            top->read_peak = peak;
    }
    end_request(job);
}

void top_request(Job *job) {
    job->live->top->is_wanted = job->live->top->is_awaited = true;
    breakdown_destroy(&job->live->top->latest);
    job_look_at(job, 0);
}

void top_take_message(Job *job, ProbeLink *link, const ProbeMessage *message) {
    Top *top = job->live->top;
    LinkProcess *process = link_process(link);
    top->explains_peak |= message->wants_peak_explained;
    if (message->has_failed_allocation) {
        top->is_wanted = true;
        job_look_at(job, 0);
    }
    if (isnan(message->exit_bytes) || process->has_left)
        return;
    const Member *member = tree_find(&job->live->tree, link_pid(link));
    double change = message->exit_bytes + (member ? member->process.status.swapped : 0) - process->anonymous_bytes;
    change = fmin(fmax(change, -process->footprint_bytes), job_total_memory(job) - top->totals.bytes);
    process->anonymous_bytes += change;
    process->footprint_bytes += change;
    top->totals.bytes = fmax(top->totals.bytes, 0) + change;
    if (job->live->probes.count == 1) /* with more, some of the change may be pages that they share */
        estimate_raise_peak(job, top->totals.bytes);
    top->totals.bytes = fmin(top->totals.bytes, job_memory(job)->peak);
    note_leaving(job, link, true);
}

/* One near the peak that explains about as much of it, or more: a process may have brought its table since. */
static bool is_better_peak(const Job *job, const Breakdown *breakdown) {
    const Breakdown *known = job->record->top_at_peak;
    if (!known)
        return true;
    double explained = breakdown->total_bytes - breakdown->unattributed_bytes;
    return breakdown->total_bytes >= (1 - NEW_SHARE) * job->live->top->read_peak &&
           explained > (1 - NEW_SHARE / 2) * known->total_bytes - known->unattributed_bytes;
}

static void keep_for_store(Job *job, const Breakdown *breakdown, bool is_end) {
    Record *record = job->record;
    Top *top = job->live->top;
    if (is_end)
        breakdown_set(&record->top_at_end, breakdown, AT_END);
    if (is_better_peak(job, breakdown))
        breakdown_set(&record->top_at_peak, breakdown, AT_PEAK);
    fit_peak(job);
    if (differs(breakdown->total_bytes, top->saved_bytes) && clock_now_s() - top->saved_s >= interval_s(job->live)) {
        top->saved_s = clock_now_s();
        top->saved_bytes = breakdown->total_bytes;
        job_touch(job);
    }
}

void top_take_held(Job *job, int64_t number, const Held *held) {
    Top *top = job->live->top;
    while (top->readings.count > 0 && ((TableReading *)top->readings.items[0])->number < number)
        drop_readings(top, 1);
    if (top->readings.count == 0 || ((TableReading *)top->readings.items[0])->number != number)
        return;
    AUTO_FREE TableReading *reading = list_remove(&top->readings, 0);
    breakdown_destroy(&top->latest);
    top->latest = measured_breakdown(held, reading->totals.bytes, reading->totals.shared, reading->totals.unrecorded);
    if (!record_has_status(job->record) && job->live->probes.count > 0)
        piles_take_held(job, &reading->window, held);
    holders_name(job, top->latest);
    site_history_add(&job->record->site_history, top->latest, reading->t);
    breakdown_bound(top->latest);
    keep_for_store(job, top->latest, reading->is_end);
    end_request(job);
    if (job->live->footprint.bytes <= 0 || record_has_status(job->record))
        job_look_at(job, 0); /* its end may be waiting for this */
}

Breakdown *top_at(const Job *job, Moment at) {
    const Record *record = job->record;
    const Breakdown *kept = at == AT_PEAK  ? record->top_at_peak
                            : at == AT_END ? record->top_at_end
                                           : job->live->top->latest;
    double peak = job->live ? job_memory(job)->peak : record->figures.peak_bytes,
           last = job->live ? estimate_bytes(job) : record->figures.mem_bytes;
    Breakdown *breakdown = NULL;
    if (!kept)
        return breakdown_create(at, at == AT_PEAK ? peak : last, at == AT_NOW ? clock_unix_s() : NAN);
    breakdown_set(&breakdown, kept, at);
    holders_name(job, breakdown);
    if (at == AT_NOW)
        holders_list(job, breakdown);
    return breakdown;
}
