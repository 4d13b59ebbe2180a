#include "cli/source.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "record/source_lines.h"

#define MAX_SOURCE (16 << 20)

static bool is_source(const char *path) {
    static const char *const suffixes[] = {".py", ".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".rs"};
    return text_find(strrchr(path, '.') ?: "", suffixes, COUNT_OF(suffixes)) >= 0;
}

/* The job chose the path, so only source code that is our own, or that anybody may read, is shown. */
static Text read_line(const Location *location, double unchanged_since_unix_s) {
    Text text = {""};
    struct stat status;
    const char *path = location->file ?: "";
    if (!is_source(path) || stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > MAX_SOURCE ||
        (double)status.st_mtime > unchanged_since_unix_s || !(status.st_uid == geteuid() || (status.st_mode & S_IROTH)))
        return text;
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *source = NULL;
    size_t size = 0;
    for (int number = 1; file && number <= location->line && getline(&source, &size, file) > 0; number++)
        if (number == location->line)
            text_copy_utf8(text.text, SOURCE_MAX_LINE + 1, text_trim(source));
    return text;
}

Text source_describe(const json_t *given, const json_t *known, double unchanged_since_unix_s) {
    Location location = {(char *)json_get_text(given, "file"), (int)json_integer_value(json_object_get(given, "line"))};
    AUTO_FREE char *here = getcwd(NULL, 0), *key = source_key(&location);
    size_t prefix = here && text_starts_with(key, here) && key[strlen(here)] == '/' ? strlen(here) + 1 : 0;
    Text text = {""}, line = {""};
    if (json_object_get(known, key))
        text_append(&line, "%s", json_get_text(known, key));
    else
        line = read_line(&location, unchanged_since_unix_s);
    text_append(&text, "%s%s%s", key + prefix, line.text[0] ? "   " : "", line.text);
    return text;
}

typedef struct Missing {
    const Record *record;
    json_t *lines;
} Missing;

static void add_if_missing(const Location *location, void *context) {
    Missing *missing = context;
    AUTO_FREE char *key = source_key(location);
    if (!json_object_get(missing->record->source_lines, key) && !json_object_get(missing->lines, key))
        json_object_set_new(missing->lines, key,
                            json_string(read_line(location, missing->record->started_unix_s).text));
}

json_t *source_fill_in(json_t *job) {
    CLEANUP(record_destroy) Record *record = record_from_store(job);
    Missing missing = {record, json_object()};
    if (!record)
        return missing.lines;
    source_each_location(record, add_if_missing, &missing);
    json_t *all = must(json_copy(missing.lines));
    json_object_update(all, record->source_lines);
    json_object_set_new(job, "source_lines", all);
    return missing.lines;
}
