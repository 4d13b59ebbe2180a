#include "guard/inquiry.h"

#include <math.h>

#include "base/clock.h"
#include "guard/alerts.h"

/* Long enough to see two of the leak's stairs, and never more than half of the time that is left. */
#define MIN_S 12.0
#define MAX_S 120.0
#define STAIRS 2.5
#define LATE_S 10.0

/* A stopped job cannot answer, so one that is running short is asked before it is braked, and briefly. */
#define SPRINT_S 20.0
#define SPRINT_SHARE_USED 0.5
#define SPRINT_ANSWER_LIFE_S 30.0

#define MARK_S 20.0
#define KEPT_OUT_S 3.0
/* For the spread in the size of what fills a bounded store. */
#define PLATEAU_MARGIN 1.25

typedef enum Occasion { FOR_LEAK, FOR_SPRINT, FOR_USER } Occasion;

typedef struct Inquiry {
    const ProbeLink *probe; /* the one whose answer is awaited, or NULL */
    Occasion occasion;
    const Resource *subject;
    double share; /* of the job's growth that is in its process */
    double deadline_s, answered_s;
    bool asked_about_leak;
    Cause *finding; /* from a sprint, which may yet turn out to be harmless */
    double found_s;
    double explained_peak;
    double marked_s;
    double no_python_t; /* when the job last had none */
    bool is_settled;    /* a probe has connected, or the owner has been told that none did */
} Inquiry;

void inquiry_start(Job *job) {
    job->live->inquiry = must(calloc(1, sizeof(Inquiry)));
}

void inquiry_finish(Job *job) {
    cause_destroy(&job->live->inquiry->finding);
    free(job->live->inquiry);
}

bool inquiry_is_open(const Job *job) {
    return job->live->inquiry->probe != NULL;
}

void inquiry_expect_probes(Job *job) {
    job->live->inquiry->is_settled = true;
}

void inquiry_forget_probe(Job *job, const ProbeLink *link) {
    if (job->live->inquiry->probe != link)
        return;
    job->live->inquiry->probe = NULL;
    job_touch(job);
}

void inquiry_begin_segment(Job *job) {
    job->live->inquiry->asked_about_leak = false;
}

/* What the probe is asked about: memory that grows, on the host unless a GPU is in more trouble. */
static const Resource *subject_of(const Job *job) {
    const Resource *urgent = monitor_most_urgent(job->live->monitor);
    return resource_is_bytes(urgent) ? urgent : job_memory(job);
}

/* Each probe remembers what its process held 20 to 40 s ago. */
static void mark_probes(Job *job) {
    Live *live = job->live;
    if (live->clock_s - live->inquiry->marked_s < MARK_S)
        return;
    live->inquiry->marked_s = live->clock_s;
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
    return fmax(subject->kind == RESOURCE_MEMORY ? footprint_of_member(member) - member->marks[0]
                                                 : job_member_gpu_bytes(job, member) - member->gpu_marks[0],
                0);
}

/* The probe in the process that has grown most, with its share of the job's growth. NULL if that has none. */
static ProbeLink *choose_probe(Job *job, const Resource *subject, double *ret_share) {
    Live *live = job->live;
    double all = 0, most = 0, chosen_growth = -1;
    FOR_EACH_MEMBER (member, &live->tree) {
        all += growth_of(job, member, subject);
        most = fmax(most, growth_of(job, member, subject));
    }
    ProbeLink *chosen = NULL;
    FOR_EACH_ITEM (ProbeLink, probe, &live->probes) {
        double growth = growth_of(job, tree_find(&live->tree, link_pid(probe)), subject);
        if (growth > chosen_growth) {
            chosen = probe;
            chosen_growth = growth;
        }
    }
    *ret_share = all > MIB ? fmax(chosen_growth / all, 0.01) : 1;
    return most < MIB || chosen_growth >= most / 2 ? chosen : NULL;
}

static void ask(Job *job, Occasion occasion, double seconds) {
    Live *live = job->live;
    Inquiry *inquiry = live->inquiry;
    const Resource *memory = inquiry->subject = occasion == FOR_SPRINT ? job_memory(job) : subject_of(job);
    const Assessment *assessment = &memory->detector.assessment;
    ProbeLink *probe = choose_probe(job, memory, &inquiry->share);
    double rate = occasion == FOR_SPRINT ? pace_recent_rate(&memory->detector.pace) : assessment->forecast.rate_per_s;
    Question question = {seconds, fmax(rate, 0) * inquiry->share,
                         detector_rise(&memory->detector).amount * inquiry->share,
                         resource_cap(job_memory(job)) - job_memory(job)->used, memory->sibling != NULL};
    if (!probe || link_ask(probe, &question) < 0)
        return;
    inquiry->probe = probe;
    inquiry->occasion = occasion;
    inquiry->deadline_s = clock_now_s() + seconds + LATE_S * clock_speed;
    job_touch(job);
}

static double seconds_for_leak(const Job *job) {
    const Detector *detector = &subject_of(job)->detector;
    double seconds = clamp(STAIRS * (detector->leak.blocks ? detector->leak_block_s : 0), MIN_S, MAX_S);
    return fmax(fmin(seconds, detector->assessment.forecast.eta_s / 2), 0.3);
}

void inquiry_ask(Job *job) {
    Live *live = job->live;
    if (!live || job->record->state >= JOB_PAUSED || live->suspended)
        return;
    if (live->inquiry->probe && live->inquiry->occasion == FOR_SPRINT)
        live->inquiry->occasion = FOR_USER;
    else if (!live->inquiry->probe)
        ask(job, FOR_USER, seconds_for_leak(job));
}

static void warn_if_kept_out(Job *job) {
    Live *live = job->live;
    Inquiry *inquiry = live->inquiry;
    if (inquiry->is_settled || !job->record->probe_offered)
        return;
    bool has_python = false;
    FOR_EACH_MEMBER (member, &live->tree)
        has_python = has_python || text_starts_with(member->process.stat.name, "python");
    if (!has_python)
        inquiry->no_python_t = live->row.t;
    if (live->row.t - inquiry->no_python_t < KEPT_OUT_S)
        return;
    inquiry->is_settled = true;
    job_event(job, EVENT_WARNING,
              "runs Python without the probe, so no leaking line can be named; the probe needs "
              "Python 3.9 or later, without -I, -E or -S, and with its environment kept");
}

bool inquiry_update(Job *job) {
    Live *live = job->live;
    Inquiry *inquiry = live->inquiry;
    const Resource *memory = job_memory(job);
    const Assessment *assessment = &memory->detector.assessment;
    mark_probes(job);
    warn_if_kept_out(job);
    if (inquiry->probe && live->clock_s > inquiry->deadline_s) {
        inquiry->probe = NULL;
        job_touch(job);
    }
    Verdict verdict = subject_of(job)->detector.assessment.verdict;
    inquiry->asked_about_leak = inquiry->asked_about_leak && verdict_is_alarm(verdict);
    bool is_new_leak = verdict == VERDICT_LEAK && !inquiry->asked_about_leak;
    if (live->probes.count > 0 && !inquiry->probe && job->record->state < JOB_PAUSED) {
        bool sprints = assessment->sprint_s < SPRINT_S && memory->used > SPRINT_SHARE_USED * resource_cap(memory);
        if (is_new_leak) {
            inquiry->asked_about_leak = true;
            ask(job, FOR_LEAK, seconds_for_leak(job));
        } else if (sprints && !inquiry->asked_about_leak && live->clock_s - inquiry->answered_s > 1) {
            ask(job, FOR_SPRINT, clamp(assessment->sprint_s / 3, 0.15, 3));
        }
    }
    if (verdict_is_alarm(verdict))
        inquiry_publish(job);
    return inquiry->probe && (inquiry->occasion == FOR_LEAK || is_new_leak);
}

static void publish(Job *job, const Cause *cause) {
    bool is_new = !cause_has_same_locations(cause, job->record->cause);
    record_set_cause(job->record, cause);
    alerts_set_cause(job, cause);
    if (is_new)
        job_event(job, EVENT_CAUSE, "has been looked into: %s", cause->summary)->cause = cause_copy(cause);
}

void inquiry_publish(Job *job) {
    Inquiry *inquiry = job->live->inquiry;
    if (inquiry->finding && job->live->clock_s - inquiry->found_s < SPRINT_ANSWER_LIFE_S)
        publish(job, inquiry->finding);
    cause_destroy(&inquiry->finding);
}

/* Stacks tell less than a walk of the heap, so they do not replace what one has found. */
static bool is_weaker(const Cause *cause, const Cause *known) {
    static const char *const by_stacks[] = {"allocation", "native"};
    return known && text_find(cause->kind, by_stacks, COUNT_OF(by_stacks)) >= 0 &&
           text_find(known->kind, by_stacks, COUNT_OF(by_stacks)) < 0;
}

static void take_peak(Job *job, const Answer *answer) {
    Inquiry *inquiry = job->live->inquiry;
    if (answer->cause && answer->peak_bytes > inquiry->explained_peak && job->record->alerts.count == 0) {
        inquiry->explained_peak = answer->peak_bytes;
        record_set_cause(job->record, answer->cause);
        job_touch(job);
    }
}

void inquiry_take_answer(Job *job, const ProbeLink *link, const Answer *answer) {
    Inquiry *inquiry = job->live->inquiry;
    const Cause *cause = answer->cause;
    if (!isnan(answer->peak_bytes)) {
        take_peak(job, answer);
        return;
    }
    if (link != inquiry->probe)
        return;
    inquiry_forget_probe(job, link);
    inquiry->answered_s = clock_now_s();
    job_look_at(job, 0);
    field_set_json(&job->record->probe_notes, json_incref(answer->notes));
    field_set_json(&job->record->probe_counters, json_incref(answer->counters));
    if (inquiry->occasion == FOR_SPRINT) {
        bool has_finding = inquiry->finding && inquiry->answered_s - inquiry->found_s < SPRINT_ANSWER_LIFE_S;
        if (cause && !is_weaker(cause, has_finding ? inquiry->finding : job->record->cause)) {
            cause_set(&inquiry->finding, cause);
            inquiry->found_s = inquiry->answered_s;
        }
        return;
    }
    if (!cause)
        return;
    publish(job, cause);
    double remaining = answer->remaining_bytes / inquiry->share;
    if (remaining >= 0 && inquiry->subject == job_memory(job))
        detector_expect_plateau(&job_memory(job)->detector, job_memory(job)->used + remaining,
                                (PLATEAU_MARGIN - 1) * remaining, resource_cap(job_memory(job)));
}
