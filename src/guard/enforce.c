#include "guard/enforce.h"

#include <math.h>
#include <signal.h>

#include "act/lease.h"
#include "act/signals.h"
#include "act/terminate.h"
#include "base/clock.h"
#include "diagnose/link.h"
#include "guard/alerts.h"
#include "guard/explain.h"
#include "guard/inquiry.h"
#include "guard/measure.h"
#include "guard/scans.h"
#include "guard/suspects.h"
#include "guard/trim.h"
#include "proc/features.h"

/* Sleep goes on while a job is held, so a slice must outlast a paced job's waits to slow it. Near the limit, short
 * slices matter more. */
#define SLICE_S 0.2
#define LEAK_SLICE_S 1.0

#define MAX_CONFIRMATION_S 60.0
#define SURVIVOR_S 5.0
#define MAX_HELPER_GROWTH_SHARE 0.02 /* of the job, which may pass its limit by 5% in all */
#define ENDING_POLL_S 0.05
/* A short job deserves a peak too. */
#define NEWBORN_S 3.0
#define NEWBORN_POLL_S 0.05

typedef struct Enforce {
    double confirming_since_s; /* 0 unless the job is held for a confirmation */
    double slice_end_s;        /* of a throttle */
    const Blame *blame;
    bool has_warned_of_handler;
} Enforce;

void enforce_start(Job *job) {
    job->live->enforce = must(calloc(1, sizeof(Enforce)));
}

void enforce_finish(Job *job) {
    free(job->live->enforce);
}

void enforce_set_blame(Job *job, const Blame *blame) {
    job->live->enforce->blame = blame;
    if (blame)
        job->live->enforce->slice_end_s = 0; /* no waiting out a throttle's slice */
}

static void end_confirmation(Job *job) {
    Live *live = job->live;
    if (live->enforce->confirming_since_s > 0 && job->record->state != JOB_PAUSED)
        brake_release(&live->brake);
    live->enforce->confirming_since_s = 0;
}

bool enforce_keeps_holding(Job *job, double now_s) {
    Live *live = job->live;
    double confirming_since_s = live->enforce->confirming_since_s;
    if (confirming_since_s > 0 && now_s - confirming_since_s < MAX_CONFIRMATION_S) {
        if (live->brake.held)
            brake_hold(&live->brake);
        job_look_at(job, now_s + LEASE_S / 4);
        return true;
    }
    end_confirmation(job);
    if (job->record->state != JOB_THROTTLED || !live->brake.held)
        return false;
    if (now_s < live->enforce->slice_end_s) {
        job_look_at(job, live->enforce->slice_end_s);
        return true;
    }
    brake_release(&live->brake);
    live->enforce->slice_end_s =
        now_s + live->ladder.running_share * (live->ladder.reason == REASON_LEAK ? LEAK_SLICE_S : SLICE_S);
    return false;
}

static void set_ended_by(Job *job, Reason reason) {
    if (job->record->ended_by == ENDED_BY_ITSELF)
        job->record->ended_by = ended_by_reason(reason);
}

static void carry_out(Job *job, Decision decision, int term_signal) {
    Live *live = job->live;
    if (decision.action == ACTION_ALERT)
        return;
    if (decision.action == ACTION_PAUSE)
        brake_pause(&live->brake);
    else if (decision.action == ACTION_INTERRUPT)
        brake_end(&live->brake, SIGINT);
    else if (decision.action >= ACTION_TERMINATE)
        brake_end(&live->brake, decision.action == ACTION_KILL ? SIGKILL : term_signal);
    else
        brake_release(&live->brake);
    live->enforce->confirming_since_s = live->enforce->slice_end_s = 0;
    scans_discard(job); /* one in flight is of a state that has passed */
    job->record->was_signalled |= decision.action >= ACTION_TERMINATE;

    if (decision.action == ACTION_CHECKPOINT) {
        if (job->options.checkpoint_signal)
            signal_handlers(&live->tree, job->record->owner_uid, job->options.checkpoint_signal,
                            live->ladder.terminate_after_checkpoint);
        job->record->checkpoints++;
    }
    bool ending = ladder_is_ending(&live->ladder);
    if (ending)
        set_ended_by(job, live->ladder.end_reason);
    job_set_state(job, ending                               ? JOB_ENDING
                       : decision.action == ACTION_PAUSE    ? JOB_PAUSED
                       : decision.action == ACTION_THROTTLE ? JOB_THROTTLED
                                                            : JOB_RUNNING);
}

/* A script that watches itself under `run` is two jobs, and the end of the inner one is that of the outer. */
static void tell_outer_jobs(const Job *job, Action action) {
    for (Job *outer = job->live->parent; outer && outer->live->tree.main_pid == job->live->tree.main_pid;
         outer = outer->live->parent) {
        set_ended_by(outer, job->live->ladder.end_reason);
        outer->record->was_signalled = true;
        job_event(outer, event_kind_of(action), "is being ended as %s, the same process with options of its own",
                  job->record->id);
    }
}

void enforce_decision(Job *job, Decision decision, int term_signal) {
    Live *live = job->live;
    bool dry_run = job->options.dry_run && decision.reason != REASON_REQUEST && job->record->state != JOB_ENDING;
    Text text = explain_decision(job, decision, live->enforce->blame, dry_run);
    if (live->ladder.limit_answered && decision.reason != REASON_REQUEST)
        inquiry_explain_action(job);
    if (!dry_run)
        carry_out(job, decision, term_signal);
    Event *event = job_event(job, event_kind_of(decision.action), "%s", text.text);
    event->is_decision = true;
    event->reason = decision.reason;
    event->dry_run = dry_run;
    event->mem_bytes = job_memory(job)->used;
    event_set_resource(event, job_subject(job));

    if (!dry_run && decision.action >= ACTION_TERMINATE)
        tell_outer_jobs(job, decision.action);

    if (live->ladder.limit_answered && decision.reason != REASON_REQUEST)
        alerts_raise_limit(job, live->enforce->blame ? ALERT_RESERVE : ALERT_LIMIT, text.text);
    if (decision.action >= ACTION_PAUSE && decision.reason != REASON_REQUEST &&
        live->row.t > packed_rows_last_t(&live->series.packed) + 0.01)
        series_add(&live->series, &live->row); /* the reading that led to it belongs in the export */
}

static void take_python_handlers(Live *live) {
    FOR_EACH_MEMBER (member, &live->tree)
        member->python_handlers = 0;
    FOR_EACH_ITEM (ProbeLink, link, &live->probes) {
        Member *member = tree_find(&live->tree, link_pid(link));
        if (member)
            member->python_handlers = link_signal_handlers(link);
    }
}

/* An unhandled SIGUSR1 kills. A job often installs its handler late, so it is looked for every time. */
static bool can_checkpoint(Job *job) {
    Live *live = job->live;
    int signal = job->options.checkpoint_signal;
    const Resource *memory = monitor_most_pressed(live->monitor);
    bool is_calm = monitor_most_urgent(live->monitor)->detector.assessment.verdict < VERDICT_GROWING &&
                   isinf(memory->detector.assessment.sprint_s) && !monitor_over_limit(live->monitor) &&
                   !live->enforce->blame && job->record->state != JOB_PAUSED;
    if (signal && !is_calm && !feature_is_there(FEATURE_SIGNAL_MASKS))
        take_python_handlers(live);
    if (!signal || is_calm || signal_is_handled(&live->tree, signal))
        return !signal || !is_calm;
    bool needed = memory->detector.assessment.forecast.eta_s < job->options.policy.checkpoint_lead_s ||
                  monitor_over_limit(live->monitor) || live->enforce->blame ||
                  verdict_is_alarm(memory->detector.assessment.verdict);
    if (needed && !live->enforce->has_warned_of_handler && !live->ladder.checkpointed)
        job_event(job, EVENT_WARNING,
                  feature_is_there(FEATURE_SIGNAL_MASKS)
                      ? "has no handler for %s, which would kill it, so the checkpoint signal is not sent"
                      : "is not known to handle %s, which could kill it, so that is sent only if it has to be ended",
                  signal_phrase(signal).text);
    live->enforce->has_warned_of_handler = live->enforce->has_warned_of_handler || needed;
    return job->options.checkpoint_command;
}

/* A ceiling that a neighbour has pulled down is no reason to slow this job. Nor is a GPU that is full. */
static bool can_throttle(const Guard *guard, const Job *job) {
    const Resource *memory = monitor_most_pressed(job->live->monitor);
    bool sprints =
        isfinite(memory->detector.assessment.sprint_s) &&
        (memory->limit <= memory->ceiling || (memory == job_memory(job) && suspects_would_blame(guard, job)));
    bool for_leak = job->options.policy.on_leak == RESPONSE_THROTTLE &&
                    verdict_is_alarm(monitor_most_urgent(job->live->monitor)->detector.assessment.verdict);
    return (sprints || for_leak) && !brake_objection(&job->live->brake);
}

static double machine_room(const Live *live) {
    double room = INFINITY;
    for (size_t i = 0; i < live->pool_count; i++)
        if (live->pools[i]->readable)
            room = fmin(room, pool_free(live->pools[i]) - live->pools[i]->reserve / 2);
    return room;
}

static double next_look_s(const Job *job) {
    const Live *live = job->live;
    const Resource *memory = job_memory(job);
    double wait_s = measure_next_sample_s(job), rate = pace_latest_rate(&memory->detector.pace);
    if (live->row.t < NEWBORN_S)
        wait_s = fmin(wait_s, NEWBORN_POLL_S);
    /* Any SIGCONT, such as that of the shell's `fg`, undoes a pause by signals. */
    if (job->record->state == JOB_PAUSED && live->brake.cgroup < 0)
        return fmin(wait_s, ENDING_POLL_S);
    bool beyond_help =
        job->record->state == JOB_PAUSED || live->suspended || job->record->survivors > 0 ||
        (job->record->state == JOB_RUNNING && live->ladder.limit_answered && live->ladder.tolerated == 0);
    if (beyond_help)
        return wait_s;
    if (job->record->state == JOB_ENDING)
        wait_s = fmin(wait_s, fmin(ENDING_POLL_S, ladder_poll_interval(machine_room(live), rate)));
    /* The pools watch the machine for sudden growth. Here only a job that is on its way to the ceiling needs haste. */
    if (rate > 0)
        wait_s = fmin(wait_s, fmax((memory->ceiling - memory->used) / (4 * rate), ENDING_POLL_S));
    double room =
        (job->record->state == JOB_ENDING ? memory->limit : fmax(memory->limit, live->ladder.tolerated)) - memory->used;
    return fmin(wait_s, ladder_poll_interval(room > 0 ? room : LADDER_OVERDRAFT * memory->limit - memory->used, rate));
}

static void begin_confirmation(Guard *guard, Job *job, double now_s) {
    Live *live = job->live;
    if (!job->options.dry_run && !brake_objection(&live->brake))
        brake_hold(&live->brake);
    live->enforce->confirming_since_s = now_s;
    if (scans_confirm(guard, job, enforce_after_scan) < 0)
        end_confirmation(job);
}

static void continue_terminating(Job *job, double now_s) {
    const Ladder *ladder = &job->live->ladder;
    bool is_short_of_room = ladder->end_reason == REASON_LIMIT || ladder->end_reason == REASON_RESERVE;
    terminate_continue(&job->live->tree, job->record->owner_uid,
                       (now_s - ladder->since_t) / fmax(job->options.policy.grace_s, ENDING_POLL_S),
                       is_short_of_room ? MAX_HELPER_GROWTH_SHARE * job_memory(job)->used : INFINITY);
}

/* What a decision began, and that needs tending. */
static void maintain(Job *job, double now_s) {
    Live *live = job->live;
    const Ladder *ladder = &live->ladder;
    if (job->record->state == JOB_PAUSED)
        brake_pause(&live->brake);
    if (job->record->state == JOB_THROTTLED && now_s >= live->enforce->slice_end_s) {
        live->enforce->slice_end_s =
            now_s + (1 - ladder->running_share) * (ladder->reason == REASON_LEAK ? LEAK_SLICE_S : SLICE_S);
        if (!live->suspended)
            brake_hold(&live->brake);
    }
    if (job->record->state == JOB_THROTTLED)
        job_look_at(job, fmin(live->due_s, live->enforce->slice_end_s));
    if (job->record->state == JOB_ENDING && ladder->stage == STAGE_TERMINATED)
        continue_terminating(job, now_s);
    if (job->record->state != JOB_ENDING || ladder->stage != STAGE_KILLED || now_s == ladder->since_t)
        return;
    brake_end(&live->brake, SIGKILL); /* for whatever was born since */
    if (now_s - ladder->since_t > SURVIVOR_S && job->record->survivors == 0 && tree_count_alive(&live->tree) > 0) {
        job->record->survivors = (int)tree_count_alive(&live->tree);
        job_event(job, EVENT_SURVIVORS, "still has processes after SIGKILL: %s", explain_survivors(job).text);
    }
}

static void ask_ladder(Guard *guard, Job *job, bool confirmed) {
    Live *live = job->live;
    const Resource *memory = job_memory(job);
    double now_s = live->clock_s;
    if (live->enforce->blame && job->options.policy.overrules_at_reserve &&
        job->options.policy.at_reserve != RESPONSE_ALERT && job->options.dry_run && !guard->dry_run) {
        job->options.dry_run = false;
        ladder_reset(&live->ladder);
        if (job->record->settings_stale) { /* only the administrator's setting is current */
            job->options.limit = job->options.gpu_limit = (Size){0};
            job->options.policy.on_leak = job->options.policy.on_limit = RESPONSE_ALERT;
            job_apply_limits(job);
        }
    }
    Situation situation = {
        .t = now_s,
        .next_look_s = next_look_s(job),
        .exact = confirmed || live->footprint.certain >= memory->limit,
        .can_throttle = can_throttle(guard, job),
        .can_checkpoint = can_checkpoint(job),
        .may_checkpoint = !feature_is_there(FEATURE_SIGNAL_MASKS),
        .blamed = live->enforce->blame != NULL,
        .machine_room = machine_room(live),
    };
    situation.explaining = inquiry_update(job);
    if (!inquiry_is_reading(job)) { /* so that the measured line comes with the alert */
        alerts_update(job);
        inquiry_publish(job);
    }
    trim_update(job);
    /* A dry run stops deciding where a real one would have ended the job. */
    bool over = job->record->state == JOB_RUNNING && live->ladder.stage >= STAGE_TERMINATED;
    Decision decision =
        over ? (Decision){0} : ladder_decide(&live->ladder, &job->options.policy, live->monitor, &situation);
    if (decision.action == ACTION_CONFIRM) {
        begin_confirmation(guard, job, now_s);
        job_look_at(job, now_s + ENDING_POLL_S);
        return;
    }
    if (decision.action != ACTION_NONE)
        enforce_decision(job, decision, SIGTERM);
    end_confirmation(job);
    if (live->ladder.terminate_after_checkpoint && job->record->state != JOB_ENDING &&
        !job->options.dry_run) { /* it is already saving */
        set_ended_by(job, live->ladder.end_reason);
        job_set_state(job, JOB_ENDING);
    }
    job_look_at(job, now_s + next_look_s(job));
    maintain(job, now_s);
}

void enforce_policy(Guard *guard, Job *job) {
    ask_ladder(guard, job, false);
}

void enforce_after_scan(Guard *guard, Job *job) {
    ask_ladder(guard, job, true);
}

void enforce_hard_limit(Job *job) {
    ladder_hard_limit_hit(&job->live->ladder, job->live->clock_s);
    carry_out(job, (Decision){ACTION_KILL, REASON_LIMIT}, SIGKILL);
}
