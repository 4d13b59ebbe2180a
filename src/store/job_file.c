#include "store/job_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define FORMAT 1
#define MAX_FILE_BYTES (16 << 20)
#define MAX_FILES 1000000
#define RUNNING_PREFIX "running-"
#define DRAFT_PREFIX ".draft-"
#define OLD_DRAFT_S 86400.0
/* A running job is written at least once a minute. Locks cannot be relied on between machines. */
#define SILENT_S 180.0

void job_file_finish(JobFile *file) {
    record_destroy(&file->record);
    free(file->series);
    file->series = NULL;
}

JobFileName job_file_name(const Record *record) {
    JobFileName name = {
        record->state == JOB_FINISHED ? (int64_t)clamp(fmax(round(1000 * record->finished_unix_s), 1), 1, 1e15) : 0,
        ""};
    memcpy(name.id, record->id, sizeof name.id);
    return name;
}

Path job_file_path(const char *directory, const JobFileName *name) {
    return name->finished_ms > 0 ? path_format("%s/%" PRId64 "-%s.json", directory, name->finished_ms, name->id)
                                 : path_format("%s/" RUNNING_PREFIX "%s.json", directory, name->id);
}

static bool parse_name(const char *text, JobFileName *ret) {
    const char *id = strchr(text, '-'), *ending = strrchr(text, '.');
    *ret = (JobFileName){strtoll(text, NULL, 10), ""};
    if (id && ending > id)
        snprintf(ret->id, sizeof ret->id, "%.*s", (int)(ending - id - 1), id + 1);
    return strcmp(job_file_path("", ret).text + 1, text) == 0;
}

static int latest_first(const void *left, const void *right) {
    int64_t a = ((const JobFileName *)left)->finished_ms, b = ((const JobFileName *)right)->finished_ms;
    return (a < b) - (a > b);
}

JobFileName *job_file_list(const char *directory, size_t *ret_count) {
    AUTO_CLOSEDIR DIR *listing = opendir(directory);
    JobFileName *names = must(malloc(sizeof *names));
    size_t count = 0;
    struct stat status;
    for (struct dirent *entry; listing && count < MAX_FILES && (entry = readdir(listing));) {
        if (text_starts_with(entry->d_name, DRAFT_PREFIX) && fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 &&
            clock_unix_s() - (double)status.st_mtime > OLD_DRAFT_S)
            unlinkat(dirfd(listing), entry->d_name, 0);
        if (parse_name(entry->d_name, &names[count]))
            names = must(reallocarray(names, ++count + 1, sizeof *names));
    }
    qsort(names, count, sizeof *names, latest_first);
    *ret_count = count;
    return names;
}

static json_t *describe_writer(void) {
    char host[256] = "", boot_id[40] = "";
    gethostname(host, sizeof host - 1);
    file_read_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof boot_id);
    return json_pack("{s:i, s:o, s:o}", "format", FORMAT, "host", json_text(host), "boot_id",
                     json_text(text_trim(boot_id)));
}

static void make_directories(const char *directory) {
    Path path = path_format("%s/", directory);
    for (char *slash = path.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path.text, 0700);
    }
}

int job_file_write(const char *directory, const JobFile *file) {
    json_auto_t *contents = describe_writer();
    json_object_set_new(contents, "job", record_to_store(file->record));
    json_object_set_new(contents, "series", json_text(file->series ?: ""));
    AUTO_FREE char *text = must(json_dumps(contents, JSON_COMPACT | JSON_DIGITS));
    JobFileName name = job_file_name(file->record);
    Path draft = path_format("%s/" DRAFT_PREFIX "XXXXXX", directory);
    if (access(directory, F_OK) < 0)
        make_directories(directory);
    int fd = mkostemp(draft.text, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (name.finished_ms == 0)
        flock(fd, LOCK_EX | LOCK_NB);
    if (dprintf(fd, "%s\n", text) > 0 && fsync(fd) == 0 &&
        rename(draft.text, job_file_path(directory, &name).text) == 0)
        return fd;
    int r = -errno;
    close(fd);
    unlink(draft.text);
    return r;
}

static bool is_abandoned(int fd, const json_t *contents) {
    json_auto_t *here = describe_writer();
    struct stat status;
    bool is_of_this_boot = json_text_is(contents, "boot_id", json_get_text(here, "boot_id"));
    bool is_unlocked = is_of_this_boot && flock(fd, LOCK_SH | LOCK_NB) == 0;
    if (fstat(fd, &status) < 0 || status.st_nlink == 0) /* a later one has just taken its place */
        return false;
    double silent_s = clock_unix_s() - (double)status.st_mtime;
    bool is_before_reboot = !is_of_this_boot && json_text_is(contents, "host", json_get_text(here, "host")) &&
                            silent_s > clock_seconds(CLOCK_BOOTTIME);
    return is_unlocked || is_before_reboot || silent_s > SILENT_S;
}

int job_file_read(const char *directory, const JobFileName *name, JobFile *ret, Error *error) {
    Path path = job_file_path(directory, name);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_set(error, -errno, "%.200s: %s", path.text, strerror(errno));
    AUTO_FCLOSE FILE *stream = must(fdopen(fd, "r"));
    struct stat status;
    json_auto_t *contents =
        fstat(fd, &status) == 0 && status.st_size <= MAX_FILE_BYTES ? json_loadf(stream, 0, NULL) : NULL;
    if (json_get_number(contents, "format") > FORMAT)
        return error_set(error, -EPROTO, "a later release wrote %.200s", path.text);
    CLEANUP(job_file_finish)
    JobFile file = {record_from_store(json_object_get(contents, "job")),
                    must(strdup(json_get_text(contents, "series")))};
    JobFileName own = file.record ? job_file_name(file.record) : (JobFileName){0};
    if (!file.record || own.finished_ms != name->finished_ms || strcmp(own.id, name->id) != 0)
        return error_set(error, -EBADMSG, "%.200s is damaged", path.text);
    if (name->finished_ms == 0 && !is_abandoned(fd, contents))
        return -EBUSY;
    *ret = file;
    file = (JobFile){0};
    return 0;
}
