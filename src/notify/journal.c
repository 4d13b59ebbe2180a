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

static void add_text(json_t *entry, const char *name, const char *text) {
    if (*text)
        json_array_append_new(entry, json_sprintf("%s=%s", name, text_printable(text).text));
}

static void add_number(json_t *entry, const char *name, double number) {
    if (isfinite(number))
        json_array_append_new(entry, json_sprintf("%s=%.0f", name, number));
}

static json_t *begin_entry(const char *kind, const char *message) {
    size_t class = 0;
    while (class + 1 < COUNT_OF(classes) && !strstr(classes[class].kinds, path_format(" %s ", kind).text))
        class ++;
    json_t *entry = json_pack("[o, o, s]", json_sprintf("MESSAGE_ID=%s", classes[class].id),
                              json_sprintf("PRIORITY=%d", classes[class].priority), "SYSLOG_IDENTIFIER=leakbraked");
    add_text(entry, "MESSAGE", message);
    add_text(entry, "LEAKBRAKE_EVENT", kind);
    return entry;
}

json_t *journal_entry_of_event(const Record *record, const Event *event) {
    Text message = {""};
    text_append(&message, "%s: %s %s", record->id, record->name, event->message);
    json_t *entry = begin_entry(event_kind_name(event->kind), message.text);
    add_text(entry, "LEAKBRAKE_JOB", record->id);
    add_text(entry, "LEAKBRAKE_JOB_NAME", record->name);
    add_number(entry, "LEAKBRAKE_UID", record->owner_uid);
    add_number(entry, "LEAKBRAKE_PID", record->pid);
    if (event->has_resource) {
        add_text(entry, "LEAKBRAKE_RESOURCE", resource_kind_name(event->resource));
        add_text(entry, "LEAKBRAKE_DEVICE", event->device.text);
    }
    if (event->is_decision) {
        add_text(entry, "LEAKBRAKE_REASON", reason_name(event->reason));
        add_number(entry, "LEAKBRAKE_MEM_BYTES", event->mem_bytes);
        add_number(entry, "LEAKBRAKE_DRY_RUN", event->dry_run);
    }
    return entry;
}

json_t *journal_entry_of_notice(const json_t *notice) {
    return begin_entry(json_get_text(notice, "change"), json_get_text(notice, "text"));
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
