#include "cli/run/report.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/report_page.h"
#include "cli/client.h"
#include "cli/output.h"
#include "cli/source.h"

#define REFRESH_S 15.0

void report_write_html(FILE *out, const Path *socket, json_t *job) {
    json_auto_t *series = NULL, *sites = NULL;
    Error ignored;
    client_call(socket, "GET", client_job_path(json_get_text(job, "id"), "/series").text, NULL, &series, &ignored);
    client_call(socket, "GET", client_job_path(json_get_text(job, "id"), "/sites").text, NULL, &sites, &ignored);
    json_decref(source_fill_in(job));
    report_page_write(out, job, json_string_value(series) ?: "", sites);
}

int report_open(Report *report, const char *path, Error *error) {
    *report = (Report){.path = path,
                       .fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_APPEND, 0666) : -1,
                       .written_s = clock_now_s()};
    return path && report->fd < 0
               ? error_set(error, -EINVAL, "--report: cannot write %.200s: %s", path, strerror(errno))
               : 0;
}

/* Takes over `fd`. */
static bool write_to(int fd, const char *path, const Path *socket, json_t *job) {
    const char *ending = strrchr(path, '.') ?: "";
    bool is_page = strcasecmp(ending, ".html") == 0 || strcasecmp(ending, ".htm") == 0;
    FILE *file = fdopen(fd, "a");
    if (!file)
        return false;
    if (job)
        json_decref(source_fill_in(job)); /* `compare` matches lines by their text */
    if (is_page && job)
        report_write_html(file, socket, job);
    else if (is_page)
        fputs("<!doctype html><title>leakbrake</title><p>The job could not be watched.</p>\n", file);
    else
        output_json(file, job ?: json_null());
    return fclose(file) == 0;
}

static bool replace(Report *report, const Path *socket, json_t *job) {
    struct stat status;
    Path draft = path_format("%s.XXXXXX", report->path);
    int fd = lstat(report->path, &status) == 0 && S_ISREG(status.st_mode) ? mkostemp(draft.text, O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    fchmod(fd, status.st_mode & 0777);
    if (write_to(fd, report->path, socket, job) && rename(draft.text, report->path) == 0) {
        file_close(&report->fd);
        return true;
    }
    unlink(draft.text);
    return false;
}

void report_refresh(Report *report, const Path *socket, json_t *job) {
    const json_t *events = json_object_get(job, "events");
    double last = fmax(json_get_number(json_array_get(events, json_array_size(events) - 1), "number"), 0);
    if (!report->path || !job || (last == report->written_events && clock_now_s() - report->written_s < REFRESH_S))
        return;
    report->written_events = last;
    report->written_s = clock_now_s();
    replace(report, socket, job);
}

void report_finish(Report *report, const Path *socket, json_t *job) {
    if (report->path && !replace(report, socket, job)) {
        UNUSED int r = ftruncate(report->fd, 0); /* a pipe needs none */
        if (!write_to(report->fd, report->path, socket, job))
            log_line("the report could not be written to %s: %s", report->path, strerror(errno));
    }
}
