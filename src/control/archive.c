#include "control/archive.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/log.h"
#include "guard/alerts.h"
#include "guard/views.h"
#include "proc/machine.h"
#include "store/unsaved.h"

#define SERIES_INTERVAL_S 60.0
#define RETRY_S 30.0
#define CLOSING_S 5.0
#define MAX_MEMBERS_STORED 64 /* their descendants are found again through them */
#define MAX_PER_BATCH 16      /* rendering one takes the loop up to 5 ms */

typedef struct Batch {
    Registry *registry;
    Record records[MAX_PER_BATCH];
    uint64_t keys[MAX_PER_BATCH], revisions[MAX_PER_BATCH];
    size_t count;
    uint64_t number;
    int result;
    Error error;
} Batch;

static struct {
    Store *store; /* NULL if nothing is kept */
    bool writing, failing;
    double retry_s, writing_since_s;
    uint64_t begun, settled; /* looks for changes; and the last one after which all of them were stored */
    uint64_t alert_changes;
    Error trouble;
} archive;

int archive_open(const char *path, void (*take)(const char *id, const char *document, void *context), void *context) {
    Error error;
    int r = store_open(path, &archive.store, &error);
    if (r >= 0)
        r = store_each(archive.store, take, context, &error);
    if (r >= 0)
        return 0;
    error_set(&archive.trouble, 0, "%.200s is left untouched, and no history will be kept: %s", path, error.text);
    log_line("%s", archive.trouble.text);
    store_close(archive.store);
    archive.store = NULL;
    return r;
}

Store *archive_store(void) {
    return archive.store;
}

const char *archive_trouble(void) {
    return archive.trouble.text;
}

bool archive_is_failing(void) {
    return archive.failing;
}

static json_t *identity_of(const Process *process) {
    return json_pack("{s:i, s:I}", "pid", process->pid, "start_ticks", (json_int_t)process->stat.start_ticks);
}

static char *document_of(const Job *job) {
    json_auto_t *document = json_pack("{s:o, s:O}", "job", view_job(job), "settings", job->settings);
    const Tree *tree = job->live ? &job->live->tree : NULL;
    json_auto_t *members = json_array();
    for (size_t i = 0; tree && i < tree->count && i < MAX_MEMBERS_STORED; i++)
        json_array_append_new(members, identity_of(&tree->members[i].process));
    if (tree)
        json_object_update_new(document, json_pack("{s:s, s:O, s:o}", "boot_id", machine_boot_id(), "members", members,
                                                   "keeper", identity_of(&tree->keeper)));
    if (tree)
        json_object_update_new(
            document,
            json_pack("{s:O?, s:i, s:i, s:b, s:b, s:b, s:b}", "gids", job->live->gids, "stage", job->live->ladder.stage,
                      "cause", job->live->ladder.end_reason, "doom", job->live->ladder.terminate_after_checkpoint,
                      "leak_answered", job->live->ladder.leak_answered, "limit_answered",
                      job->live->ladder.limit_answered, "checkpointed", job->live->ladder.checkpointed));
    if (tree && isfinite(job_memory(job)->detector.excused_until_t))
        json_object_set_new(document, "excused_until_s", json_figure(job_memory(job)->detector.excused_until_t));
    struct stat status;
    if (tree && tree->cgroup && fstat(tree->cgroup->directory, &status) == 0)
        json_object_set_new(document, "cgroup_inode", json_integer((json_int_t)status.st_ino));
    return must(json_dumps(document, JSON_COMPACT | JSON_DIGITS));
}

int archive_keep_unsaved(Job *job) {
    job->unsaved_revision = ++job->revision;
    AUTO_FREE char *document = document_of(job);
    return unsaved_write(job->id, document);
}

void archive_keep_forgotten(const Job *job) {
    if (archive.store)
        unsaved_write(job->id, "{\"forgotten\": true}");
}

static Record *add_record(Batch *batch, const char *id) {
    Record *record = &batch->records[batch->count++];
    snprintf(record->id, sizeof record->id, "%s", id);
    return record;
}

static void fill_batch(Batch *batch, double now_s) {
    Registry *registry = batch->registry;
    for (; json_array_size(registry->removed) > 0 && batch->count < MAX_PER_BATCH;
         json_array_remove(registry->removed, 0))
        add_record(batch, json_string_value(json_array_get(registry->removed, 0)));
    if (archive.alert_changes != alert_changes && batch->count < MAX_PER_BATCH) {
        archive.alert_changes = alert_changes;
        add_record(batch, STORE_MACHINE)->document = must(json_dumps(registry->alerts, JSON_COMPACT | JSON_DIGITS));
    }
    FOR_EACH_JOB (job, registry) {
        bool series_due = job->live && now_s - job->live->stored_s >=
                                           clamp(job->live->row.t / 2, SERIES_INTERVAL_S / 6, SERIES_INTERVAL_S);
        if (batch->count == MAX_PER_BATCH || (job->revision == job->stored_revision && !series_due))
            continue;
        batch->keys[batch->count] = job->key;
        batch->revisions[batch->count] = job->revision;
        Record *record = add_record(batch, job->id);
        record->document = document_of(job);
        record->series = series_due ? series_to_csv(&job->live->series, job->live->monitor, SERIES_WHOLE)
                         : job->csv ? strdup(job->csv)
                                    : NULL;
        if (series_due)
            job->live->stored_s = now_s;
    }
}

static void write_batch(void *context) {
    Batch *batch = context;
    batch->result = store_write(archive.store, batch->records, batch->count, &batch->error);
}

static void finish_batch(void *context) {
    AUTO_FREE Batch *batch = context;
    for (size_t i = 0; i < batch->count; i++) {
        const Record *record = &batch->records[i];
        Job *job = registry_find_key(batch->registry, batch->keys[i]);
        if (batch->result < 0 && !record->document)
            json_array_append_new(batch->registry->removed, json_string(record->id));
        if (batch->result >= 0 && job)
            job->stored_revision = batch->revisions[i];
        bool has_caught_up = job && job->unsaved_revision > 0 && job->stored_revision >= job->unsaved_revision;
        if (has_caught_up)
            job->unsaved_revision = 0;
        if (has_caught_up || (batch->result >= 0 && !record->document))
            unsaved_remove(record->id);
        if (batch->result >= 0 && job && job->stored_revision == job->revision) {
            free(job->csv);
            job->csv = NULL;
        }
        free(record->document);
        free(record->series);
    }
    archive.trouble = (Error){""};
    if (batch->result < 0)
        error_set(&archive.trouble, 0, "history cannot be saved for now, but protection goes on: %s",
                  batch->error.text);
    if ((batch->result < 0) != archive.failing)
        log_line("%s", archive.failing ? "history is being saved again" : archive.trouble.text);
    if (batch->result < 0)
        archive.alert_changes = 0;
    if (batch->count < MAX_PER_BATCH)
        archive.settled = batch->number;
    archive.failing = batch->result < 0;
    archive.retry_s = archive.failing ? clock_now_s() + RETRY_S : 0;
    archive.writing = false;
}

void archive_save(Registry *registry) {
    double now_s = clock_now_s();
    if (!archive.store || archive.writing || now_s < archive.retry_s)
        return;
    Batch changes = {
        .registry = registry, .number = ++archive.begun, .result = -1, .error = {"no thread could be started"}};
    fill_batch(&changes, now_s);
    if (changes.count == 0) {
        archive.settled = changes.number;
        return;
    }
    Batch *batch = must(malloc(sizeof *batch));
    *batch = changes;
    archive.writing = true;
    archive.writing_since_s = now_s;
    if (background_run(write_batch, finish_batch, batch) < 0)
        finish_batch(batch);
}

double archive_due_s(void) {
    return archive.failing && !archive.writing && archive.retry_s > clock_now_s() ? archive.retry_s : INFINITY;
}

uint64_t archive_ticket(const Registry *registry) {
    uint64_t ticket = archive.begun + 1;
    FOR_EACH_JOB (job, registry)
        if (job->revision != job->stored_revision)
            return archive_has_settled(ticket, clock_now_s()) ? 0 : ticket;
    return 0;
}

bool archive_has_settled(uint64_t ticket, double now_s) {
    return !archive.store || archive.failing || archive.settled >= ticket ||
           (archive.writing && now_s - archive.writing_since_s > ARCHIVE_PATIENCE_S);
}

void archive_close(Registry *registry) {
    FOR_EACH_LIVE_JOB (job, registry)
        job->live->stored_s = -INFINITY;
    archive.retry_s = 0;
    unsigned stuck = background_drain(CLOSING_S);
    for (archive_save(registry); archive.writing && !stuck; archive_save(registry))
        stuck = background_drain(CLOSING_S);
    if (!archive.writing)
        store_close(archive.store);
}
