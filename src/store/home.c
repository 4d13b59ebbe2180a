#include "store/home.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "record/post_mortem.h"
#include "store/job_file.h"

/* All times here are real ones. Changes of a running job are gathered for this long. */
#define RUNNING_DELAY_S 3.0
#define RETRY_S 60.0
#define WRITE_PATIENCE_S 0.5
#define READ_PATIENCE_S 3.0
#define READ_AGAIN_S 0.5
/* Nobody waits for a thread that has been at one file for this long. */
#define STUCK_S 1.5
#define MAX_PENDING 10000
#define STACK_BYTES (512 << 10)

static struct {
    bool is_started;
    Store *store;
    Path directory;
    pthread_mutex_t lock;
    pthread_cond_t changed;

    /* Under the lock. */
    Retention retention;
    json_t *pending; /* by job id: when its file is due */
    bool wants_reading, is_leaving;
    double busy_since_s; /* infinite while it rests */
    double read_s;

    /* The thread's own. */
    json_t *locks; /* by the id of a running job: its file's descriptor */
    json_t *seen;  /* names that have been written, read, or found unreadable */
    bool is_failing;
} home = {.lock = PTHREAD_MUTEX_INITIALIZER};

static double now_s(void) {
    return clock_seconds(CLOCK_MONOTONIC);
}

static void wait_until(double until_s) {
    struct timespec until = clock_timespec(fmin(until_s, now_s() + 86400));
    pthread_cond_timedwait(&home.changed, &home.lock, &until);
}

static void note_progress(void) {
    pthread_mutex_lock(&home.lock);
    home.busy_since_s = now_s();
    pthread_mutex_unlock(&home.lock);
}

static void hold_lock(const char *id, int fd) {
    if (json_object_get(home.locks, id))
        close((int)json_integer_value(json_object_get(home.locks, id)));
    json_object_del(home.locks, id);
    if (fd >= 0)
        json_object_set_new(home.locks, id, json_integer(fd));
}

static bool is_kept(const JobFileName *name, size_t index, const Retention *retention) {
    return (int64_t)index < retention->max_jobs && (double)name->finished_ms / 1000 >= retention->oldest_unix_s;
}

/* Removes what is too old or too much, and the files of that job but `kept`, which may be NULL. */
static void prune(const char *id, const JobFileName *kept, const Retention *retention) {
    size_t count;
    AUTO_FREE JobFileName *names = job_file_list(home.directory.text, &count);
    for (size_t i = 0, place = 0; i < count; i++) {
        bool is_replaced = strcmp(names[i].id, id) == 0 && (!kept || names[i].finished_ms != kept->finished_ms);
        if (is_replaced || (names[i].finished_ms > 0 && !is_kept(&names[i], place++, retention)))
            unlink(job_file_path(home.directory.text, &names[i]).text);
        note_progress();
    }
    hold_lock(id, -1);
}

static Record *stored_record(const char *id) {
    AUTO_FREE char *text = store_read_document(home.store, id);
    json_auto_t *document = text ? json_loads(text, 0, NULL) : NULL;
    return post_mortem_complete(record_from_store(json_object_get(document, "job")));
}

static int write_file(const JobFile *file, const Retention *retention) {
    JobFileName name = job_file_name(file->record);
    int fd = job_file_write(home.directory.text, file);
    if (fd < 0 && !home.is_failing)
        log_line("jobs cannot be kept in %.200s, so a reboot may lose them: %s", home.directory.text, strerror(-fd));
    home.is_failing = fd < 0;
    if (fd < 0)
        return fd;
    hold_lock(name.id, fd);
    if (name.finished_ms > 0) {
        json_object_set_new(home.seen, basename(job_file_path("", &name).text), json_true());
        prune(name.id, &name, retention);
    }
    return 0;
}

static int save(const char *id, const Retention *retention) {
    CLEANUP(job_file_finish) JobFile file = {stored_record(id), store_read_series(home.store, id)};
    if (file.record)
        return write_file(&file, retention);
    prune(id, NULL, retention);
    return 0;
}

static void finish_abandoned(Record *record) {
    post_mortem_of_unwatched(record);
    record->state = JOB_FINISHED;
    record->finished_unix_s = record->outcome->at_unix_s;
    record->figures.processes = 0;
    fields_list_finish(&member_figures_schema, &record->figures.members);
    FOR_EACH_ITEM (Alert, alert, &record->alerts)
        if (alert->state == ALERT_OPEN)
            alert_close(&(Alert *){alert}, ALERT_ENDED);
}

/* A job that the store has as running is this daemon's own. One that was taken for abandoned may have finished since.
 */
static void read_file(const JobFileName *name, const Retention *retention) {
    Path key = path_format("%s", basename(job_file_path("", name).text));
    if (json_object_get(home.seen, key.text) || json_object_get(home.locks, name->id))
        return;
    double stored_ms = round(1000 * store_finished_unix_s(home.store, name->id));
    CLEANUP(job_file_finish) JobFile file = {0};
    Error error;
    int r = stored_ms >= (double)name->finished_ms ? -EEXIST : job_file_read(home.directory.text, name, &file, &error);
    if (r == -EBUSY || r == -ENOENT)
        return;
    json_object_set_new(home.seen, key.text, json_true());
    if (r < 0 && r != -EEXIST)
        log_line("a job is missing from the history: %s", error.text);
    if (r < 0)
        return;
    if (name->finished_ms == 0) {
        finish_abandoned(file.record);
        write_file(&file, retention);
    }
    file.record->owner_uid = geteuid(); /* the same user may have another number on another machine */
    json_auto_t *document = json_pack("{s:o}", "job", record_to_store(file.record));
    AUTO_FREE char *text = must(json_dumps(document, JSON_COMPACT | JSON_DIGITS));
    Change change = {.document = text, .series = file.series};
    memcpy(change.id, name->id, sizeof change.id);
    store_write(home.store, &change, 1, NULL, &error);
}

static void read_files(const Retention *retention) {
    size_t count;
    AUTO_FREE JobFileName *names = job_file_list(home.directory.text, &count);
    for (size_t i = 0; i < count; i++) {
        if (names[i].finished_ms == 0 || is_kept(&names[i], i, retention))
            read_file(&names[i], retention);
        note_progress();
    }
}

/* With the lock held. Infinite if there is none. */
static double earliest_due_s(char id[static JOB_ID_SIZE]) {
    double due_s = INFINITY;
    const char *key;
    json_t *value;
    json_object_foreach (home.pending, key, value) {
        if (json_real_value(value) < due_s) {
            due_s = json_real_value(value);
            snprintf(id, JOB_ID_SIZE, "%s", key);
        }
    }
    return due_s;
}

static void set_due(const char *id, double due_s) {
    if (json_object_size(home.pending) < MAX_PENDING)
        json_object_set_new(home.pending, id, json_real(fmin(due_s, json_get_number(home.pending, id))));
}

/* Writing comes first, so that a job that has been deleted is not read back. */
static void *run(UNUSED void *context) {
    pthread_mutex_lock(&home.lock);
    while (!home.is_leaving) {
        char id[JOB_ID_SIZE];
        double due_s = earliest_due_s(id);
        bool saves = due_s <= now_s();
        if (!saves && !home.wants_reading) {
            wait_until(due_s);
            continue;
        }
        Retention retention = home.retention;
        if (saves)
            json_object_del(home.pending, id);
        home.busy_since_s = now_s();
        pthread_mutex_unlock(&home.lock);
        int r = saves ? save(id, &retention) : (read_files(&retention), 0);
        pthread_mutex_lock(&home.lock);
        if (r < 0)
            set_due(id, now_s() + RETRY_S);
        home.read_s = saves ? home.read_s : now_s();
        home.wants_reading = home.wants_reading && saves;
        home.busy_since_s = INFINITY;
        pthread_cond_broadcast(&home.changed);
    }
    pthread_mutex_unlock(&home.lock);
    return NULL;
}

void home_start(Store *store, const char *directory, Retention retention) {
    pthread_condattr_t clock;
    pthread_condattr_init(&clock);
    pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
    pthread_cond_init(&home.changed, &clock);
    home.store = store;
    home.directory = path_format("%s", directory);
    home.retention = retention;
    home.pending = json_object();
    home.locks = json_object();
    home.seen = json_object();
    home.busy_since_s = INFINITY;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    home.is_started = pthread_create(&(pthread_t){0}, &attributes, run, NULL) == 0;
    pthread_attr_destroy(&attributes);
}

static bool has_work(void) {
    char id[JOB_ID_SIZE];
    return isfinite(home.busy_since_s) || earliest_due_s(id) <= now_s() || home.wants_reading;
}

/* With the lock held. Returns whether all is done. */
static bool wait_for_thread(double seconds) {
    pthread_cond_broadcast(&home.changed);
    for (double end_s = now_s() + seconds; has_work() && now_s() < fmin(end_s, home.busy_since_s + STUCK_S);)
        wait_until(fmin(end_s, now_s() + STUCK_S / 4));
    return !has_work();
}

void home_take_changes(const Change *changes, size_t count, Retention retention) {
    if (!home.is_started)
        return;
    bool has_finished = false;
    pthread_mutex_lock(&home.lock);
    home.retention = retention;
    for (const Change *change = changes; change < changes + count; change++) {
        if (strcmp(change->id, STORE_MACHINE) != 0)
            set_due(change->id, change->is_running ? now_s() + RUNNING_DELAY_S : 0);
        has_finished = has_finished || !change->is_running;
    }
    wait_for_thread(has_finished ? WRITE_PATIENCE_S : 0);
    pthread_mutex_unlock(&home.lock);
}

int home_read_back(Error *error) {
    if (!home.is_started)
        return 0;
    pthread_mutex_lock(&home.lock);
    home.wants_reading = home.wants_reading || now_s() - home.read_s > READ_AGAIN_S;
    bool is_done = !home.wants_reading || wait_for_thread(READ_PATIENCE_S) || !home.wants_reading;
    pthread_mutex_unlock(&home.lock);
    return is_done ? 0 : error_set(error, -ETIMEDOUT, "%.200s is still being read", home.directory.text);
}

bool home_finish(void) {
    if (!home.is_started)
        return true;
    pthread_mutex_lock(&home.lock);
    wait_for_thread(READ_PATIENCE_S);
    home.is_leaving = true;
    bool is_resting = isinf(home.busy_since_s);
    pthread_mutex_unlock(&home.lock);
    return is_resting;
}
