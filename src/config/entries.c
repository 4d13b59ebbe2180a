#include "config/entries.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <libgen.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/lines.h"
#include "base/paths.h"
#include "base/text.h"

#define MAX_FILE (1 << 20)
#define MAX_VALUE 4000

/* inih cuts a line at 200 bytes, a section at 50 and a value at a semicolon, even one in quotes. A webhook's address, a
 * rule's name and a command must stay whole, so what it would cut is held back, and added to its result. */
#define MAX_SECTION_FOR_INIH 48

typedef struct Source {
    const char *path;
    EntryTaker take;
    void *context;
    Error *error;
    int result;
    char section_rest[256];
    const char *value_rest;
    Lines lines;
} Source;

static char *unquote(char *text) {
    static const char *const pairs[][2] = {{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        char *inside = text + strlen(pairs[i][0]),
             *end = text_starts_with(text, pairs[i][0]) ? strstr(inside, pairs[i][1]) : NULL;
        if (end && !end[strlen(pairs[i][1])]) {
            *end = '\0';
            return inside;
        }
    }
    return text;
}

/* A comment starts at a # or ; that follows a blank, outside quotes. */
static char *strip_comment(char *text) {
    char quote = 0;
    for (char *at = text; *at; at++) {
        bool starts_word = at == text || isspace((unsigned char)at[-1]);
        if (!quote && starts_word && (*at == '#' || *at == ';')) {
            *at = '\0';
            break;
        }
        if (quote ? *at == quote : starts_word && (*at == '"' || *at == '\''))
            quote = (char)(quote ? 0 : *at);
    }
    return text_trim(text);
}

static char *to_key(char *text) {
    text = unquote(text_trim(text));
    text += strspn(text, "-");
    for (char *at = text; *at; at++)
        *at = (char)(*at == '-' || *at == ' ' ? '_' : tolower((unsigned char)*at));
    return text;
}

static char *next_line(char *buffer, int size, void *context) {
    Source *source = context;
    int r = source->result < 0 ? 0 : lines_next(&source->lines, source->error);
    if (r < 0)
        source->result = error_set(source->error, -EINVAL, "%.200s:%zu: %s", source->path, source->lines.number,
                                   source->error->text);
    if (r <= 0)
        return NULL;
    for (char *space; (space = strstr(source->lines.text, "\u00a0"));) /* as pasted from a web page */
        memset(space, ' ', strlen("\u00a0"));
    char *line = text_trim(source->lines.text), *end = *line == '[' ? strchr(line, ']') : NULL;
    if (end && *strip_comment(end + 1)) {
        source->result = error_set(source->error, -EINVAL, "%.200s:%zu: a [section] needs a line of its own",
                                   source->path, source->lines.number);
        return NULL;
    }
    int length = (int)fmin((double)strcspn(line, end ? "];" : ";"), end ? 1 + MAX_SECTION_FOR_INIH : size - 3);
    while (length > 0 && isspace((unsigned char)line[length - 1]))
        length--;
    snprintf(buffer, (size_t)size, "%.*s%s\n", length, line, end ? "]" : "");
    source->value_rest = line + length;
    if (end)
        snprintf(source->section_rest, sizeof source->section_rest, "%.*s", (int)(end - line) - length, line + length);
    return buffer;
}

static char *join(const char *start, const char *rest) {
    char *whole = NULL;
    return must(asprintf(&whole, "%s%s", start, rest) < 0 ? NULL : whole);
}

static int take_pair(void *context, const char *section, const char *given_key, const char *given_value) {
    Source *source = context;
    AUTO_FREE char *heading = join(section, source->section_rest), *key = join(given_key, ""),
                   *value = join(given_value ?: "", source->value_rest);
    char *name = text_trim(heading), *kind = strsep(&name, " \t:");
    Path place = path_format("%.200s:%zu", source->path, source->lines.number);
    Entry entry = {place.text, to_key(kind), name ? unquote(text_trim(name)) : "", to_key(key),
                   unquote(strip_comment(value))};
    source->result = strlen(entry.value) > MAX_VALUE
                         ? error_set(source->error, -EINVAL, "the value is longer than %d bytes", MAX_VALUE)
                         : source->take(&entry, source->context, source->error);
    if (source->result < 0)
        error_set(source->error, -EINVAL, "%s: %s", place.text, source->error->text);
    return true;
}

static int read_file(const char *path, bool must_exist, EntryTaker take, void *context, Error *error) {
    struct stat status;
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file)
        return (errno == ENOENT || errno == ENOTDIR) && !must_exist
                   ? 0
                   : error_set(error, -EINVAL, "cannot read %.200s: %s", path, strerror(errno));
    if (fstat(fileno(file), &status) < 0 || S_ISDIR(status.st_mode) || status.st_size > MAX_FILE)
        return error_set(error, -EINVAL, "%.200s is not a file of at most 1 MiB", path);
    AUTO_FREE Source *source = must(calloc(1, sizeof *source));
    source->path = path;
    source->take = take;
    source->context = context;
    source->error = error;
    source->lines.file = file;
    int line = ini_parse_stream(next_line, source, take_pair, source);
    if (line != 0)
        return error_set(error, -EINVAL, "%.200s:%d: this is neither a [section] nor a key = value", path, line);
    return source->result < 0 ? -EINVAL : 0;
}

static int is_drop_in(const struct dirent *entry) {
    const char *ending = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && ending && strcmp(ending, ".conf") == 0;
}

int entries_read(const char *path, bool must_exist, EntryTaker take, void *context, Error *error) {
    Path copy = path_format("%s", path), directory = path_format("%s/conf.d", dirname(copy.text));
    int r = read_file(path, must_exist, take, context, error);
    AUTO_FREE struct dirent **names = NULL;
    int count = scandir(directory.text, &names, is_drop_in, alphasort);
    if (r >= 0 && count < 0 && errno != ENOENT && errno != ENOTDIR && must_exist)
        return error_set(error, -EINVAL, "cannot read %.200s: %s", directory.text, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (r >= 0)
            r = read_file(path_format("%s/%s", directory.text, names[i]->d_name).text, true, take, context, error);
        free(names[i]);
    }
    return r;
}
