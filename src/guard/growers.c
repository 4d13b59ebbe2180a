#include "guard/growers.h"

#include <math.h>

#include "base/clock.h"

/* Each member remembers what it held one to two of these ago. */
#define MARK_S 20.0
#define TOTALS_INTERVAL_S 5.0
#define PAST_TOTALS 8
/* With no trend to go by, the tables are read for half of the job's life, and no longer than this. */
#define MAX_UNPROVEN_S 60.0
/* Under noise, blocks from this last share of the time do not count. */
#define NOISY_LATE_SHARE 0.15

/* Copy-on-write raises the footprint, and no process's own counters. */
typedef struct Totals {
    double clock_s, footprint, counted;
    uint64_t tree_changes;
} Totals;

typedef struct Growers {
    double marked_s;
    Totals past[PAST_TOTALS];
    size_t next;
} Growers;

void growers_start(Job *job) {
    job->live->growers = must(calloc(1, sizeof(Growers)));
}

void growers_finish(Job *job) {
    free(job->live->growers);
}

static Totals totals_of(const Live *live) {
    Totals totals = {live->clock_s, live->footprint.at_least - live->row.shared, 0, live->tree.changes};
    FOR_EACH_MEMBER (member, &live->tree)
        totals.counted += member->process.status.anonymous + member->process.status.swapped;
    return totals;
}

void growers_follow(Job *job) {
    Live *live = job->live;
    Growers *growers = live->growers;
    if (live->clock_s - growers->past[(growers->next + PAST_TOTALS - 1) % PAST_TOTALS].clock_s >= TOTALS_INTERVAL_S)
        growers->past[growers->next++ % PAST_TOTALS] = totals_of(live);
    if (live->clock_s - growers->marked_s < MARK_S)
        return;
    growers->marked_s = live->clock_s;
    FOR_EACH_MEMBER (member, &live->tree) {
        member->marks[0] = member->marks[1];
        member->marks[1] = footprint_of_member(member);
        member->gpu_marks[0] = member->gpu_marks[1];
        member->gpu_marks[1] = job_member_gpu_bytes(job, member);
    }
}

static double growth_of(const Job *job, const Member *member, const Resource *subject) {
    if (!member)
        return 0;
    if (subject->kind == RESOURCE_DESCRIPTORS)
        return MIB * fmax(member->descriptors, 0); /* on the scale of the rest */
    return fmax(subject->kind < RESOURCE_GPU ? footprint_of_member(member) - member->marks[0]
                                             : job_member_gpu_bytes(job, member) - member->gpu_marks[0],
                0);
}

ProbeLink *growers_choose_probe(const Job *job, const Resource *subject, double *ret_share) {
    const Live *live = job->live;
    double all = 0, largest = 0, chosen_growth = -1;
    FOR_EACH_MEMBER (member, &live->tree) {
        all += growth_of(job, member, subject);
        largest = fmax(largest, growth_of(job, member, subject));
    }
    ProbeLink *chosen = NULL;
    FOR_EACH_ITEM (ProbeLink, probe, &live->probes) {
        double growth = growth_of(job, tree_find(&live->tree, link_pid(probe)), subject);
        if (growth > chosen_growth && !link_facts(probe)->is_table_only) {
            chosen = probe;
            chosen_growth = growth;
        }
    }
    *ret_share = all > MIB ? fmax(chosen_growth / all, 0.01) : 1;
    return largest < MIB || chosen_growth >= largest / 2 ? chosen : NULL;
}

size_t growers_choose_tables(const Job *job, const Resource *subject, int *tables, size_t max_count) {
    AUTO_FREE double *growths = must(calloc(max_count, sizeof *growths));
    size_t count = 0;
    FOR_EACH_ITEM (ProbeLink, link, &job->live->probes) {
        double growth = growth_of(job, tree_find(&job->live->tree, link_pid(link)), subject);
        /* The first stays, since it is usually the parent, and that makes the piles. */
        size_t place = count < max_count ? count : 1;
        for (size_t i = 1; count == max_count && i < count; i++)
            place = growths[i] < growths[place] ? i : place;
        if (link_facts(link)->table < 0 || (count == max_count && growth <= growths[place]))
            continue;
        tables[place] = link_facts(link)->table;
        growths[place] = growth;
        count += count < max_count;
    }
    return count;
}

/* The first row from that time on: by the job's own clock, or else by the wall's. */
static Row row_from(const Live *live, double t, bool is_own_clock) {
    FOR_EACH_PACKED_ROW (cursor, &live->series.packed) {
        Row row = packed_rows_row(&cursor);
        if (row.t - (is_own_clock ? row.held_s : 0) >= t)
            return row;
    }
    return live->row;
}

TableQuestion growers_question(const Job *job, const Resource *subject, bool is_sprint) {
    const Live *live = job->live;
    const Trend *trend = &subject->detector.assessment.trend;
    double running_t = live->row.t - live->row.held_s;
    double since_t = is_sprint       ? detector_rise(&subject->detector).start_t
                     : trend->blocks ? trend->start_t
                                     : fmax(running_t / 2, running_t - MAX_UNPROVEN_S);
    if (is_sprint || trend->blocks)
        since_t = job_clock_running_s(&live->monitor->clock, since_t);
    double wall_t = since_t + row_from(live, since_t, true).held_s;
    bool is_noisy = !is_sprint && trend->blocks && trend->shape >= SHAPE_DRIFT;
    double until_s = live->clock_s - NOISY_LATE_SHARE * (live->row.t - wall_t);
    return (TableQuestion){(live->start_s + wall_t) / clock_speed, is_sprint, is_noisy ? until_s / clock_speed : 0};
}

static void observe_copies(const Live *live, Observed *observed) {
    Totals now = totals_of(live), oldest = now;
    for (const Totals *past = live->growers->past; past < live->growers->past + PAST_TOTALS; past++)
        if (past->tree_changes == now.tree_changes && past->clock_s < oldest.clock_s)
            oldest = *past;
    FOR_EACH_MEMBER (member, &live->tree)
        observed->copyable_bytes += member->share.overcount;
    double grown = now.footprint - oldest.footprint;
    if (grown > MIB && observed->copyable_bytes > 0)
        observed->copied_share = (1 - observed->shared_share) * clamp(1 - (now.counted - oldest.counted) / grown, 0, 1);
}

/* By how much the peak since that time is above the one before. The teeth of a sawtooth do not change that. */
static double rise_of_peak(const Live *live, double from_t) {
    double before = 0, since = 0;
    FOR_EACH_PACKED_ROW (cursor, &live->series.packed) {
        Row row = packed_rows_row(&cursor);
        *(row.t < from_t ? &before : &since) = fmax(row.t < from_t ? before : since, row.memory);
    }
    return before > 0 ? since - before : 0;
}

Observed growers_observe(const Job *job, const Resource *subject, bool is_sprint, double from_s) {
    const Live *live = job->live;
    const Assessment *assessment = &subject->detector.assessment;
    const Trend *trend = &assessment->trend;
    double from_t = from_s > 0 ? clamp(from_s * clock_speed - live->start_s, 0, live->row.t) : live->row.t;
    Row then = row_from(live, from_t, false);
    Observed observed = {.kind = subject->kind == RESOURCE_DESCRIPTORS ? KIND_DESCRIPTOR
                                 : subject->kind == RESOURCE_PROCESSES ? KIND_CHILD
                                                                       : KIND_MALLOC,
                         .seconds = fmax(live->row.t - from_t - (live->row.held_s - then.held_s), 0),
                         .steps = then.step > 0 ? live->row.step - then.step : 0,
                         .is_sprint = is_sprint};
    if (is_sprint) {
        observed.grown = detector_rise(&subject->detector).amount;
    } else if (trend->blocks && assessment->forecast.rate_per_s > 0) {
        observed.grown = assessment->forecast.rate_per_s * observed.seconds;
        observed.shared_share = clamp(fmax(trend->part_growth[PART_SHARED], 0) / trend->growth, 0, 1);
    } else if (live->row.t > then.t) { /* scaled, since that row may be younger than the tables' start */
        observed.grown = fmax(live->row.memory - then.memory, 0) * (live->row.t - from_t) / (live->row.t - then.t);
        observed.grown = fmax(observed.grown, rise_of_peak(live, from_t));
        observed.shared_share = observed.grown > 0 ? clamp((live->row.shared - then.shared) / observed.grown, 0, 1) : 0;
    }
    observed.grown = fmin(observed.grown, subject->used);
    observe_copies(live, &observed);
    return observed;
}
