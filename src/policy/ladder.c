/* docs/policy.md explains the rungs. */
#include "policy/ladder.h"

#include <math.h>

/* "Within moments": two seconds, or three looks if those are further apart. */
#define MOMENTS_S 2.0
#define MOMENTS_LOOKS 3
/* Every start-up is a sprint. With the limit that we suggest, a quarter above the peak, it ends short of this. Saving
 * takes time, so it is asked for earlier than a throttle begins. */
#define CHECKPOINT_SHARE 0.82
/* With looks further apart than this, a job can pass from far below its cap to beyond it between two of them. */
#define SLOW_LOOK_S 0.1
#define MAX_THROTTLE_S 30.0
#define MIN_RUNNING_SHARE 0.1
#define MAX_RUNNING_SHARE 0.75
/* A job is clear of its cap below this share of it. */
#define CLEAR_SHARE 0.95
/* Hysteresis: trouble is over once the time left is this factor above the threshold that began it. */
#define RECOVERY_FACTOR 2
/* Growth that is not yet a leak gets this share of the checkpoint's lead. */
#define UNPROVEN_LEAD_SHARE 0.5
/* The room that is left is crossed in at least this many polls. A decision looks this many polls ahead. */
#define POLLS_PER_ROOM 4
#define POLLS_AHEAD 2
#define LEAK_RUNNING_SHARE 0.25
#define RECOVERY_S 10.0
#define CALM_S 600.0
/* For one huge allocation to return, and for the interrupt to free it. */
#define UNWINDING_S 3.0

/* One core faults in up to 2.5 GiB/s on small pages, so a quiet job is taken to be capable of somewhat more. */
#define SUDDEN_RATE (4 * GIB)
#define MIN_POLL_S 0.01
#define LATENESS_S 0.02

const char *const reason_names[] = {REASON_NAMES, NULL};
const char *const stage_names[] = {"free", "throttled", "paused", "terminated", "killed", NULL};

const char *action_name(Action action) {
    static const char *const names[] = {ACTION_NAMES};
    return names[action];
}

const char *reason_name(Reason reason) {
    return reason_names[reason];
}

double ladder_poll_interval(double room, double rate_per_s) {
    return fmax(room / fmax(SUDDEN_RATE, POLLS_PER_ROOM * rate_per_s), MIN_POLL_S);
}

bool ladder_is_ending(const Ladder *ladder) {
    return ladder->terminate_after_checkpoint || ladder->stage >= STAGE_TERMINATED;
}

static void set_stage(Ladder *ladder, Stage stage, double t) {
    ladder->stage = stage;
    ladder->reason = REASON_REQUEST;
    ladder->since_t = t;
    ladder->terminate_after_checkpoint = false;
    if (stage >= STAGE_TERMINATED && ladder->end_reason == REASON_NONE)
        ladder->end_reason = REASON_REQUEST;
}

void ladder_reset(Ladder *ladder) {
    *ladder = (Ladder){0};
}

void ladder_request(Ladder *ladder, Stage stage, bool job_is_free, double t) {
    if (job_is_free)
        ladder->end_reason = REASON_NONE;
    set_stage(ladder, stage, t);
    ladder->subject = NULL;
}

void ladder_stop_while_ending(Ladder *ladder) {
    if (ladder->end_reason == REASON_LIMIT)
        ladder->end_reason = REASON_REQUEST;
}

void ladder_hard_limit_hit(Ladder *ladder, double t) {
    set_stage(ladder, STAGE_KILLED, t);
    ladder->end_reason = REASON_LIMIT;
}

void ladder_restore(Ladder *ladder, const StoredLadder *stored, const Policy *policy, double t) {
    *ladder = (Ladder){.leak_answered = stored->leak_answered,
                       .limit_answered = stored->limit_answered,
                       .checkpointed = stored->checkpointed,
                       .over_t = t,
                       .troubled_t = t};
    if (stored->is_ending || stored->dry_run_stage >= STAGE_PAUSED) {
        Stage stage = stored->is_ending ? STAGE_TERMINATED : stored->dry_run_stage;
        ladder->end_reason = stored->end_reason;
        set_stage(ladder, stored->terminate_after_checkpoint ? STAGE_FREE : stage, t);
        ladder->terminate_after_checkpoint = stored->terminate_after_checkpoint;
        ladder->saving_until_t = t + policy->grace_s;
    }
    if (stored->is_paused)
        set_stage(ladder, STAGE_PAUSED, t - stored->paused_for_s);
}

void ladder_checkpoint_done(Ladder *ladder) {
    ladder->saving_until_t = 0;
}

static void tolerate(Ladder *ladder, const Resource *memory) {
    ladder->tolerated = memory->used + (LADDER_OVERDRAFT - 1) * resource_cap(memory);
}

void ladder_segment_ended(Ladder *ladder, const Monitor *monitor) {
    if (ladder->tolerated > 0 && !ladder->has_yielded)
        tolerate(ladder, monitor_over_limit(monitor) ?: monitor->resources);
    ladder->has_yielded = true;
}

void ladder_on_leak_changed(Ladder *ladder) {
    ladder->leak_answered = false;
    ladder->leak_check = (LeakCheck){0};
}

void ladder_limit_raised(Ladder *ladder) {
    ladder->tolerated = 0;
    ladder->checkpointed = ladder->throttle_spent = ladder->limit_answered = false;
    if (ladder->terminate_after_checkpoint && ladder->end_reason == REASON_LIMIT) {
        ladder->terminate_after_checkpoint = false;
        ladder->end_reason = REASON_NONE;
    }
}

/* One decision's inputs, together. */
typedef struct Moment {
    Ladder *ladder;
    const Policy *policy;
    const Situation *situation;
    const Monitor *monitor;
    const Resource *pressed, *urgent;
    Verdict leak_verdict;
    bool still_leaks;
} Moment;

static const Decision nothing = {ACTION_NONE, REASON_NONE};

static Decision enter(const Moment *moment, Stage stage, Reason reason) {
    static const Action actions[] = {ACTION_RELEASE, ACTION_THROTTLE, ACTION_PAUSE, ACTION_TERMINATE, ACTION_KILL};
    set_stage(moment->ladder, stage, moment->situation->t);
    moment->ladder->reason = reason;
    return (Decision){actions[stage], reason};
}

static bool is_saving(const Moment *moment) {
    return moment->situation->t < moment->ladder->saving_until_t;
}

static bool owes_checkpoint(const Moment *moment) {
    const Situation *situation = moment->situation;
    return moment->policy->checkpoints && !moment->ladder->checkpointed &&
           (situation->can_checkpoint || (situation->may_checkpoint && moment->ladder->terminate_after_checkpoint));
}

static Decision checkpoint(const Moment *moment, Reason reason) {
    Ladder *ladder = moment->ladder;
    ladder->checkpointed = true;
    ladder->saving_until_t = moment->situation->t + moment->policy->grace_s;
    ladder->stage = STAGE_FREE;
    return (Decision){ACTION_CHECKPOINT, reason};
}

/* Looks ahead by two polls and a scheduler's slice: a poll may come late, and the kill takes a moment. */
static const Resource *overdrawn(const Moment *moment) {
    bool for_machine = moment->ladder->end_reason == REASON_RESERVE || moment->situation->blamed;
    bool limited = moment->policy->on_limit != RESPONSE_ALERT;
    FOR_EACH_RESOURCE (memory, moment->monitor) {
        double ahead = (POLLS_AHEAD * moment->situation->next_look_s + LATENESS_S) *
                       fmax(pace_latest_rate(&memory->detector.pace), 0);
        if (memory->detector.takes_lumps) /* nobody else is harmed by a GPU's next leap, so only facts count there */
            ahead = 0;
        if ((limited && resource_is_bytes(memory) && memory->used + ahead > LADDER_OVERDRAFT * memory->limit) ||
            (for_machine && memory->kind == RESOURCE_MEMORY && ahead >= moment->situation->machine_room))
            return memory;
    }
    return NULL;
}

/* A job on its way out has until its time is up, or until its room is. */
static Decision see_out(const Moment *moment) {
    Ladder *ladder = moment->ladder;
    bool terminated = ladder->stage == STAGE_TERMINATED;
    if (terminated && moment->situation->t - ladder->since_t >= moment->policy->grace_s)
        return enter(moment, STAGE_KILLED, REASON_GRACE_OVER);
    if (!terminated && !is_saving(moment))
        return enter(moment, STAGE_TERMINATED, ladder->end_reason);
    const Resource *memory = overdrawn(moment);
    ladder->subject = memory ?: ladder->subject;
    return memory ? enter(moment, STAGE_KILLED, REASON_OVERDRAFT) : nothing;
}

static Decision respond(const Moment *moment, Response response, Reason reason) {
    if (response == RESPONSE_PAUSE)
        return enter(moment, STAGE_PAUSED, reason);
    moment->ladder->end_reason = reason;
    if (response == RESPONSE_KILL)
        return enter(moment, STAGE_KILLED, reason);
    moment->ladder->terminate_after_checkpoint = true;
    if (owes_checkpoint(moment))
        return checkpoint(moment, reason);
    return see_out(moment);
}

static bool is_clear_of_its_caps(const Monitor *monitor) {
    FOR_EACH_RESOURCE (memory, monitor)
        if ((memory->kind == RESOURCE_MEMORY && memory->used >= CLEAR_SHARE * resource_cap(memory)) ||
            (memory->kind == RESOURCE_GPU && !(memory->used < CLEAR_SHARE * memory->limit))) /* unknown is not clear */
            return false;
    return true;
}

/* What `--on-limit interrupt` comes to now: that, nothing yet (an alert), or an end because it has not helped. */
static Response weigh_interrupt(const Moment *moment, const Resource *memory) {
    const Ladder *ladder = moment->ladder;
    bool is_desperate = (moment->policy->has_maximum && memory->used >= LADDER_INTERRUPTED_OVERDRAFT * memory->limit) ||
                        (moment->situation->blamed && moment->situation->machine_room <= 0);
    double waited_s = moment->situation->t - ladder->interrupted_t;
    if (ladder->tolerated == 0)
        return RESPONSE_INTERRUPT;
    if (is_desperate && (memory->used > ladder->tolerated || waited_s > UNWINDING_S))
        return RESPONSE_TERMINATE;
    if (memory->used <= ladder->tolerated)
        return RESPONSE_ALERT;
    return ladder->has_yielded                  ? RESPONSE_INTERRUPT
           : waited_s < moment->policy->grace_s ? RESPONSE_ALERT
                                                : RESPONSE_TERMINATE;
}

static Decision interrupt(const Moment *moment, const Resource *memory, Reason reason) {
    Ladder *ladder = moment->ladder;
    tolerate(ladder, memory);
    ladder->interrupted_t = moment->situation->t;
    ladder->has_yielded = false;
    ladder->stage = STAGE_FREE;
    return (Decision){ACTION_INTERRUPT, reason};
}

static int severity(Response response) {
    static const int ranks[] = {[RESPONSE_ALERT] = 0, [RESPONSE_THROTTLE] = 1,  [RESPONSE_INTERRUPT] = 2,
                                [RESPONSE_PAUSE] = 3, [RESPONSE_TERMINATE] = 4, [RESPONSE_KILL] = 5};
    return ranks[response];
}

static Decision answer_limit(const Moment *moment) {
    Ladder *ladder = moment->ladder;
    const Resource *over = monitor_over_limit(moment->monitor);
    if (!over && !moment->situation->blamed) {
        /* A job that only gets an alert may cross its limit at every validation. That is one alert. */
        double calm_s = moment->policy->on_limit == RESPONSE_ALERT ? CALM_S : 0;
        if (is_clear_of_its_caps(moment->monitor) && moment->situation->t - ladder->over_t >= calm_s) {
            ladder->limit_answered = false;
            ladder->tolerated = 0;
        }
        return nothing;
    }
    ladder->over_t = moment->situation->t;
    bool overruled = moment->situation->blamed && moment->policy->overrules_at_reserve &&
                     (!over || severity(moment->policy->at_reserve) > severity(moment->policy->on_limit));
    Response response = overruled ? moment->policy->at_reserve : moment->policy->on_limit;
    over = overruled ? NULL : over;
    const Resource *memory = over ?: moment->monitor->resources;
    if (response == RESPONSE_INTERRUPT)
        response = weigh_interrupt(moment, memory);
    if (ladder->limit_answered && response == RESPONSE_ALERT)
        return nothing;
    /* Saving takes memory, and the job may be back under its limit afterwards. */
    if (!moment->situation->blamed && is_saving(moment) && !overdrawn(moment))
        return nothing;
    if (over && over->kind == RESOURCE_MEMORY && !moment->situation->exact)
        return (Decision){ACTION_CONFIRM, REASON_LIMIT};
    ladder->limit_answered = true;
    ladder->subject = over;
    Reason reason = over ? REASON_LIMIT : REASON_RESERVE;
    if (response == RESPONSE_INTERRUPT)
        return interrupt(moment, memory, reason);
    return response == RESPONSE_ALERT ? (Decision){ACTION_ALERT, reason} : respond(moment, response, reason);
}

static Decision answer_leak(const Moment *moment) {
    Response response = moment->policy->on_leak;
    if (!verdict_is_alarm(moment->leak_verdict))
        moment->ladder->leak_answered = false;
    if (!moment->still_leaks || moment->ladder->leak_answered || severity(response) < severity(RESPONSE_PAUSE))
        return nothing;
    moment->ladder->leak_answered = true;
    moment->ladder->subject = moment->urgent;
    return respond(moment, response, REASON_LEAK);
}

static double moments_s(const Moment *moment) {
    return fmax(MOMENTS_S, MOMENTS_LOOKS * moment->situation->next_look_s);
}

static bool runs_out_in_moments(const Moment *moment, double close_share) {
    double left_s = moment->pressed->detector.assessment.sprint_s, next_look_s = moment->situation->next_look_s;
    if (moment->pressed->used >= close_share * resource_cap(moment->pressed))
        return left_s < moments_s(moment);
    return next_look_s > SLOW_LOOK_S && left_s < POLLS_AHEAD * next_look_s;
}

static Decision answer_time_left(const Moment *moment) {
    Ladder *ladder = moment->ladder;
    const Assessment *assessment = &moment->pressed->detector.assessment;
    double lead_s = moment->policy->checkpoint_lead_s, eta_s = assessment->forecast.eta_s;
    bool sprinting = runs_out_in_moments(moment, CHECKPOINT_SHARE);
    ladder->subject = moment->pressed;
    if (sprinting || eta_s < RECOVERY_FACTOR * lead_s || is_saving(moment))
        ladder->troubled_t = moment->situation->t;
    else if (moment->situation->t - ladder->troubled_t > RECOVERY_S && !verdict_is_alarm(assessment->verdict))
        ladder->checkpointed = ladder->throttle_spent = false;
    /* Unproven growth has a rough forecast, and a checkpoint that comes far too early is stale when it is needed. */
    double due_s = verdict_is_alarm(assessment->verdict) ? lead_s : UNPROVEN_LEAD_SHARE * lead_s;
    return owes_checkpoint(moment) && (eta_s < due_s || sprinting) ? checkpoint(moment, REASON_TIME_LEFT) : nothing;
}

static Decision adjust_throttle(const Moment *moment) {
    Ladder *ladder = moment->ladder;
    bool throttled = ladder->stage == STAGE_THROTTLED;
    bool allowed = moment->situation->can_throttle && !is_saving(moment);
    bool runs_away = moment->leak_verdict == VERDICT_RUNAWAY && !moment->situation->explaining;
    if (allowed && moment->policy->on_leak == RESPONSE_THROTTLE && (moment->still_leaks || runs_away)) {
        ladder->running_share = LEAK_RUNNING_SHARE;
        ladder->subject = moment->urgent;
        return throttled && ladder->reason == REASON_LEAK ? nothing : enter(moment, STAGE_THROTTLED, REASON_LEAK);
    }
    /* An owner who asked only for an alert at the limit does not want the job slowed on its way there. */
    allowed = allowed && moment->policy->on_limit != RESPONSE_ALERT && !ladder->throttle_spent;
    /* An interrupt takes effect only when the allocation that is under way has returned. */
    allowed = allowed && (ladder->tolerated == 0 || ladder->has_yielded);
    double left_s = moment->pressed->detector.assessment.sprint_s, moments = moments_s(moment);
    ladder->running_share = clamp(left_s / moments, MIN_RUNNING_SHARE, MAX_RUNNING_SHARE);
    double close_share = moment->pressed->detector.is_polled ? NEAR_CAP_SHARE : CHECKPOINT_SHARE;
    if (!throttled)
        return allowed && runs_out_in_moments(moment, close_share) ? enter(moment, STAGE_THROTTLED, REASON_TIME_LEFT)
                                                                   : nothing;
    if (!allowed || left_s > RECOVERY_FACTOR * moments || ladder->reason == REASON_LEAK)
        return enter(moment, STAGE_FREE, REASON_RECOVERED);
    if (moment->situation->t - ladder->since_t < fmax(MAX_THROTTLE_S, RECOVERY_FACTOR * moments))
        return nothing;
    ladder->throttle_spent = true;
    return enter(moment, STAGE_FREE, REASON_THROTTLE_OVER);
}

static Decision bound_pause(const Moment *moment) {
    if (!moment->policy->bounds_gpu_pause ||
        moment->situation->t - moment->ladder->since_t < moment->policy->max_gpu_pause_s)
        return nothing;
    for (size_t i = 0; i < moment->monitor->gpu_count; i++) {
        if (moment->monitor->gpus[i]->used > 0) {
            moment->ladder->subject = moment->monitor->gpus[i];
            return respond(moment, RESPONSE_TERMINATE, REASON_GPU_PAUSE);
        }
    }
    return nothing;
}

Decision ladder_decide(Ladder *ladder, const Policy *policy, const Monitor *monitor, const Situation *situation) {
    static Decision (*const rungs[])(const Moment *) = {answer_limit, answer_leak, answer_time_left, adjust_throttle};
    const Resource *urgent = monitor_most_urgent(monitor);
    Verdict verdict = urgent->detector.assessment.verdict;
    bool may_act = verdict == VERDICT_LEAK && ladder->stage != STAGE_PAUSED && policy->on_leak != RESPONSE_ALERT;
    if (!may_act)
        ladder->leak_check = (LeakCheck){0};
    bool still_leaks = may_act && !situation->explaining && leak_check_passes(&ladder->leak_check, &urgent->detector);
    Moment moment = {ladder, policy, situation, monitor, monitor_most_pressed(monitor), urgent, verdict, still_leaks};
    if (ladder->stage == STAGE_KILLED || ladder->stage == STAGE_PAUSED)
        return ladder->stage == STAGE_PAUSED ? bound_pause(&moment) : nothing;
    if (ladder_is_ending(ladder))
        return see_out(&moment);
    for (size_t i = 0; i < COUNT_OF(rungs) && !ladder_is_ending(ladder); i++) {
        Decision decision = rungs[i](&moment);
        if (decision.action != ACTION_NONE)
            return decision;
    }
    return nothing;
}
