#include "notify/journal.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <syslog.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"

#define MAX_FIELDS 16

/* docs/operations.md lists these. The last one is for every other kind. */
static const struct {
    const char *kinds, *id;
    int priority;
} classes[] = {
    {" leak runaway escalate alert raised ", "6f1c0b5e8a2d4c47b3e95d7a10c4f821", LOG_WARNING},
    {" resolved ended ", "2b7d94e0c65f4a1d8e3b7f0a9c52d613", LOG_NOTICE},
    {" cause ", "c48e2a71f93b4d06a5d1e8b37f60294c", LOG_NOTICE},
    {" checkpoint throttle release interrupt pause ", "91a3f6d2074e4b58bc6f25e1d8a7430b", LOG_NOTICE},
    {" terminate kill ", "e05b7c39a1d8426f97c4b0a6f3d2158e", LOG_WARNING},
    {" warning survivors kernel_kill gpu_unreleased ", "7d2f81b4e6c0493a8f5e3c9b0a1d6742", LOG_WARNING},
    {"", "3a96d0c7b52e4f18a4c7e9f1068b25d3", LOG_INFO},
};

bool journal_is_ours(void) {
    struct stat status;
    const char *stream = getenv("JOURNAL_STREAM");
    return stream && fstat(STDERR_FILENO, &status) == 0 &&
           strcmp(
               stream,
               path_format("%llu:%llu", (unsigned long long)status.st_dev, (unsigned long long)status.st_ino).text) ==
               0;
}

static void add_field(json_t *entry, const char *name, const json_t *value) {
    if (json_is_string(value))
        json_array_append_new(entry, json_sprintf("%s=%s", name, text_printable(json_string_value(value)).text));
    else if (json_is_number(value))
        json_array_append_new(entry, json_sprintf("%s=%.0f", name, json_number_value(value)));
    else if (json_is_boolean(value))
        json_array_append_new(entry, json_sprintf("%s=%d", name, json_is_true(value)));
}

json_t *journal_entry(const json_t *job_facts, const json_t *event) {
    const json_t *kind = json_object_get(event, job_facts ? "kind" : "change");
    size_t class = 0;
    while (class + 1 < COUNT_OF(classes) &&
           !strstr(classes[class].kinds, path_format(" %s ", json_string_value(kind)).text))
        class ++;
    json_auto_t *message = job_facts ? json_sprintf("%s: %s %s", json_get_text(job_facts, "id"),
                                                    json_get_text(job_facts, "name"), json_get_text(event, "message"))
                                     : json_incref(json_object_get(event, "text"));
    json_t *entry = json_pack("[o, o, s]", json_sprintf("MESSAGE_ID=%s", classes[class].id),
                              json_sprintf("PRIORITY=%d", classes[class].priority), "SYSLOG_IDENTIFIER=leakbraked");
    add_field(entry, "MESSAGE", message);
    add_field(entry, "LEAKBRAKE_EVENT", kind);
    add_field(entry, "LEAKBRAKE_JOB", json_object_get(job_facts, "id"));
    add_field(entry, "LEAKBRAKE_JOB_NAME", json_object_get(job_facts, "name"));
    add_field(entry, "LEAKBRAKE_UID", json_object_get(job_facts, "owner_uid"));
    add_field(entry, "LEAKBRAKE_PID", json_object_get(job_facts, "pid"));
    add_field(entry, "LEAKBRAKE_REASON", json_object_get(event, "reason"));
    add_field(entry, "LEAKBRAKE_RESOURCE", json_object_get(event, "resource"));
    add_field(entry, "LEAKBRAKE_DEVICE", json_object_get(event, "device"));
    add_field(entry, "LEAKBRAKE_MEM_BYTES", json_object_get(event, "mem_bytes"));
    add_field(entry, "LEAKBRAKE_DRY_RUN", json_object_get(event, "dry_run"));
    return entry;
}

void journal_send(const json_t *entries) {
    size_t index;
    json_t *entry;
    json_array_foreach (entries, index, entry) {
        struct iovec fields[MAX_FIELDS];
        size_t count = 0;
        for (json_t *field; count < MAX_FIELDS && (field = json_array_get(entry, count)); count++)
            fields[count] = (struct iovec){(char *)json_string_value(field), json_string_length(field)};
        sd_journal_sendv(fields, (int)count);
    }
}
