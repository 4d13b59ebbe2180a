#include "control/archive.h"

#include <math.h>
#include <string.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/log.h"
#include "control/document.h"
#include "store/home.h"
#include "store/unsaved.h"

#define RETRY_S 30.0
#define CLOSING_S 5.0
#define TRIM_INTERVAL_S 60.0
#define MAX_PER_BATCH 16 /* rendering one takes the loop up to 5 ms */
/* While the store fails, this many finished jobs wait in memory, and this many deletions. */
#define MAX_UNSTORED_JOBS 1000
#define MAX_DELETIONS 30000
/* `run` reports a job's exit just after its end, and that should not depend on the disk. */
#define EXIT_REPORT_S 10.0

typedef struct Archived {
    uint64_t stored_revision;
    uint64_t unsaved_revision; /* of its copy beside the store, or 0 if there is none */
    uint64_t last_fetch;       /* that had begun when it was stored */
    List *queue;               /* that it is in, or NULL */
    bool was_paused;
} Archived;

typedef struct Batch {
    Registry *registry;
    Change changes[MAX_PER_BATCH];
    uint64_t keys[MAX_PER_BATCH], revisions[MAX_PER_BATCH];
    size_t count;
    bool trims;
    Retention retention;
    uint64_t number;
    int result;
    Error error;
} Batch;

static struct {
    Store *store;
    bool is_on_disk, writing, failing;
    List to_write, to_unload; /* jobs, oldest change first */
    json_t *to_delete;        /* ids; each stays until it is gone from the store */
    double retry_s, writing_since_s, trim_due_s, booted_unix_s;
    uint64_t begun, settled; /* batches; and the last one after which all changes were stored */
    uint64_t alert_changes, history_version;
    Error open_trouble, write_trouble;
} archive;

int archive_open(const char *path) {
    Error error;
    list_finish(&archive.to_write); /* jobs leave these only after archive_close */
    list_finish(&archive.to_unload);
    archive =
        (typeof(archive)){.to_delete = json_array(), .booted_unix_s = clock_unix_s() - clock_seconds(CLOCK_BOOTTIME)};
    int r = path ? store_open(path, &archive.store, &error) : 0;
    if (r < 0) {
        error_set(&archive.open_trouble, 0, "%.200s is left untouched, and no history will be kept: %s", path,
                  error.text);
        log_line("%s", archive.open_trouble.text);
    }
    archive.is_on_disk = archive.store != NULL;
    if (!archive.store)
        store_open(NULL, &archive.store, &error);
    must(archive.store);
    return r;
}

Store *archive_store(void) {
    return archive.store;
}

bool archive_is_on_disk(void) {
    return archive.is_on_disk;
}

const char *archive_trouble(void) {
    return archive.open_trouble.text[0] ? archive.open_trouble.text : archive.write_trouble.text;
}

bool archive_is_failing(void) {
    return archive.failing;
}

static Archived *state_of(Job *job) {
    return job->archived = job->archived ?: must(calloc(1, sizeof(Archived)));
}

/* `queue` may be NULL. */
static void move_to(Job *job, List *queue) {
    Archived *state = state_of(job);
    if (state->queue == queue)
        return;
    if (state->queue)
        list_remove_item(state->queue, job);
    if (queue)
        list_append(queue, job);
    state->queue = queue;
}

int archive_keep_unsaved(Job *job) {
    job_touch(job);
    state_of(job)->unsaved_revision = job->record->revision;
    AUTO_FREE char *document = document_write(job);
    return unsaved_write(job->record->id, document);
}

void archive_keep_forgotten(const Job *job) {
    unsaved_write(job->record->id, "{\"forgotten\": true}");
}

void archive_take_change(Job *job) {
    Archived *state = state_of(job);
    if (job->live && state->was_paused != (job->record->state == JOB_PAUSED)) {
        state->was_paused = !state->was_paused;
        archive_keep_unsaved(job);
    }
    if (job->record->revision != state->stored_revision || job->wants_series_saved)
        move_to(job, &archive.to_write);
}

void archive_take_stored(Job *job) {
    state_of(job)->stored_revision = job->record->revision;
    move_to(job, &archive.to_unload);
}

void archive_delete(const char *id) {
    if (json_array_size(archive.to_delete) < MAX_DELETIONS)
        json_array_append_new(archive.to_delete, json_string(id));
    archive.history_version++;
}

bool archive_is_deleted(const char *id) {
    for (size_t i = 0; i < json_array_size(archive.to_delete); i++)
        if (strcmp(json_string_value(json_array_get(archive.to_delete, i)), id) == 0)
            return true;
    return false;
}

void archive_release(Job *job) {
    move_to(job, NULL);
    free(job->archived);
    job->archived = NULL;
}

void archive_trim_soon(void) {
    archive.trim_due_s = 0;
}

static Change *add_change(Batch *batch, const char *id) {
    Change *change = &batch->changes[batch->count++];
    snprintf(change->id, sizeof change->id, "%s", id);
    return change;
}

static void add_job(Batch *batch, Job *job) {
    batch->keys[batch->count] = job->key;
    batch->revisions[batch->count] = job->record->revision;
    batch->trims = batch->trims || !job->live;
    Change *change = add_change(batch, job->record->id);
    change->document = document_write(job);
    change->is_running = job->live && !job->record->outcome;
    if (job->live && job->wants_series_saved)
        change->series = series_to_csv(&job->live->series, job->live->monitor, SERIES_WHOLE);
    else if (job->csv)
        change->series = must(strdup(job->csv));
    job->wants_series_saved = false;
    move_to(job, NULL);
}

static void fill_batch(Batch *batch) {
    const Registry *registry = batch->registry;
    for (size_t i = 0; i < json_array_size(archive.to_delete) && i < MAX_PER_BATCH; i++)
        add_change(batch, json_string_value(json_array_get(archive.to_delete, i)));
    if (archive.alert_changes != registry->alert_changes && batch->count < MAX_PER_BATCH) {
        json_auto_t *alerts = fields_list_to_json(&alert_schema, &registry->alerts, DETAIL_STORED);
        archive.alert_changes = registry->alert_changes;
        add_change(batch, STORE_MACHINE)->document = must(json_dumps(alerts, JSON_COMPACT | JSON_DIGITS));
    }
    while (archive.to_write.count > 0 && batch->count < MAX_PER_BATCH)
        add_job(batch, archive.to_write.items[0]);
}

static void write_batch(void *context) {
    Batch *batch = context;
    batch->result = store_write(archive.store, batch->changes, batch->count, batch->trims ? &batch->retention : NULL,
                                &batch->error);
    if (batch->result >= 0)
        home_take_changes(batch->changes, batch->count, batch->retention);
}

static void note_stored(Job *job, uint64_t revision) {
    Archived *state = state_of(job);
    state->stored_revision = revision;
    if (state->unsaved_revision > 0 && revision >= state->unsaved_revision) {
        state->unsaved_revision = 0;
        unsaved_remove(job->record->id);
    }
    if (job->live || revision != job->record->revision)
        return;
    state->last_fetch = fetch_last_number();
    move_to(job, &archive.to_unload);
}

static void finish_change(Batch *batch, size_t index) {
    const Change *change = &batch->changes[index];
    Job *job = registry_find_key(batch->registry, batch->keys[index]);
    if (batch->result >= 0 && !change->document) {
        json_array_remove(archive.to_delete, 0);
        unsaved_remove(change->id);
    } else if (batch->result >= 0 && job) {
        note_stored(job, batch->revisions[index]);
    } else if (job) {
        job->wants_series_saved |= change->series != NULL;
        move_to(job, &archive.to_write);
    }
    free(change->document);
    free(change->series);
}

static void finish_batch(void *context) {
    AUTO_FREE Batch *batch = context;
    bool has_failed = batch->result < 0;
    for (size_t i = 0; i < batch->count; i++)
        finish_change(batch, i);
    archive.write_trouble = (Error){""};
    if (has_failed) {
        error_set(&archive.write_trouble, 0, "history cannot be saved for now, but protection goes on: %s",
                  batch->error.text);
        archive.alert_changes = 0;
    }
    if (has_failed != archive.failing)
        log_line("%s", has_failed ? archive.write_trouble.text : "history is being saved again");
    if (batch->count < MAX_PER_BATCH)
        archive.settled = batch->number;
    if (batch->result != 0)
        archive_trim_soon();
    archive.history_version += batch->trims;
    archive.failing = has_failed;
    archive.retry_s = has_failed ? clock_now_s() + RETRY_S : 0;
    archive.writing = false;
}

static Retention retention_of(const Config *config) {
    /* A clock that is set years ahead by mistake must not wipe the history. */
    double now_unix_s = fmin(clock_unix_s(), archive.booted_unix_s + clock_seconds(CLOCK_BOOTTIME));
    return (Retention){config->keep_jobs, now_unix_s - config->keep_time_s};
}

void archive_keep_at_home(const Guard *guard, const char *directory) {
    home_start(archive.store, directory, retention_of(guard->config));
}

void archive_save(Guard *guard) {
    double now_s = clock_now_s();
    if (archive.writing || now_s < archive.retry_s)
        return;
    Batch changes = {.registry = &guard->registry,
                     .trims = now_s >= archive.trim_due_s,
                     .number = ++archive.begun,
                     .result = -1,
                     .error = {"no thread could be started"}};
    fill_batch(&changes);
    if (changes.count == 0 && !changes.trims) {
        archive.settled = changes.number;
        return;
    }
    Batch *batch = must(malloc(sizeof *batch));
    *batch = changes;
    batch->retention = retention_of(guard->config);
    if (batch->trims)
        archive.trim_due_s = now_s + TRIM_INTERVAL_S;
    archive.writing = true;
    archive.writing_since_s = now_s;
    if (background_run(write_batch, finish_batch, batch) < 0)
        finish_batch(batch);
}

double archive_due_s(void) {
    return archive.failing && !archive.writing && archive.retry_s > clock_now_s() ? archive.retry_s : INFINITY;
}

static bool awaits_exit_report(const Record *record) {
    return record->mode == MODE_RUN && !record_has_status(record) &&
           fabs(clock_unix_s() - record->finished_unix_s) < EXIT_REPORT_S;
}

Job *archive_next_to_unload(const Registry *registry) {
    FOR_EACH_ITEM (Job, job, &archive.to_unload)
        if (fetch_all_released_up_to(job->archived->last_fetch) &&
            (!awaits_exit_report(job->record) || archive.to_unload.count > MAX_PER_BATCH))
            return job;
    if (archive.to_write.count > registry->live_count + MAX_UNSTORED_JOBS)
        FOR_EACH_ITEM (Job, job, &archive.to_write)
            if (!job->live)
                return job;
    return NULL;
}

Fetch *archive_fetch(const Query *query, const char *left_out) {
    return fetch_jobs(archive.store, query,
                      must(left_out ? strdup(left_out) : json_dumps(archive.to_delete, JSON_COMPACT)));
}

uint64_t archive_history_version(void) {
    return archive.history_version;
}

uint64_t archive_ticket(void) {
    uint64_t ticket = archive.begun + 1;
    bool is_behind =
        job_any_changed() || archive.writing || archive.to_write.count > 0 || json_array_size(archive.to_delete) > 0;
    return is_behind && !archive_has_settled(ticket, clock_now_s()) ? ticket : 0;
}

bool archive_has_settled(uint64_t ticket, double now_s) {
    return archive.failing || archive.settled >= ticket ||
           (archive.writing && now_s - archive.writing_since_s > ARCHIVE_PATIENCE_S);
}

void archive_close(Guard *guard) {
    if (!archive.store)
        return;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        job->wants_series_saved = true;
        move_to(job, &archive.to_write);
    }
    unsigned stuck = background_drain(CLOSING_S);
    archive.retry_s = 0;
    do {
        archive.trim_due_s = INFINITY;
        archive_save(guard);
    } while (archive.writing && !stuck && !(stuck = background_drain(CLOSING_S)));
    if (!home_finish() || stuck)
        return;
    store_close(archive.store);
    archive.store = NULL;
    json_decref(archive.to_delete);
}
