#include "guard/inquiry.h"

#include <math.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "guard/cause.h"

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

/* What the probe is asked about: memory that grows, on the host unless a GPU is in more trouble. */
static const Resource *subject_of(const Job *job) {
    const Resource *urgent = monitor_most_urgent(job->live->monitor);
    return resource_is_bytes(urgent) ? urgent : job_memory(job);
}

/* Each probe remembers what its process held 20 to 40 s ago. */
static void mark_probes(Job *job) {
    Live *live = job->live;
    if (live->clock_s - live->inquiry.marked_s < MARK_S)
        return;
    live->inquiry.marked_s = live->clock_s;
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
static Probe *choose_probe(Job *job, const Resource *subject, double *ret_share) {
    Live *live = job->live;
    double all = 0, most = 0, chosen_growth = -1;
    FOR_EACH_MEMBER (member, &live->tree) {
        all += growth_of(job, member, subject);
        most = fmax(most, growth_of(job, member, subject));
    }
    Probe *chosen = NULL;
    for (Probe *probe = live->probes; probe; probe = probe->next) {
        double growth = growth_of(job, tree_find(&live->tree, probe->pid), subject);
        if (growth >= chosen_growth) {
            chosen = probe;
            chosen_growth = growth;
        }
    }
    *ret_share = all > MIB ? fmax(chosen_growth / all, 0.01) : 1;
    return most < MIB || chosen_growth >= most / 2 ? chosen : NULL;
}

static void ask(Job *job, Question question, double seconds) {
    Live *live = job->live;
    Inquiry *inquiry = &live->inquiry;
    const Resource *memory = inquiry->subject = question == QUESTION_SPRINT ? job_memory(job) : subject_of(job);
    const Assessment *assessment = &memory->detector.assessment;
    inquiry->asked_s = clock_now_s();
    Probe *probe = choose_probe(job, memory, &inquiry->share);
    double rate =
        question == QUESTION_SPRINT ? pace_rate(&memory->detector.pace, 1, 3) : assessment->forecast.rate_per_s;
    Text text = {""};
    text_append(&text, "1 why %.2f %.0f %.0f %.0f %s", seconds / clock_speed,
                fmax(rate, 0) * clock_speed * inquiry->share, detector_rise(&memory->detector).amount * inquiry->share,
                fmin(resource_cap(job_memory(job)) - job_memory(job)->used, 1e18), memory->twin ? "gpu" : "host");
    if (!probe ||
        send(sd_event_source_get_io_fd(probe->source), text.text, strlen(text.text), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return;
    inquiry->probe = probe;
    inquiry->question = question;
    inquiry->deadline_s = inquiry->asked_s + seconds + LATE_S * clock_speed;
    job->revision++;
}

static double seconds_for_leak(const Job *job) {
    const Detector *detector = &subject_of(job)->detector;
    double seconds = clamp(STAIRS * (detector->leak.blocks ? detector->leak_block_s : 0), MIN_S, MAX_S);
    return fmax(fmin(seconds, detector->assessment.forecast.eta_s / 2), 0.3);
}

void inquiry_ask(Job *job) {
    Live *live = job->live;
    if (!live || job->state >= JOB_PAUSED || live->suspended)
        return;
    if (live->inquiry.probe && live->inquiry.question == QUESTION_SPRINT)
        live->inquiry.question = QUESTION_USER;
    else if (!live->inquiry.probe)
        ask(job, QUESTION_USER, seconds_for_leak(job));
}

static void warn_if_kept_out(Job *job) {
    Live *live = job->live;
    Inquiry *inquiry = &live->inquiry;
    if (inquiry->is_settled || !json_get_flag(job->facts, "probe_offered"))
        return;
    bool has_python = false;
    FOR_EACH_MEMBER (member, &live->tree)
        has_python = has_python || text_starts_with(member->process.stat.name, "python");
    if (!has_python)
        inquiry->no_python_t = live->row.t;
    if (live->row.t - inquiry->no_python_t < KEPT_OUT_S)
        return;
    inquiry->is_settled = true;
    job_event(job, "warning",
              "runs Python without the probe, so no leaking line can be named; the probe needs "
              "Python 3.9 or later, without -I, -E or -S, and with its environment kept");
}

bool inquiry_update(Job *job) {
    Live *live = job->live;
    Inquiry *inquiry = &live->inquiry;
    const Resource *memory = job_memory(job);
    const Assessment *assessment = &memory->detector.assessment;
    mark_probes(job);
    warn_if_kept_out(job);
    if (inquiry->probe && live->clock_s > inquiry->deadline_s) {
        inquiry->probe = NULL;
        job->revision++;
    }
    Verdict verdict = subject_of(job)->detector.assessment.verdict;
    inquiry->asked_about_leak = inquiry->asked_about_leak && verdict_is_alarm(verdict);
    bool is_new_leak = verdict == VERDICT_LEAK && !inquiry->asked_about_leak;
    if (live->probes && !inquiry->probe && job->state < JOB_PAUSED) {
        bool sprints = assessment->sprint_s < SPRINT_S && memory->used > SPRINT_SHARE_USED * resource_cap(memory);
        if (is_new_leak) {
            inquiry->asked_about_leak = true;
            ask(job, QUESTION_LEAK, seconds_for_leak(job));
        } else if (sprints && !inquiry->asked_about_leak && live->clock_s - inquiry->answered_s > 1) {
            ask(job, QUESTION_SPRINT, clamp(assessment->sprint_s / 3, 0.15, 3));
        }
    }
    if (verdict_is_alarm(verdict))
        inquiry_publish(job);
    return inquiry->probe && (inquiry->question == QUESTION_LEAK || is_new_leak);
}

static void publish(Job *job, json_t *cause) {
    bool is_news = !json_equal(json_object_get(cause, "locations"),
                               json_object_get(json_object_get(job->facts, "cause"), "locations"));
    job_set_fact(job, "cause", json_incref(cause));
    FOR_EACH_RESOURCE (resource, job->live->monitor)
        if (resource_is_bytes(resource) && job->live->alerts[resource->index])
            json_object_set(job->live->alerts[resource->index], "cause", cause);
    if (is_news)
        json_object_set(job_event(job, "cause", "has been looked into: %s", json_get_text(cause, "summary")), "cause",
                        cause);
}

void inquiry_publish(Job *job) {
    Inquiry *inquiry = &job->live->inquiry;
    json_auto_t *cause = inquiry->finding;
    inquiry->finding = NULL;
    if (cause && job->live->clock_s - inquiry->found_s < SPRINT_ANSWER_LIFE_S)
        publish(job, cause);
}

/* Stacks tell less than a walk of the heap, so they do not replace what one has found. */
static bool is_weaker(const json_t *cause, const json_t *known) {
    static const char *const by_stacks[] = {"allocation", "native"};
    return json_is_object(known) && text_find(json_get_text(cause, "kind"), by_stacks, COUNT_OF(by_stacks)) >= 0 &&
           text_find(json_get_text(known, "kind"), by_stacks, COUNT_OF(by_stacks)) < 0;
}

static void take_peak(Job *job, json_t *cause, double peak) {
    Inquiry *inquiry = &job->live->inquiry;
    bool has_alarm = json_array_size(json_object_get(job->facts, "alerts")) > 0;
    if (cause && peak > inquiry->explained_peak && !has_alarm) {
        inquiry->explained_peak = peak;
        job_set_fact(job, "cause", json_incref(cause));
    }
}

void inquiry_take_answer(Probe *probe, const json_t *message) {
    Job *job = probe->job;
    Live *live = job->live;
    Inquiry *inquiry = &live->inquiry;
    json_auto_t *cause = cause_from_probe(json_object_get(message, "cause"));
    if (json_object_get(message, "peak_bytes")) {
        take_peak(job, cause, json_get_number(message, "peak_bytes"));
        return;
    }
    if (probe != inquiry->probe)
        return;
    inquiry->probe = NULL;
    live->due_s = inquiry->answered_s = clock_now_s();
    job_set_fact(job, "probe_notes", cause_notes_from_probe(json_object_get(message, "notes")));
    job_set_fact(job, "probe_counters", cause_counters_from_probe(json_object_get(message, "counters")));
    if (inquiry->question == QUESTION_SPRINT) {
        bool has_finding = inquiry->finding && inquiry->answered_s - inquiry->found_s < SPRINT_ANSWER_LIFE_S;
        if (cause && !is_weaker(cause, has_finding ? inquiry->finding : json_object_get(job->facts, "cause"))) {
            json_decref(inquiry->finding);
            inquiry->finding = json_incref(cause);
            inquiry->found_s = inquiry->answered_s;
        }
        return;
    }
    if (!cause)
        return;
    publish(job, cause);
    double remaining = json_get_number(json_object_get(message, "cause"), "remaining_bytes");
    if (remaining >= 0 && inquiry->subject == job_memory(job))
        detector_expect_plateau(&job_memory(job)->detector, job_memory(job)->used + remaining / inquiry->share,
                                (PLATEAU_MARGIN - 1) * remaining / inquiry->share, resource_cap(job_memory(job)));
}
