#include "guard/inquiry.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "diagnose/reader.h"
#include "guard/alerts.h"
#include "guard/estimate.h"
#include "guard/growers.h"

/* Long enough to see two of the leak's stairs, and never more than half of the time that is left. */
#define MIN_S 12.0
#define MAX_S 120.0
#define STAIRS 2.5
#define BRIEFEST_S 0.3
/* In real seconds. A probe that goes on saying that it is at work may be later, up to the second. */
#define LATE_S 10.0
#define MAX_LATE_S 60.0
#define READING_S 2.0

/* A stopped job cannot answer, so one that is running short is asked before it is braked, and briefly. */
#define SPRINT_S 20.0
#define SPRINT_SHARE_USED 0.5
#define SPRINT_INTERVAL_S 1.0
#define SPRINT_ANSWER_LIFE_S 30.0
#define MIN_SPRINT_INQUIRY_S 0.15
#define MAX_SPRINT_INQUIRY_S 3.0

/* A leak whose cause explains less than this is looked into again: after this long, and then twice as long each time.
 */
#define STRONG_SHARE 0.5
#define AGAIN_S 60.0
#define MAX_TRIES 4

/* After an attach, the tables need this long to show a leak. */
#define MIN_RECORDED_S 8.0

/* A trial run may end before any alert. So even growth of this length and size is searched once for a bound, and once
 * more if steps begin later, unless the job is running short. */
#define BOUND_SPAN_S 5.0
#define STEPLESS_BOUND_SPAN_S 10.0 /* most loading is over by then */
#define BOUND_GROWTH (16 * MIB)
#define BOUND_MIN_ETA_S 60.0

#define KEPT_OUT_S 3.0
/* For the spread in the size of what fills a bounded store. */
#define PLATEAU_MARGIN 1.25

typedef enum Occasion { FOR_LEAK, FOR_SPRINT, FOR_USER, FOR_ACTION, FOR_BOUND } Occasion;

typedef struct Inquiry {
    Occasion occasion;
    bool is_about_rise; /* one climb, and no trend */
    bool is_searching;
    const Resource *subject;
    double seconds;
    double reading_until_s; /* 0 unless the tables are being read */
    const ProbeLink *probe; /* the one whose answer is awaited, or NULL */
    double share;           /* of the job's growth that is in its process */
    double deadline_s, last_deadline_s, answered_s;
    Cause *if_unexplained; /* what is said of a leak if the probe finds nothing either */

    unsigned leak_tries;
    bool has_sought_bound[2]; /* before any step, and during steps */
    Cause *finding;           /* until there is an alarm or an action: a sprint may turn out to be harmless */
    double found_s;
    bool has_explained_action;
    double explained_peak;
    double attached_s;  /* when the first probe came, unless `run` started the job */
    double no_python_t; /* when the job last had none */
    bool is_settled;    /* a probe has connected, or the owner has been told that none did */
} Inquiry;

void inquiry_start(Job *job) {
    job->live->inquiry = must(calloc(1, sizeof(Inquiry)));
}

void inquiry_finish(Job *job) {
    cause_destroy(&job->live->inquiry->finding);
    cause_destroy(&job->live->inquiry->if_unexplained);
    free(job->live->inquiry);
}

bool inquiry_is_reading(const Job *job) {
    return job->live->clock_s < job->live->inquiry->reading_until_s;
}

bool inquiry_is_open(const Job *job) {
    return job->live->inquiry->probe || inquiry_is_reading(job);
}

bool inquiry_is_searching(const Job *job) {
    return job->live->inquiry->probe && job->live->inquiry->is_searching;
}

void inquiry_expect_probes(Job *job) {
    job->live->inquiry->is_settled = true;
}

void inquiry_add_probe(Job *job) {
    if (job->live->probes.count == 1 && job->record->mode != MODE_RUN)
        job->live->inquiry->attached_s = clock_now_s();
    if (!job->record->is_native) /* there, a program without Python connects too */
        inquiry_expect_probes(job);
}

void inquiry_note_no_recorder(Job *job, const char *reason) {
    if (!*reason || job->record->no_recorder)
        return;
    char text[256];
    text_copy_utf8(text, sizeof text, reason);
    field_set_text(&job->record->no_recorder, text);
    job_event(job, EVENT_WARNING, "runs without the recorder, so a cause %s: %s",
              job->record->is_native ? "cannot be measured" : "can be searched for but not measured", text);
}

void inquiry_begin_segment(Job *job) {
    job->live->inquiry->leak_tries = 0;
}

/* These say where the memory is made, and not what holds it or why. */
static bool is_weak(const Cause *cause) {
    static const char *const kinds[] = {"allocation", "native", "unknown"};
    return text_find(cause->kind, kinds, COUNT_OF(kinds)) >= 0;
}

/* Whether it would replace a fuller account of the same growth. */
static bool adds_nothing(const Cause *cause, const Cause *known, bool is_only_measured) {
    if (!known || known->is_past)
        return false;
    bool is_same_line = cause->locations.count == 0 || locations_have(&known->locations, cause->locations.items[0]);
    return is_same_line && !is_weak(known) && (is_weak(cause) || is_only_measured);
}

static void publish(Job *job, const Cause *cause) {
    const Cause *known = job->record->cause;
    bool is_new = !cause_has_same_locations(cause, known) || known->is_past || strcmp(cause->kind, known->kind) != 0;
    record_set_cause(job->record, cause);
    alerts_set_cause(job, cause);
    if (is_new)
        job_event(job, EVENT_CAUSE, "has been looked into: %s", cause->summary)->cause = cause_copy(cause);
}

static bool has_finding(const Job *job) {
    return job->live->inquiry->finding && job->live->clock_s - job->live->inquiry->found_s < SPRINT_ANSWER_LIFE_S;
}

static const Cause *known_cause(const Job *job) {
    return has_finding(job) ? job->live->inquiry->finding : job->record->cause;
}

static void publish_finding(Job *job) {
    if (has_finding(job))
        publish(job, job->live->inquiry->finding);
    cause_destroy(&job->live->inquiry->finding);
}

/* A finding about a leak waits for the next look, so that it is published together with the alert. */
static void take_cause(Job *job, const Cause *cause, bool is_only_measured) {
    Inquiry *inquiry = job->live->inquiry;
    const Cause *known = known_cause(job);
    bool is_stronger = inquiry->is_about_rise && cause && known && !known->is_past && is_weak(cause) && !is_weak(known);
    if (!cause || is_stronger || adds_nothing(cause, known, is_only_measured))
        return;
    cause_set(&inquiry->finding, cause);
    measured_note_if_partial(inquiry->finding);
    inquiry->found_s = job->live->clock_s;
    if (inquiry->occasion != FOR_SPRINT && inquiry->occasion != FOR_BOUND &&
        (inquiry->occasion != FOR_LEAK || !is_only_measured))
        publish_finding(job);
}

static void close_inquiry(Job *job, const Cause *cause) {
    Inquiry *inquiry = job->live->inquiry;
    inquiry->probe = NULL;
    inquiry->answered_s = clock_now_s();
    take_cause(job, cause ?: inquiry->if_unexplained, false);
    cause_destroy(&inquiry->if_unexplained);
    if (inquiry->occasion == FOR_BOUND) /* with no alert, nobody has asked for a cause */
        cause_destroy(&inquiry->finding);
    job_touch(job);
}

static void give_up(Job *job, const char *note) {
    field_set_json(&job->record->probe_notes, json_pack("[s]", note));
    close_inquiry(job, NULL);
}

void inquiry_forget_probe(Job *job, const ProbeLink *link) {
    if (job->live->inquiry->probe == link)
        give_up(job, "the probe did not answer: its process ended first");
}

/* `measured` is NULL if there are no tables. */
static void ask_probe(Job *job, const json_t *measured, double measured_rate) {
    Inquiry *inquiry = job->live->inquiry;
    const Resource *memory = resource_is_bytes(inquiry->subject) ? inquiry->subject : job_memory(job);
    ProbeLink *probe = growers_choose_probe(job, inquiry->subject, &inquiry->share);
    double rate = inquiry->occasion == FOR_SPRINT ? pace_recent_rate(&memory->detector.pace)
                                                  : memory->detector.assessment.forecast.rate_per_s;
    Question question = {inquiry->seconds,
                         (rate > 0 ? rate : measured_rate) * inquiry->share,
                         detector_rise(&memory->detector).amount * inquiry->share,
                         resource_cap(job_memory(job)) - job_memory(job)->used,
                         memory->sibling != NULL,
                         measured};
    if (!probe || job->record->state >= JOB_PAUSED || job->live->suspended || link_ask(probe, &question) < 0) {
        close_inquiry(job, NULL);
        return;
    }
    inquiry->probe = probe;
    inquiry->is_searching = false;
    estimate_begin_search(job);
    inquiry->deadline_s = clock_now_s() + inquiry->seconds + LATE_S * clock_speed;
    inquiry->last_deadline_s = clock_now_s() + inquiry->seconds + MAX_LATE_S * clock_speed;
    job_touch(job);
}

void inquiry_take_growth(Job *job, const TableGrowth *growth) {
    if (job->live->inquiry->reading_until_s == 0)
        return;
    Inquiry *inquiry = job->live->inquiry;
    inquiry->reading_until_s = 0;
    Observed observed =
        growers_observe(job, inquiry->subject, inquiry->is_about_rise && !growth->is_late, growth->from_s);
    CLEANUP(cause_destroy) Cause *cause = measured_cause(growth, &observed);
    if (cause && known_cause(job))
        cause_inherit(cause, known_cause(job));
    take_cause(job, cause, true);
    cause_destroy(&inquiry->if_unexplained);
    if (!cause && observed.kind == KIND_MALLOC && inquiry->subject->detector.assessment.verdict == VERDICT_LEAK)
        inquiry->if_unexplained = measured_nothing(growth, &observed);
    json_auto_t *measured = measured_for_probe(cause, growth, &observed);
    if (inquiry->occasion == FOR_ACTION)
        job_touch(job);
    else
        ask_probe(job, measured, cause && observed.seconds > 0 ? observed.grown / observed.seconds : 0);
    job_look_at(job, 0);
}

/* A GPU's memory is in no table. */
static bool read_tables(Job *job) {
    Inquiry *inquiry = job->live->inquiry;
    const Assessment *assessment = &inquiry->subject->detector.assessment;
    int tables[READER_MAX_TABLES];
    size_t count =
        inquiry->subject->sibling ? 0 : growers_choose_tables(job, inquiry->subject, tables, COUNT_OF(tables));
    bool is_short =
        inquiry->occasion == FOR_SPRINT || inquiry->occasion == FOR_ACTION || job->record->state == JOB_PAUSED;
    inquiry->is_about_rise =
        assessment->verdict == VERDICT_RUNAWAY || (is_short && assessment->verdict != VERDICT_LEAK);
    TableQuestion question = growers_question(job, inquiry->subject, inquiry->is_about_rise);
    if (count == 0 || reader_ask(job->key, tables, count, &question) < 0)
        return false;
    inquiry->reading_until_s = clock_now_s() + READING_S * clock_speed;
    job_touch(job);
    return true;
}

static void begin(Job *job, Occasion occasion, const Resource *subject, double seconds) {
    Inquiry *inquiry = job->live->inquiry;
    inquiry->occasion = occasion;
    inquiry->subject = subject;
    inquiry->seconds = seconds;
    if (!read_tables(job) && occasion != FOR_ACTION && job->live->probes.count > 0)
        ask_probe(job, NULL, 0);
}

static void begin_for_leak(Job *job, Occasion occasion) {
    const Resource *subject = monitor_most_urgent(job->live->monitor);
    const Detector *detector = &subject->detector;
    double seconds = clamp(STAIRS * (detector->leak.blocks ? detector->leak_block_s : 0), MIN_S, MAX_S);
    begin(job, occasion, subject, fmax(fmin(seconds, detector->assessment.forecast.eta_s / 2), BRIEFEST_S));
}

void inquiry_ask(Job *job) {
    if (!job->live || job->record->state == JOB_ENDING)
        return;
    Inquiry *inquiry = job->live->inquiry;
    if (!inquiry_is_open(job)) {
        begin_for_leak(job, FOR_USER);
    } else if (inquiry->occasion == FOR_SPRINT || inquiry->occasion == FOR_BOUND) {
        inquiry->occasion = FOR_USER;
        publish_finding(job);
    }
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

static bool is_due_for_leak(const Job *job) {
    const Inquiry *inquiry = job->live->inquiry;
    const Cause *cause = job->record->cause;
    bool is_explained = cause && strcmp(cause->kind, "unknown") != 0 && !(cause->explained_share < STRONG_SHARE);
    if (inquiry->attached_s > 0 && job->live->clock_s - inquiry->attached_s < MIN_RECORDED_S)
        return false;
    return inquiry->leak_tries == 0 ||
           (!is_explained && inquiry->leak_tries < MAX_TRIES &&
            job->live->clock_s - inquiry->answered_s > ldexp(AGAIN_S, (int)inquiry->leak_tries - 1));
}

static bool is_due_for_bound(Job *job) {
    const Detector *detector = &job_memory(job)->detector;
    const Assessment *assessment = &detector->assessment;
    const Trend *trend = &assessment->trend;
    bool has_steps = trend_is_over_steps(trend, &detector->now);
    bool *has_sought = &job->live->inquiry->has_sought_bound[has_steps];
    if (*has_sought || assessment->verdict != VERDICT_GROWING || assessment->veto != VETO_TOO_SHORT || !trend->even ||
        trend_span(trend) < (has_steps ? BOUND_SPAN_S : STEPLESS_BOUND_SPAN_S) || trend->growth < BOUND_GROWTH ||
        assessment->forecast.eta_s < BOUND_MIN_ETA_S || job->record->mode != MODE_RUN || job->record->cause)
        return false;
    return *has_sought = true;
}

static void note_end_of_growth(Job *job) {
    Inquiry *inquiry = job->live->inquiry;
    Cause *cause = job->record->cause;
    if (inquiry->leak_tries > 0 && cause && job->record->state == JOB_RUNNING &&
        monitor_most_urgent(job->live->monitor)->detector.assessment.verdict < VERDICT_GROWING) {
        cause->is_past = true;
        job_touch(job);
    }
    inquiry->leak_tries = 0;
}

bool inquiry_update(Job *job) {
    Live *live = job->live;
    Inquiry *inquiry = live->inquiry;
    const Resource *memory = job_memory(job);
    const Assessment *assessment = &memory->detector.assessment;
    growers_follow(job);
    warn_if_kept_out(job);
    if (inquiry->reading_until_s > 0 && !inquiry_is_reading(job)) {
        inquiry->reading_until_s = 0;
        ask_probe(job, NULL, 0);
    }
    if (inquiry->probe && live->clock_s > inquiry->deadline_s)
        give_up(job, "the probe did not answer in time: its process may be in a long call that holds the GIL");
    Verdict verdict = monitor_most_urgent(live->monitor)->detector.assessment.verdict;
    if (!verdict_is_alarm(verdict))
        note_end_of_growth(job);
    bool is_new_leak = verdict == VERDICT_LEAK && inquiry->leak_tries == 0;
    if (live->probes.count > 0 && !inquiry_is_open(job) && job->record->state < JOB_PAUSED) {
        bool sprints = assessment->sprint_s < SPRINT_S && memory->used > SPRINT_SHARE_USED * resource_cap(memory);
        if (verdict == VERDICT_LEAK && is_due_for_leak(job)) {
            inquiry->leak_tries++;
            begin_for_leak(job, FOR_LEAK);
        } else if (sprints && inquiry->leak_tries == 0 && live->clock_s - inquiry->answered_s > SPRINT_INTERVAL_S) {
            begin(job, FOR_SPRINT, memory, clamp(assessment->sprint_s / 3, MIN_SPRINT_INQUIRY_S, MAX_SPRINT_INQUIRY_S));
        } else if (verdict == VERDICT_GROWING && is_due_for_bound(job)) {
            begin(job, FOR_BOUND, memory, MIN_S);
        }
    }
    return inquiry_is_open(job) && ((inquiry->occasion == FOR_LEAK && inquiry->leak_tries == 1) || is_new_leak);
}

void inquiry_publish(Job *job) {
    if (verdict_is_alarm(monitor_most_urgent(job->live->monitor)->detector.assessment.verdict))
        publish_finding(job);
}

void inquiry_explain_action(Job *job) {
    Inquiry *inquiry = job->live->inquiry;
    publish_finding(job);
    if (inquiry->has_explained_action || (job->record->cause && !job->record->cause->is_past))
        return;
    inquiry->has_explained_action = true;
    if (inquiry_is_reading(job))
        inquiry->occasion = FOR_ACTION;
    else
        begin(job, FOR_ACTION, job_subject(job), 0);
}

static void take_peak(Job *job, const Answer *answer) {
    Inquiry *inquiry = job->live->inquiry;
    if (answer->cause && answer->peak_bytes > inquiry->explained_peak && job->record->alerts.count == 0) {
        inquiry->explained_peak = answer->peak_bytes;
        record_set_cause(job->record, answer->cause);
        job_touch(job);
    }
}

static void take_answer(Job *job, const Answer *answer) {
    Inquiry *inquiry = job->live->inquiry;
    field_set_json(&job->record->probe_notes, json_incref(answer->notes));
    field_set_json(&job->record->probe_counters, json_incref(answer->counters));
    if (answer->cause && known_cause(job))
        cause_inherit_frames(answer->cause, known_cause(job));
    close_inquiry(job, answer->cause);
    estimate_end_search(job);
    double remaining = answer->remaining_bytes / inquiry->share;
    double level = fmax(job_memory(job)->used, job_memory(job)->detector.assessment.trend.peak);
    if (answer->cause && remaining >= 0 && inquiry->subject == job_memory(job) && inquiry->occasion != FOR_SPRINT &&
        inquiry->occasion != FOR_ACTION)
        detector_expect_plateau(&job_memory(job)->detector, level + remaining, (PLATEAU_MARGIN - 1) * remaining,
                                resource_cap(job_memory(job)));
}

void inquiry_take_message(Job *job, const ProbeLink *link, const ProbeMessage *message) {
    Inquiry *inquiry = job->live->inquiry;
    inquiry->is_settled |= !link_facts(link)->is_table_only;
    inquiry_note_no_recorder(job, message->no_recorder);
    if (message->is_searching && link == inquiry->probe) {
        inquiry->deadline_s =
            clamp(clock_now_s() + LATE_S * clock_speed, inquiry->deadline_s, inquiry->last_deadline_s);
        if (!inquiry->is_searching)
            job_touch(job);
        inquiry->is_searching = true;
    }
    if (message->has_answer && !isnan(message->answer.peak_bytes))
        take_peak(job, &message->answer);
    else if (message->has_answer && link == inquiry->probe)
        take_answer(job, &message->answer);
}
