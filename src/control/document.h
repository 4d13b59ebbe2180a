/* A job as the store has it: its record, and for a live job what a later daemon needs to go on guarding it. */
#pragma once

#include "guard/job.h"

/* A PID alone may have been reused since. */
typedef struct SavedProcess {
    int pid;
    uint64_t start_ticks;
} SavedProcess;

typedef struct SavedLive {
    char boot_id[40];
    List members; /* of SavedProcess */
    SavedProcess *keeper;
    uint64_t cgroup_inode;
    json_t *gids;
    Stage stage;
    Reason end_reason;
    bool terminate_after_checkpoint, leak_answered, limit_answered, checkpointed;
    double excused_until_s;
} SavedLive;

/* Release it with free(). */
char *document_write(const Job *job);

/* NULL if it has none. */
Record *document_read_record(const json_t *document);

void document_read_live(const json_t *document, SavedLive *ret);
void saved_live_finish(SavedLive *saved);
