#include "guard/explain.h"

#include <math.h>

#include "record/evidence.h"

#define MAX_SURVIVORS_NAMED 8
#define RUNS_ON "it runs on, since only an alert was asked for"

const char *explain_limit_flag(const Resource *resource) {
    return resource->kind >= RESOURCE_GPU ? "--gpu-limit" : "--limit";
}

/* "1.5 GiB on GPU 0" */
static Text holding(const Resource *resource) {
    Text text = {""};
    text_append(&text, "%s%s", evidence_amount(resource, resource->used).text, evidence_place(resource).text);
    return text;
}

static void append_time_left(Text *text, const Resource *memory) {
    const Assessment *assessment = &memory->detector.assessment;
    double left_s = fmin(assessment->sprint_s, assessment->forecast.eta_s);
    text_append(text, "holds %s and is %s from %s %s", holding(memory).text, duration_phrase(left_s).text,
                memory->limit <= memory->ceiling ? "its limit of" : "running out of memory at",
                size_phrase(resource_cap(memory)).text);
}

static void append_limit(Text *text, const Resource *memory) {
    text_append(text, "has reached its limit of %s (it holds %s)", size_phrase(memory->limit).text,
                holding(memory).text);
}

static void append_reserve(Text *text, const Job *job, const Blame *blame) {
    const Pool *pool = blame ? blame->pool : NULL;
    if (pool && blame->guilty_jobs > 1)
        text_append(
            text,
            "is one of %zu jobs that together have brought %s down to %s free (the reserve is %s); it grew %s to %s",
            blame->guilty_jobs, pool_name(pool), size_phrase(pool->supply.available).text,
            size_phrase(pool->reserve).text, size_phrase(detector_rise(&job_memory(job)->detector).amount).text,
            size_phrase(job_memory(job)->used).text);
    else if (pool)
        text_append(text, "has brought %s down to %s free (the reserve is %s), by growing %s to %s", pool_name(pool),
                    size_phrase(pool->supply.available).text, size_phrase(pool->reserve).text,
                    size_phrase(detector_rise(&job_memory(job)->detector).amount).text,
                    size_phrase(job_memory(job)->used).text);
    else
        text_append(text, "holds %s, and memory is short because of it", size_phrase(job_memory(job)->used).text);
}

static void append_reason(Text *text, const Job *job, Decision decision, const Blame *blame) {
    const Resource *memory = job_subject(job);
    switch (decision.reason) {
    case REASON_LEAK:
        text_append(text, "is leaking, holds %s, and has --on-leak %s", holding(memory).text,
                    response_name(job->options.policy.on_leak));
        break;
    case REASON_TIME_LEFT:
        append_time_left(text, memory);
        break;
    case REASON_LIMIT:
        append_limit(text, memory);
        break;
    case REASON_RESERVE:
        append_reserve(text, job, blame);
        break;
    case REASON_GRACE_OVER:
        text_append(text, "has not exited within its grace of %s", duration_phrase(job->options.policy.grace_s).text);
        break;
    case REASON_OVERDRAFT:
        text_append(text, "holds %s and %s, so its grace or checkpoint is cut short", holding(memory).text,
                    memory->used > LADDER_OVERDRAFT * memory->limit ? "has passed 105% of its limit"
                    : memory->used >= memory->limit ? "would pass 105% of its limit before the next sample"
                                                    : "would take the last of the room it has before the next sample");
        break;
    case REASON_RECOVERED:
        text_append(text, "holds %s and needs no slowing now", holding(memory).text);
        break;
    case REASON_THROTTLE_OVER:
        text_append(text, "has been throttled for as long as a forecast can justify");
        break;
    case REASON_GPU_PAUSE:
        text_append(text, "holds %s, and has been paused for the %s that the administrator allows",
                    holding(memory).text, duration_phrase(job->options.policy.max_gpu_pause_s).text);
        break;
    default:
        text_append(text, "holds %s, and a user asked to %s it", holding(memory).text,
                    decision.action == ACTION_PAUSE     ? "pause"
                    : decision.action == ACTION_RELEASE ? "resume"
                                                        : "stop");
    }
}

static void append_checkpoint(Text *text, const Job *job) {
    const JobOptions *options = &job->options;
    text_append(text, "leakbrake has asked for a checkpoint (%s%s%s), with %s to save",
                options->checkpoint_signal ? signal_phrase(options->checkpoint_signal).text : "",
                options->checkpoint_signal && options->checkpoint_command ? " and " : "",
                options->checkpoint_command ? "its command" : "", duration_phrase(options->policy.grace_s).text);
}

static bool is_distributed(const Job *job) {
    return job->live->ranks.count > 0 || strtol(json_get_text(job->record->labels, "slurm_tasks"), NULL, 10) > 1;
}

Text explain_decision(const Job *job, Decision decision, const Blame *blame, bool dry_run) {
    Text text = {""};
    append_reason(&text, job, decision, blame);
    text_append(&text, "; ");
    if (dry_run)
        text_append(&text, "this is a dry run: would %s it now", action_name(decision.action));
    else if (decision.action == ACTION_ALERT)
        text_append(&text, RUNS_ON);
    else if (decision.action == ACTION_CHECKPOINT)
        append_checkpoint(&text, job);
    else if (decision.action == ACTION_INTERRUPT)
        text_append(&text, "leakbrake has interrupted it, as Ctrl-C would");
    else if (decision.action == ACTION_THROTTLE)
        text_append(&text, "it is throttled");
    else if (decision.action == ACTION_RELEASE)
        text_append(&text, "it runs freely again");
    else if (decision.action == ACTION_PAUSE && decision.reason == REASON_LIMIT)
        text_append(&text, "it is paused. To go on: leakbrake set %s %s SIZE && leakbrake resume %s", job->record->id,
                    explain_limit_flag(job_subject(job)), job->record->id);
    else if (decision.action == ACTION_PAUSE)
        text_append(&text, "it is paused. To go on: leakbrake resume %s", job->record->id);
    else if (decision.action == ACTION_TERMINATE)
        text_append(&text, "leakbrake is terminating it, with %s of grace",
                    duration_phrase(job->options.policy.grace_s).text);
    else
        text_append(&text, "leakbrake has sent SIGKILL");
    if (decision.action == ACTION_PAUSE && is_distributed(job))
        text_append(&text,
                    ". It is distributed: its peers give up at their collective's timeout (by default 10 min with "
                    "NCCL, 30 min with gloo), and so may its own ranks when they wake");
    return text;
}

Text explain_running_on(const Resource *resource) {
    Text text = {""};
    append_limit(&text, resource);
    text_append(&text, "; " RUNS_ON);
    return text;
}

Text explain_survivors(const Job *job) {
    Text text = {""};
    size_t named = 0;
    FOR_EACH_MEMBER (member, &job->live->tree) {
        const Process *process = &member->process;
        if (!process_is_zombie(process) && named++ < MAX_SURVIVORS_NAMED)
            text_append(&text, "%s%d (%s, %s)", named > 1 ? ", " : "", process->pid, process->stat.name,
                        process_belongs_to(process, job->record->owner_uid) ? "stuck in the kernel"
                                                                            : "runs as another user");
    }
    if (named > MAX_SURVIVORS_NAMED)
        text_append(&text, " and %zu more", named - MAX_SURVIVORS_NAMED);
    return text;
}
