/* All that is known of one job, running or finished. docs/openapi.yaml explains the fields that the API shows. */
#pragma once

#include <sys/types.h>

#include "record/alert.h"
#include "record/event.h"
#include "record/figures.h"
#include "record/incident.h"
#include "record/outcome.h"
#include "record/site_history.h"

typedef enum JobState { JOB_RUNNING, JOB_THROTTLED, JOB_PAUSED, JOB_ENDING, JOB_FINISHED } JobState;
typedef enum JobMode { MODE_RUN, MODE_WATCH, MODE_CGROUP, MODE_ADOPTED } JobMode;

typedef enum EndedBy {
    ENDED_BY_ITSELF = ENUM_NONE,
    /* The values before the next one are those of Reason. */
    ENDED_BY_REQUEST = REASON_REQUEST,
    ENDED_BY_KERNEL = REASON_GPU_PAUSE + 1,
} EndedBy;

/* The systemd scope that `run` made for the job, or why it made none. */
typedef struct ScopeNote {
    char *unit, *absence;
    bool user_manager;
} ScopeNote;

/* Memory over time, without that of the jobs inside it. */
typedef struct Usage {
    double byte_seconds, limit_byte_seconds, gpu_byte_seconds, gpu_limit_byte_seconds;
} Usage;

extern const Schema usage_schema;

typedef struct Record {
    char id[JOB_ID_SIZE], parent_id[JOB_ID_SIZE];
    uint64_t revision; /* rises with everything that a waiting client should hear of */
    char *name, *user;
    uid_t owner_uid;
    JobMode mode;
    int pid;
    char *cgroup, *rule, *run;
    char *directory;         /* in which it was started, or NULL */
    double allocation_bytes; /* its share of what Slurm was asked for */
    ScopeNote *scope;
    json_t *command, *labels;
    json_t *settings, *terms; /* as the owner and the administrator wrote them */
    bool settings_stale;

    JobState state;
    double started_unix_s, finished_unix_s, paused_unix_s, segment_s;
    int restarts, checkpoints, survivors;
    EndedBy ended_by;
    bool was_signalled;   /* with TERM or KILL, by us */
    bool had_kernel_kill; /* the OOM killer took one of its processes */
    double exit_code, exit_signal;
    List incidents;
    Outcome *outcome; /* NULL until it has finished, or its command has exited */
    double byte_seconds, uncounted_bytes;
    Usage *usage; /* NULL for a job of an earlier release */
    bool has_checked_gpu_release;
    double gpu_unreleased_bytes;

    bool probe_offered, is_native, has_python;
    char *no_recorder; /* why the recorder could not start, or NULL */
    json_t *probe_notes, *probe_counters;
    Cause *cause;
    List earlier_causes; /* oldest first */
    List events, alerts;

    /* All NULL if nothing was recorded. While it runs, the end is the latest. */
    Breakdown *top_at_peak, *top_at_end;
    SiteHistory *site_history;
    json_t *source_lines;

    Figures figures; /* all null while it runs, except in a copy that is being written */
} Record;

/* With the given id and owner, started now, and otherwise empty. */
Record *record_create(const char *id, uid_t owner);
void record_destroy(Record **record);

/* `detail` is not DETAIL_STORED. */
json_t *record_to_api(const Record *record, Detail detail);
json_t *record_to_store(const Record *record);

/* NULL if it is no record. */
Record *record_from_store(const json_t *object);

Event *record_add_event(Record *record, EventKind kind, const char *message);
Alert *record_raise_alert(Record *record, AlertKind kind, const char *message);

/* Keeps a copy. The cause before it becomes an earlier one, unless the new one names its first line too. */
void record_set_cause(Record *record, const Cause *cause);

bool record_has_status(const Record *record);

static inline EndedBy ended_by_reason(Reason reason) {
    return (EndedBy)reason;
}

const char *job_state_name(JobState state);

/* NULL if it ended by itself. */
const char *ended_by_name(EndedBy ended_by);
