/* The record of one job. */
#pragma once

#include <systemd/sd-event.h>

#include "act/brake.h"
#include "base/text.h"
#include "detect/ranks.h"
#include "guard/account.h"
#include "guard/pool.h"
#include "proc/footprint.h"
#include "record/options.h"
#include "series/series.h"

#define JOB_MAX_EVENTS 200
#define JOB_MAX_ALERTS 50
#define JOB_MAX_POOLS 8
#define JOB_MAX_PROBES 512

typedef enum JobState { JOB_RUNNING, JOB_THROTTLED, JOB_PAUSED, JOB_ENDING, JOB_FINISHED } JobState;

/* When the job's memory was last scanned, and may be scanned next. */
typedef struct ScanState {
    uint64_t ticket;  /* of the scan that is awaited, or 0 */
    uint64_t changes; /* of the tree, at the last scan */
    bool is_first;    /* the job was already running when we came, and has not been scanned yet */
    double taken_s, taken_t, cost_s;
    double faults;          /* of the job, at the last scan */
    double confirmed_share; /* how much of the gap between the bounds the last scan found to be held */
    bool wanted;            /* it waits for its turn */
    size_t unreadable;
    double confirming_since_s;                  /* 0 unless the job is held for a confirmation */
    double sure_peak;                           /* the part of the peak that no scan can take back */
    double untied_since_s, warned_untied_bytes; /* of files in /dev/shm */
} ScanState;

/* What tells a leak from growth that is none. Times are of the job's own clock. */
typedef struct Phases {
    struct {
        double t, departed_bytes;
        size_t processes;
    } past[MEMBER_PAST_SIZES]; /* when each of the members' past sizes was taken */
    uint64_t ticks;
    double libraries; /* of the largest member */
    double first_import_t, last_import_t;
    unsigned imports; /* in that time */
} Phases;

/* What a framework says of one of its devices. NAN stands for what it does not know. */
typedef struct FrameworkGpu {
    DeviceName name; /* its own: "cuda:0" */
    char hint[64];   /* a UUID, or the entry of CUDA_VISIBLE_DEVICES */
    double allocated, reserved, capacity;
} FrameworkGpu;

/* The connection from one of the job's Python processes. */
typedef struct Probe {
    struct Probe *next;
    struct Job *job;
    pid_t pid;
    sd_event_source *source; /* owns the socket */
    double counted_second;
    unsigned messages; /* in that second */
    uint64_t handlers; /* the signals that its Python handles, as a mask */
    FrameworkGpu *gpus;
    size_t gpu_count;
} Probe;

typedef enum Question { QUESTION_LEAK, QUESTION_SPRINT, QUESTION_USER } Question;

typedef struct Inquiry {
    Probe *probe; /* the one whose answer is awaited, or NULL */
    Question question;
    const Resource *subject;
    double share; /* of the job's growth that is in its process */
    double asked_s, deadline_s, answered_s;
    bool asked_about_leak;
    json_t *finding; /* from a sprint, which may yet turn out to be harmless */
    double found_s;
    double explained_peak;
    double marked_s;
    double no_python_t; /* when the job last had none */
    bool is_settled;    /* a probe has connected, or the owner has been told that none did */
} Inquiry;

/* What the monitor does not keep of a job's GPUs. */
typedef struct GpuWatch {
    struct {
        double total;
        bool is_frameworks_word;              /* the driver gives no figure, so the framework's stands in */
        bool is_unified;                      /* its memory is the machine's */
        double held_before, ownerless_before; /* the job's end */
    } devices[MONITOR_MAX_GPUS];
    char unavailable_reason[160]; /* why some of its GPU memory may be unseen, or empty */
    uint64_t generation;          /* of the last survey that was taken in */
    double taken_s, sampled_t;
    double gone_s; /* when its last process went, or 0 */
    bool warned_of_limit, warned_of_unified;
} GpuWatch;

/* How the numbers that a job reports become one count that never goes back. */
typedef struct StepCount {
    bool is_its_own; /* it reports them itself, so its probes need not */
    pid_t sender;
    double number, heard_s; /* the sender's last */
} StepCount;

/* What exists only while the job has processes. Times are of the monotonic clock. */
typedef struct Live {
    Tree tree;
    Brake brake;
    Monitor *monitor;
    Ladder ladder;
    Series series;
    Row row; /* the latest reading */
    Footprint footprint;
    double best_bytes; /* the last estimate while it had any memory */
    ScanState scan;
    Phases phases;
    GpuWatch gpus;
    Ranks ranks;
    bool is_identifying; /* its members' environments are being read */
    Probe *probes;
    size_t probe_count;
    Inquiry inquiry;
    StepCount steps;
    Pool *pools[JOB_MAX_POOLS]; /* the machine first */
    size_t pool_count;
    const Pool *blamed_by;
    struct Job *parent;
    json_t *gids;            /* its owner's, when it was registered */
    size_t booked_processes; /* in its owner's account */
    double restored_s;
    json_t *alerts[MONITOR_MAX_RESOURCES], *limit_alert; /* the open ones */

    double start_s, clock_s, due_s, slice_end_s, stored_s;
    double moved_t;       /* when its memory last did */
    double next_sample_t; /* in running time */
    double discovered_s, discovery_cost_s;
    uint64_t births;
    bool may_have_forked; /* since the last discovery */
    unsigned samples;
    double oom_kills;
    uint64_t changes_at_oom_check;
    bool suspended; /* stopped by somebody else, as with Ctrl-Z */
    bool warned_of_handler, warned_of_overflow;
} Live;

typedef struct Job {
    struct Job *next, *next_by_key;
    char id[16];
    uint64_t key; /* short-lived stand-in for the id */
    uid_t owner;
    Account *account;
    JobState state;
    json_t *settings; /* as given */
    JobOptions options;
    /* What the API shows apart from the live figures: name, command, events, alerts, outcome. When the job
     * finishes, its last figures are written here too. */
    json_t *facts;
    Live *live;
    char *csv;         /* the series of a finished job, until the store has it */
    uint64_t revision; /* rises with everything that a waiting client should hear of */
    uint64_t stored_revision, published_revision;
    uint64_t unsaved_revision; /* of its copy beside the store, or 0 if there is none */
    double published_event;
    json_t *told; /* what has been said of each of its alerts */
} Job;

/* Takes over `facts` and `settings`. */
Job *job_create(const char *id, Account *account, json_t *facts, json_t *settings);
void job_destroy(Job *job);

/* Takes over the processes, and the cgroup's directory unless it is -1. */
void job_go_live(Job *job, Process main, Process keeper, int cgroup);
void job_drop_live(Job *job);

/* NULL if it has too many. */
Probe *job_add_probe(Job *job, pid_t pid);
void job_drop_probe(Probe *probe);

const char *job_name(const Job *job);
const char *job_state_name(JobState state);
void job_set_state(Job *job, JobState state);

/* Takes over `value`. */
void job_set_fact(Job *job, const char *key, json_t *value);

/* Records something that the owner should know. The message continues the job's name: "is leaking ...".
 * Returns the event, which stays the job's. */
json_t *job_event(Job *job, const char *kind, const char *format, ...) PRINTF_LIKE(3);

static inline Resource *job_memory(const Job *job) {
    return &job->live->monitor->resources[RESOURCE_MEMORY];
}

/* What the ladder's last decision was about. */
static inline const Resource *job_subject(const Job *job) {
    return job->live->ladder.subject ?: job_memory(job);
}

/* The rank in which this resource grows, or NULL. */
const Rank *job_leaking_rank(const Job *job, const Resource *resource);

/* What the rank has gained since that resource began to grow; NAN if that does not grow. */
double job_rank_growth(const Job *job, const Resource *resource, const Rank *rank);

/* What one of its processes holds of all GPUs: its tensors if its framework says, since those show growth in a pool. */
double job_member_gpu_bytes(const Job *job, const Member *member);

/* On all devices. NAN unless all of it is known. */
double job_gpu_bytes(const Job *job);

/* Puts its limits, and the administrator's, into effect. */
void job_apply_limits(Job *job);

/* Tells its owner's account how many processes it has now. */
void job_book_processes(Job *job, size_t count);

bool job_is_in_pool(const Job *job, const Pool *pool);

/* Whether an enclosing job in that pool already counts its memory. */
bool job_is_nested_in(const Job *job, const Pool *pool);

/* The one with the least room. */
const Pool *job_tightest_pool(const Job *job);

/* What a limit in percent is a share of. */
double job_total_memory(const Job *job);

/* Brings the job's own clock, which stands still while the job does, up to `now_s`. Call it before a hold changes. */
void job_advance_clock(Job *job, double now_s);
