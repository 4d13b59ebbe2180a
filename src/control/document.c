#include "control/document.h"

#include <math.h>
#include <sys/stat.h>

#include "guard/figures.h"
#include "proc/machine.h"
#include "record/post_mortem.h"

#define MAX_MEMBERS 64 /* their descendants are found again through them */

static const Field process_fields[] = {FIELD(SavedProcess, pid, FIELD_INT),
                                       FIELD(SavedProcess, start_ticks, FIELD_COUNT)};
static const Schema process_schema = SCHEMA(SavedProcess, process_fields);

static const Field fields[] = {
    FIELD(SavedLive, boot_id, FIELD_CHARS),
    FIELD(SavedLive, members, FIELD_LIST, .schema = &process_schema),
    FIELD(SavedLive, keeper, FIELD_OBJECT, .schema = &process_schema),
    FIELD(SavedLive, cgroup_inode, FIELD_COUNT),
    FIELD(SavedLive, gids, FIELD_JSON),
    FIELD(SavedLive, stage, FIELD_ENUM, .names = stage_names),
    FIELD(SavedLive, end_reason, FIELD_ENUM, .names = reason_names),
    FIELD(SavedLive, terminate_after_checkpoint, FIELD_FLAG),
    FIELD(SavedLive, leak_answered, FIELD_FLAG),
    FIELD(SavedLive, limit_answered, FIELD_FLAG),
    FIELD(SavedLive, checkpointed, FIELD_FLAG),
    FIELD(SavedLive, excused_until_s, FIELD_FIGURE, .is_optional = true),
};
static const Schema schema = SCHEMA(SavedLive, fields);

static SavedProcess *save_process(const Process *process) {
    SavedProcess *saved = must(malloc(sizeof *saved));
    *saved = (SavedProcess){process->pid, process->stat.start_ticks};
    return saved;
}

static void write_live(const Job *job, json_t *document) {
    const Tree *tree = &job->live->tree;
    const Ladder *ladder = &job->live->ladder;
    CLEANUP(saved_live_finish)
    SavedLive saved = {.keeper = save_process(&tree->keeper),
                       .gids = json_incref(job->live->gids),
                       .stage = ladder->stage,
                       .end_reason = ladder->end_reason,
                       .terminate_after_checkpoint = ladder->terminate_after_checkpoint,
                       .leak_answered = ladder->leak_answered,
                       .limit_answered = ladder->limit_answered,
                       .checkpointed = ladder->checkpointed,
                       .excused_until_s = job_memory(job)->detector.excused_until_t};
    snprintf(saved.boot_id, sizeof saved.boot_id, "%s", machine_boot_id());
    for (size_t i = 0; i < tree->count && i < MAX_MEMBERS; i++)
        list_append(&saved.members, save_process(&tree->members[i].process));
    struct stat status;
    if (tree->cgroup && fstat(tree->cgroup->directory, &status) == 0)
        saved.cgroup_inode = status.st_ino;
    fields_write(&schema, &saved, DETAIL_STORED, document);
}

char *document_write(const Job *job) {
    json_auto_t *document = json_pack("{s:o}", "job", figures_write_job(job, DETAIL_STORED));
    if (job->live)
        write_live(job, document);
    return must(json_dumps(document, JSON_COMPACT | JSON_DIGITS));
}

Record *document_read_record(const json_t *document) {
    return post_mortem_complete(record_from_store(json_object_get(document, "job")));
}

void document_read_live(const json_t *document, SavedLive *ret) {
    fields_read(&schema, ret, document);
    if ((int)ret->stage == ENUM_NONE)
        ret->stage = STAGE_FREE;
    if ((int)ret->end_reason == ENUM_NONE)
        ret->end_reason = REASON_NONE;
}

void saved_live_finish(SavedLive *saved) {
    fields_finish(&schema, saved);
}
