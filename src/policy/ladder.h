/* What to do about one job at one moment. Pure: the daemon and `replay` carry out, or print, the same decisions. */
#pragma once

#include "detect/monitor.h"
#include "policy/leak_check.h"

/* A job that is saving or shutting down may pass its limit by this factor, and no more. */
#define LADDER_OVERDRAFT 1.05

/* One that has been interrupted may keep what it holds, since that is the point of not ending it. Under an
 * administrator's maximum, up to this. */
#define LADDER_INTERRUPTED_OVERDRAFT 1.25

typedef enum Response {
    RESPONSE_ALERT,
    RESPONSE_THROTTLE,
    RESPONSE_PAUSE,
    RESPONSE_TERMINATE,
    RESPONSE_KILL,
    RESPONSE_INTERRUPT
} Response;

typedef struct Policy {
    Response on_leak, on_limit;
    bool checkpoints;
    double checkpoint_lead_s;
    double grace_s; /* for a checkpoint, and again between TERM and KILL */

    /* The administrator's. */
    bool overrules_at_reserve, bounds_gpu_pause, has_maximum;
    Response at_reserve;
    double max_gpu_pause_s;
} Policy;

typedef enum Action {
    ACTION_NONE,
    ACTION_CONFIRM, /* stop the job, take an exact reading, and ask again */
    ACTION_ALERT,
    ACTION_CHECKPOINT,
    ACTION_THROTTLE,
    ACTION_RELEASE,
    ACTION_INTERRUPT,
    ACTION_PAUSE,
    ACTION_TERMINATE,
    ACTION_KILL,
} Action;

#define ACTION_NAMES                                                                                                   \
    "none", "confirm", "alert", "checkpoint", "throttle", "release", "interrupt", "pause", "terminate", "kill"

typedef enum Reason {
    REASON_NONE,
    REASON_LEAK,
    REASON_TIME_LEFT,
    REASON_LIMIT,
    REASON_RESERVE,
    REASON_REQUEST,
    REASON_GRACE_OVER,
    REASON_OVERDRAFT,
    REASON_RECOVERED,
    REASON_THROTTLE_OVER,
    REASON_GPU_PAUSE,
} Reason;

#define REASON_NAMES                                                                                                   \
    "none", "leak", "time_left", "limit", "reserve", "request", "grace_over", "overdraft", "recovered",                \
        "throttle_over", "gpu_pause"

typedef struct Decision {
    Action action;
    Reason reason;
} Decision;

/* What the ladder cannot learn from the monitor. */
typedef struct Situation {
    double t;           /* seconds by the wall clock */
    double next_look_s; /* until the next decision */
    bool exact;         /* the reading of host memory is confirmed; a GPU's always is */
    bool can_throttle;
    bool can_checkpoint; /* something is there to take the request */
    bool may_checkpoint; /* that cannot be told, so the request is risked only on a job that is being ended */
    bool explaining;     /* it is being asked about its leak, and could not answer once braked */
    bool blamed;         /* the machine is at its reserve, through this job */
    double machine_room; /* what the machine can give before its last resort; infinite if unknown */
} Situation;

typedef enum Stage { STAGE_FREE, STAGE_THROTTLED, STAGE_PAUSED, STAGE_TERMINATED, STAGE_KILLED } Stage;

/* All zero at the start. */
typedef struct Ladder {
    Stage stage;
    Reason reason; /* for the stage */
    double since_t;
    const Resource *subject; /* of the last decision; NULL for host memory */
    double running_share;    /* of the time, while throttled */

    Reason end_reason;               /* of the job's end, once that is decided */
    bool terminate_after_checkpoint; /* it will be terminated once it has saved */
    bool leak_answered, limit_answered, throttle_spent;
    bool checkpointed;
    LeakCheck leak_check;
    double over_t; /* when it was last at a limit */
    double saving_until_t;
    double interrupted_t, tolerated; /* what it may hold since an interrupt; 0 if there has been none */
    bool has_yielded;                /* what was interrupted has ended */
    double troubled_t;               /* when time was last short */
} Ladder;

Decision ladder_decide(Ladder *ladder, const Policy *policy, const Monitor *monitor, const Situation *situation);

/* Starts over. A dry run's ladder stands where the job would have been, so it needs this when the settings change. */
void ladder_reset(Ladder *ladder);

/* Enters a stage at the owner's request. If the job runs freely, what a dry run decided is not why it ends. */
void ladder_request(Ladder *ladder, Stage stage, bool job_is_free, double t);

/* The owner stops a job that is already ending, so a raised limit must no longer save it. */
void ladder_stop_while_ending(Ladder *ladder);

/* The kernel has killed a process of the job at its hard limit. */
void ladder_hard_limit_hit(Ladder *ladder, double t);

/* What an earlier daemon had decided. */
typedef struct StoredLadder {
    bool leak_answered, limit_answered, checkpointed;
    bool is_paused, is_ending, terminate_after_checkpoint;
    double paused_for_s;
    Stage dry_run_stage; /* STAGE_FREE unless it is a dry run */
    Reason end_reason;
} StoredLadder;

/* What has been answered is not answered again, and what was under way gets its grace afresh. */
void ladder_restore(Ladder *ladder, const StoredLadder *stored, const Policy *policy, double t);

/* The checkpoint is known to be done, so nothing need wait for it. */
void ladder_checkpoint_done(Ladder *ladder);

/* The job has left one unit of work, such as a notebook's cell. */
void ladder_segment_ended(Ladder *ladder, const Monitor *monitor);

void ladder_on_leak_changed(Ladder *ladder);

/* A higher limit earns a new checkpoint and a new throttle. */
void ladder_limit_raised(Ladder *ladder);

/* How soon to look again at something that has `room` bytes left and grows at `rate_per_s`. */
double ladder_poll_interval(double room, double rate_per_s);

/* Whether the job is ending, or will be once it has saved. */
bool ladder_is_ending(const Ladder *ladder);

const char *action_name(Action action);
const char *reason_name(Reason reason);

/* Each ends with NULL. */
extern const char *const reason_names[], *const stage_names[];
