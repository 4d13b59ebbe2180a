#include "cli/replay/reader.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/lines.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/replay/cells.h"
#include "cli/replay/header.h"
#include "cli/replay/marks.h"
#include "cli/replay/tool_logs.h"

#define MAX_LINES_ABOVE_HEADER 100
#define DAY_S 86400.0
/* Times beyond this are seconds since 1970, and are counted from the first row as timestamps are. */
#define EPOCH_LIKE_S 1e9
/* nvidia-smi writes the rows of several GPUs within this time, and then waits this many times as long. */
#define MAX_BURST_S 0.1
#define MIN_PAUSE_FACTOR 10
/* An internal result: the rest of the table must be seen before this row can be read. */
#define NEEDS_SURVEY (-EAGAIN)

#define NUMBER_COLUMNS (ROW_COLUMNS + MONITOR_MAX_GPUS * GPU_COLUMNS)

struct Reader {
    ReaderOptions options;
    Header header; /* it has no separator until it is found */
    ToolLog log;
    Marks marks[NUMBER_COLUMNS];
    FILE *rest; /* a copy of the table from the row that needed a survey on */
    char first_key[64], first_process[64];
    size_t rows, skipped;
    double origin_s, days_s, last_t, last_gap_s;
    double last_day_first_s; /* the last time, if its date had the day first */
    int cell_count;
    char *cells[HEADER_MAX_CELLS];
    char copy[LINES_MAX_BYTES + 4];
    Lines lines;
};

Reader *reader_create(FILE *file, const ReaderOptions *options) {
    Reader *reader = must(calloc(1, sizeof *reader));
    reader->options = *options;
    reader->lines.file = file;
    return reader;
}

void reader_destroy(Reader **reader) {
    if (*reader)
        file_close_stream(&(*reader)->rest);
    free(*reader);
    *reader = NULL;
}

size_t reader_skipped(const Reader *reader) {
    return reader->skipped;
}

bool reader_has_left_out_children(const Reader *reader) {
    return reader->log.children > 0;
}

void reader_place_gpus(const Reader *reader, Monitor *monitor) {
    for (size_t i = monitor->gpu_count; i < reader->header.gpu_count; i++)
        monitor_place_gpu(monitor, reader->header.devices[i].text);
}

const char *reader_gpu_name(const Reader *reader, size_t place) {
    return reader->header.devices[place].text;
}

static char *copy_line(Reader *reader) {
    return memcpy(reader->copy, reader->lines.text, strlen(reader->lines.text) + 1);
}

static int find_header(Reader *reader, Error *error) {
    const ReaderOptions *options = &reader->options;
    char likeliest[200] = "";
    size_t likeliest_line = 1;
    int best = -1, r;
    while (reader->lines.number < MAX_LINES_ABOVE_HEADER && (r = lines_next(&reader->lines, error)) != 0) {
        r = r < 0 ? r : tool_log_recognise(&reader->log, copy_line(reader), options, error);
        if (r > 0) {
            reader->header = (Header){.separator = ' ',
                                      .names = {"time", options->memory_column ?: "memory"},
                                      .unit = {1, options->memory_unit_bytes ?: reader->log.unit_bytes}};
            return 1;
        }
        r = r < 0 ? r : header_parse(reader->lines.text, options, &reader->header, error);
        if (r < 0 || r == HEADER_FOUND)
            return r < 0 ? r : 0;
        if (r > best && *text_trim(reader->lines.text)) {
            best = r;
            likeliest_line = reader->lines.number;
            text_copy_utf8(likeliest, sizeof likeliest, reader->lines.text);
        }
    }
    reader->lines.number = likeliest_line;
    if (best < 0)
        return error_set(error, -ENODATA, "the file is empty");
    return error_set(error, -EBADMSG,
                     "no header has the columns '%.60s' and '%.60s' (this line is '%s'); name yours with "
                     "--time-column and --mem-column",
                     options->time_column ?: row_columns[COLUMN_TIME].name,
                     options->memory_column ?: row_columns[COLUMN_MEMORY].name, likeliest);
}

static bool is_missing(const char *cell) {
    static const char *const words[] = {"",   "-",   "N/A",  "[N/A]", "#N/A",
                                        "NA", "nan", "null", "none",  "[Not Supported]"};
    return !isdigit((unsigned char)*cell) && text_find(cell, words, COUNT_OF(words)) >= 0;
}

static int place_of(const Reader *reader, int column) {
    int of_gpus = column - ROW_COLUMNS;
    return of_gpus < 0 ? reader->header.place[column]
                       : reader->header.gpu_place[of_gpus / GPU_COLUMNS][of_gpus % GPU_COLUMNS];
}

static const char *cell_at(const Reader *reader, int place) {
    return place >= 0 && place < reader->cell_count ? reader->cells[place] : "";
}

static int number_columns(const Reader *reader) {
    return ROW_COLUMNS + (int)reader->header.gpu_count * GPU_COLUMNS;
}

/* Once the whole table has been seen. Nobody counts thousandths of a kibibyte, or thousands of gibibytes. */
static int choose_decimal_mark(const Reader *reader, int column, double unit) {
    int mark = reader->marks[column].doubtful, of_column = marks_conclude(&reader->marks[column]), of_file = 0;
    bool is_whole = column == COLUMN_MEMORY ? unit <= KIB : column >= ROW_COLUMNS || row_columns[column].decimals == 0;
    if (of_column || is_whole)
        return of_column ?: marks_other(mark);
    for (int other = 0; other < number_columns(reader); other++)
        of_file = of_file ?: marks_conclude(&reader->marks[other]);
    bool is_usual = (mark == ',') == (reader->header.separator == ';');
    return of_file ?: is_usual || (column == COLUMN_MEMORY && unit >= GIB) ? mark : 0;
}

/* Sets `ret_unit` as cell_number returns it. */
static int parse_number(Reader *reader, int column, const char *cell, double *ret, const char **ret_unit,
                        Error *error) {
    Marks *marks = &reader->marks[column];
    int doubtful = reader->log.tool ? 0 : marks_note(marks, cell);
    int decimal = reader->options.decimal_mark ?: marks->decimal;
    if (doubtful && !decimal && !reader->rest)
        return NEEDS_SURVEY;
    *ret_unit = cell_number(cell, ret);
    if (!doubtful || !*ret_unit)
        return 0;
    double unit = column != COLUMN_MEMORY ? 1 : **ret_unit ? size_unit_bytes(*ret_unit) : reader->header.unit[column];
    decimal = decimal ?: choose_decimal_mark(reader, column, unit);
    if (!decimal)
        return error_set(error, -EBADMSG,
                         "'%.60s' could be %g or %.0f, and no other cell says which; give --decimal-mark '%c' or '%c'",
                         cell, *ret, 1000 * *ret, doubtful, marks_other(doubtful));
    *ret = decimal == doubtful ? *ret : round(1000 * *ret);
    return 0;
}

/* "1/2/2026" is read either way. Where the date changes, the reading with the smaller step forward holds. */
static void follow_date(Reader *reader, const char *cell, double t) {
    double day_first_s = t;
    cell_clock(cell, true, &day_first_s);
    double gap_s = t - reader->origin_s - reader->last_t, other_gap_s = day_first_s - reader->last_day_first_s;
    if (reader->rows > 0 && other_gap_s >= 0 && (gap_s < 0 || other_gap_s < gap_s))
        reader->origin_s += gap_s - other_gap_s;
    reader->last_day_first_s = day_first_s;
}

static int parse_time(Reader *reader, const char *cell, double *ret_t, Error *error) {
    double t;
    ClockForm form = strchr(cell, ':') ? cell_clock(cell, false, &t) : CLOCK_NONE;
    if (form == CLOCK_NONE) {
        const char *unit;
        int r = parse_number(reader, COLUMN_TIME, cell, &t, &unit, error);
        if (r < 0)
            return r;
        double unit_s = !unit ? 0 : *unit ? duration_unit_seconds(unit) : reader->header.unit[COLUMN_TIME];
        if (unit_s == 0 || fabs(t * unit_s) > 1e11)
            return error_set(error, -EBADMSG, "'%.60s' is not a time: seconds, or a date and time of day%s", cell,
                             unit_s == 0 ? "" : "; if it counts milliseconds, add --time-unit ms");
        t *= unit_s;
    } else if (form == CLOCK_DATED && strchr(cell, '/')) {
        follow_date(reader, cell, t);
    }
    if (reader->rows == 0 && (form != CLOCK_NONE || t > EPOCH_LIKE_S))
        reader->origin_s = t;
    t += reader->days_s - reader->origin_s;
    if (form == CLOCK_OF_DAY && t < reader->last_t - DAY_S / 2) { /* midnight */
        reader->days_s += DAY_S;
        t += DAY_S;
    }
    t = round(t * 1e6) / 1e6;
    if (reader->rows > 0 && t < reader->last_t)
        return error_set(error, -EBADMSG, "the time '%.60s' is earlier than the one before; sort the rows by time",
                         cell);
    *ret_t = t;
    return 0;
}

static int parse_amount(Reader *reader, int column, const char *cell, double *ret, Error *error) {
    const Header *header = &reader->header;
    const char *unit;
    double value;
    *ret = NAN;
    int r = is_missing(cell) ? 1 : parse_number(reader, column, cell, &value, &unit, error);
    if (r != 0)
        return r < 0 ? r : 0;
    double factor = !unit                     ? 0
                    : !*unit                  ? column < ROW_COLUMNS ? header->unit[column] : KIB
                    : column == COLUMN_MEMORY ? size_unit_bytes(unit)
                                              : 0;
    if (unit && !*unit && factor == 0)
        return error_set(error, -EBADMSG, "'%.60s' has no unit, nor has its column; give one, as in --mem-unit MiB",
                         cell);
    *ret = value * factor;
    if (factor > 0 && value >= 0 && *ret <= 1e19)
        return 0;
    int of_gpus = column - ROW_COLUMNS;
    if (of_gpus >= 0)
        return error_set(error, -EBADMSG, "'%.60s' in column '" GPU_COLUMN_PREFIX "%s%s' is not a number of KiB", cell,
                         header->devices[of_gpus / GPU_COLUMNS].text, gpu_column_suffixes[of_gpus % GPU_COLUMNS]);
    return error_set(error, -EBADMSG, "'%.60s' in column '%.60s' is not %s", cell, header->names[column],
                     column == COLUMN_MEMORY ? "an amount of memory" : "a count");
}

/* Returns 1 if it is the same as in the first row. */
static int check_same(Reader *reader, char first[static 64], const char *title, const char *key, Error *error) {
    if (reader->rows == 0)
        snprintf(first, 64, "%s", key);
    if (strncmp(key, first, 63) == 0)
        return 1;
    return error_set(error, -EBADMSG, "the rows are of several %s; choose one, as in --where %s=%s",
                     strcasecmp(title, "pid") == 0 ? "processes" : "devices", title, first);
}

static bool is_rest_of_time(const char *before, const char *cell) {
    const char *mark = strpbrk(before, "-/.");
    bool is_date = isdigit((unsigned char)*before) && !strchr(before, ':') && mark && strchr(mark + 1, *mark);
    return (is_date && isdigit((unsigned char)*cell) && strchr(cell, ':')) ||
           (strchr(before, ':') && (strcasecmp(cell, "AM") == 0 || strcasecmp(cell, "PM") == 0));
}

static bool is_rest_of_value(const char *before, const char *cell) {
    return is_rest_of_time(before, cell) || (isdigit((unsigned char)*before) && size_unit_bytes(cell) > 0);
}

/* Returns 0 for a line that holds no sample, or one of another series. */
static int split_row(Reader *reader, Error *error) {
    const Header *header = &reader->header;
    int count = cells_split(copy_line(reader), header->separator, reader->cells, HEADER_MAX_CELLS);
    if (count < 0)
        return error_set(error, -EBADMSG, "a quote is not closed");
    while (count > 0 && !*reader->cells[count - 1])
        count--;
    /* A spreadsheet's #N/A or #VALUE! is a fault, and not a comment. */
    const char *first = count > 0 ? reader->cells[0] : "#";
    if (first[0] == '#' && !(isupper((unsigned char)first[1]) && strpbrk(first, "/!?") && count > 1))
        return 0;
    if (header->separator == ' ' && count > header->cell_count)
        count = cells_join(reader->cells, count, is_rest_of_value);
    reader->cell_count = count;
    for (int i = 0; i < count && i <= header->place[COLUMN_TIME]; i++)
        if (header_is_titled(reader->cells[i], header->names[COLUMN_TIME]))
            return 0; /* the header again, where a log was appended to */
    if (count > header->cell_count)
        return error_set(error, -EBADMSG, "%d cells, but the header has %d; is '%c' also used inside numbers?", count,
                         header->cell_count, header->separator);
    if (header->separator == ' ' && count < header->cell_count && count > header->place[COLUMN_MEMORY] &&
        header->place[COLUMN_MEMORY] + header->place[COLUMN_TIME] > 1)
        return error_set(error, -EBADMSG,
                         "%d cells, but the header has %d; with blanks between them, no cell may be empty and no title "
                         "may have a blank",
                         count, header->cell_count);
    return !reader->options.key_value || strcasecmp(cell_at(reader, header->key_place), reader->options.key_value) == 0;
}

static int check_one_gpu(Reader *reader, double t, Error *error) {
    double gap_s = t - reader->last_t, last_gap_s = reader->last_gap_s;
    reader->last_gap_s = gap_s;
    if (reader->rows < 2 ||
        !(last_gap_s < MAX_BURST_S && gap_s > MIN_PAUSE_FACTOR * fmax(last_gap_s, MAX_BURST_S / 4)) ||
        reader->rows > MONITOR_MAX_GPUS)
        return 0;
    return error_set(error, -EBADMSG,
                     "the rows seem to be of several GPUs, and no column says which; log `index` too, and give --where "
                     "index=0");
}

static int parse_row(Reader *reader, Row *row, Error *error) {
    const Header *header = &reader->header;
    int r = split_row(reader, error);
    if (r > 0 && header->key_place >= 0 && !reader->options.key_value)
        r = check_same(reader, reader->first_key, header->key_title, cell_at(reader, header->key_place), error);
    if (r <= 0)
        return r;
    r = parse_time(reader, cell_at(reader, header->place[COLUMN_TIME]), &row->t, error);
    for (int column = COLUMN_MEMORY, of_gpus; r >= 0 && column < number_columns(reader); column++) {
        double *value = (of_gpus = column - ROW_COLUMNS) < 0
                            ? row_cell(row, column)
                            : row_gpu_cell(row, (size_t)of_gpus / GPU_COLUMNS, of_gpus % GPU_COLUMNS);
        r = parse_amount(reader, column, cell_at(reader, place_of(reader, column)), value, error);
    }
    if (r >= 0 && header->is_of_nvidia_smi && header->key_place < 0)
        r = check_one_gpu(reader, row->t, error);
    reader->skipped += r >= 0 && isnan(row->memory);
    return r < 0 ? r : !isnan(row->memory);
}

static int parse_tool_row(Reader *reader, Row *row, Error *error) {
    ToolRow found;
    int r = tool_log_split(&reader->log, copy_line(reader), &reader->options, &found, error);
    if (r <= 0 || (found.where && strcasecmp(found.where, reader->options.key_value) != 0))
        return r < 0 ? r : 0;
    for (int column = COLUMN_MEMORY; column < ROW_COLUMNS; column++)
        *row_cell(row, column) = NAN;
    if (found.process)
        r = check_same(reader, reader->first_process, "PID", found.process, error);
    if (r >= 0 && found.time)
        r = parse_time(reader, found.time, &row->t, error);
    if (r >= 0 && found.time)
        r = parse_amount(reader, COLUMN_MEMORY, found.memory, &row->memory, error);
    reader->skipped += r >= 0 && isnan(row->memory);
    return r < 0 ? r : !isnan(row->memory);
}

/* Notes the marks in all that is left, and goes back to this row. It is copied, since it may come from a pipe. */
static int survey(Reader *reader, Error *error) {
    size_t number = reader->lines.number;
    if (!(reader->rest = tmpfile()))
        return error_set(error, -EIO, "no temporary file can be made: %s", strerror(errno));
    Error ignored;
    int r = 1;
    for (; r > 0; r = lines_next(&reader->lines, error)) {
        fprintf(reader->rest, "%s\n", reader->lines.text);
        for (int column = split_row(reader, &ignored) > 0 ? number_columns(reader) : 0; column-- > 0;)
            if (!strchr(cell_at(reader, place_of(reader, column)), ':'))
                marks_note(&reader->marks[column], cell_at(reader, place_of(reader, column)));
    }
    if (r < 0 || fflush(reader->rest) != 0)
        return r < 0 ? r : error_set(error, -EIO, "a temporary file cannot be written: %s", strerror(errno));
    rewind(reader->rest);
    reader->lines.file = reader->rest;
    reader->lines.number = number - 1;
    reader->lines.encoding = ENCODING_BYTES;
    return 0;
}

int reader_next(Reader *reader, Row *ret_row, Error *error) {
    Row row = {0};
    int r = reader->header.separator ? 0 : find_header(reader, error);
    if (r > 0) /* the line by which a tool's log is known may be its first sample */
        r = parse_tool_row(reader, &row, error);
    while (r == 0) {
        r = lines_next(&reader->lines, error);
        if (r == 0)
            return reader->rows > 0 ? 0 : error_set(error, -ENODATA, "there is a header, but no sample below it");
        if (r > 0)
            r = (reader->log.tool ? parse_tool_row : parse_row)(reader, &row, error);
        if (r == NEEDS_SURVEY)
            r = survey(reader, error);
    }
    if (r < 0)
        return error_set(error, r, "line %zu: %s", reader->lines.number, error->text);
    reader->rows++;
    reader->last_t = row.t;
    *ret_row = row;
    return 1;
}
