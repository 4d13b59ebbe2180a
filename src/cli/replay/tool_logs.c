#include "cli/replay/tool_logs.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"

#define MAX_WORDS 128

typedef struct Words {
    int count;
    char *at[MAX_WORDS];
} Words;

static void join_with_next(Words *words, int index) {
    char *end = words->at[index] + strlen(words->at[index]);
    *end = ' ';
    memmove(end + 1, words->at[index + 1], strlen(words->at[index + 1]) + 1);
    memmove(&words->at[index + 1], &words->at[index + 2], (size_t)(--words->count - index - 1) * sizeof *words->at);
}

/* Without a leading "#", and with "01:02:03 PM" as one word. */
static Words split(char *line) {
    Words words = {0};
    line += strspn(line, "# \t");
    for (char *rest = NULL, *word; words.count < MAX_WORDS && (word = strtok_r(rest ? NULL : line, " \t", &rest));)
        words.at[words.count++] = word;
    if (words.count > 1 && (strcasecmp(words.at[1], "AM") == 0 || strcasecmp(words.at[1], "PM") == 0))
        join_with_next(&words, 0);
    return words;
}

static int find(const Words *words, const char *title) {
    return title ? text_find(title, (const char *const *)words->at, (size_t)words->count) : -1;
}

static bool is_header(const Words *words) {
    for (int i = 1; i < words->count; i++)
        if (isdigit((unsigned char)*words->at[i]))
            return false;
    return words->count > 1;
}

static bool starts_with_number(const Words *words, int index) {
    return index < words->count && isdigit((unsigned char)*words->at[index]);
}

int tool_log_recognise(ToolLog *log, char *line, const ReaderOptions *options, Error *error) {
    Words words = split(line);
    if (words.count < 2)
        return 0;
    if (strcmp(words.at[0], "CMDLINE") == 0 ||
        (strcmp(words.at[0], "MEM") == 0 && starts_with_number(&words, 1) && starts_with_number(&words, 2)))
        *log = (ToolLog){.tool = TOOL_MPROF, .unit_bytes = MIB};
    else if (strcasecmp(words.at[0], "Elapsed") == 0 && find(&words, "Real") > 0 && find(&words, "(MB)") > 0)
        *log = (ToolLog){.tool = TOOL_PSRECORD, .unit_bytes = MIB};
    else if ((find(&words, "RSS") > 0 && find(&words, "minflt/s") > 0) || find(&words, "kbmemused") > 0)
        *log = (ToolLog){.tool = TOOL_SYSSTAT, .unit_bytes = KIB};
    else if (find(&words, "swpd") > 0 && find(&words, "free") > 0)
        *log = (ToolLog){.tool = TOOL_VMSTAT, .unit_bytes = 0};
    if (log->tool == TOOL_VMSTAT && !options->memory_column)
        return error_set(error, -EBADMSG,
                         "vmstat logs the memory that is free, and not what is in use; log with `sar -r` or `pidstat "
                         "-r`, or name a column and its unit, as in --mem-column swpd --mem-unit KiB");
    return log->tool != TOOL_NONE;
}

static int split_mprof(ToolLog *log, const Words *words, ToolRow *ret) {
    log->children += strcmp(words->at[0], "CHLD") == 0;
    if (strcmp(words->at[0], "MEM") != 0 || words->count != 3)
        return 0;
    *ret = (ToolRow){.time = words->at[2], .memory = words->at[1]};
    return 1;
}

/* Its titles have blanks in them, and its columns are always the same. */
static int split_psrecord(const Words *words, const ReaderOptions *options, ToolRow *ret, Error *error) {
    enum { TIME, CPU, REAL, VIRTUAL };
    const char *chosen = options->memory_column ?: "Real";
    int at = strncasecmp(chosen, "Real", strlen("Real")) == 0         ? REAL
             : strncasecmp(chosen, "Virtual", strlen("Virtual")) == 0 ? VIRTUAL
                                                                      : -1;
    if (at < 0)
        return error_set(error, -EBADMSG, "psrecord's memory is in the columns Real and Virtual, and not in '%.60s'",
                         chosen);
    if (is_header(words))
        return 0;
    *ret = (ToolRow){.time = words->at[TIME], .memory = words->count > VIRTUAL ? words->at[at] : ""};
    return 1;
}

static int take_header(ToolLog *log, const Words *words, const ReaderOptions *options, Error *error) {
    int usual = find(words, find(words, "RSS") > 0 ? "RSS" : log->tool == TOOL_VMSTAT ? "free" : "kbmemused");
    log->memory_at = usual > 0 && options->memory_column ? find(words, options->memory_column) : usual;
    log->where_at = find(words, options->key_column);
    log->process_at = find(words, find(words, "TGID") > 0 ? "TGID" : "PID");
    log->words = words->count;
    if (usual > 0 && (log->memory_at < 0 || (options->key_column && log->where_at < 0)))
        return error_set(error, -EBADMSG, "the header has no column '%.60s'",
                         log->memory_at < 0 ? options->memory_column : options->key_column);
    return 0;
}

/* Lines that start with no number are titles, and averages in any language. */
static int split_statistics(ToolLog *log, Words *words, const ReaderOptions *options, ToolRow *ret, Error *error) {
    if (is_header(words) && (find(words, "free") > 0 || starts_with_number(words, 0) || find(words, "Time") == 0))
        return take_header(log, words, options, error);
    if (!starts_with_number(words, 0) || log->words == 0 || log->memory_at < 0)
        return 0;
    if (words->count < log->words) { /* the log was cut off */
        *ret = (ToolRow){0};
        return 1;
    }
    *ret = (ToolRow){words->at[0], words->at[log->memory_at], log->where_at < 0 ? NULL : words->at[log->where_at],
                     log->process_at < 0 ? NULL : words->at[log->process_at]};
    if (log->tool != TOOL_VMSTAT)
        return !ret->process || strcmp(ret->process, "-") != 0; /* a thread */
    if (words->count != log->words + 1 || !strchr(words->at[log->words], ':'))
        return error_set(error, -EBADMSG, "there is no time on this line; log with `vmstat -t`");
    join_with_next(words, log->words - 1);
    ret->time = words->at[log->words - 1];
    return 1;
}

int tool_log_split(ToolLog *log, char *line, const ReaderOptions *options, ToolRow *ret, Error *error) {
    Words words = split(line);
    return words.count == 0             ? 0
           : log->tool == TOOL_MPROF    ? split_mprof(log, &words, ret)
           : log->tool == TOOL_PSRECORD ? split_psrecord(&words, options, ret, error)
                                        : split_statistics(log, &words, options, ret, error);
}
