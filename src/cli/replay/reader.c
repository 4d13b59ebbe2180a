#include "cli/replay/reader.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/lines.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/replay/cells.h"

#define MAX_CELLS 1024
#define MAX_LINES_ABOVE_HEADER 100
#define DAY_S 86400.0
/* Times beyond this are seconds since 1970, and are counted from the first row as timestamps are. */
#define EPOCH_LIKE_S 1e9

struct Reader {
    ReaderOptions options;
    char separator; /* 0 until the header is found */
    int header_cells;
    int place[ROW_COLUMNS]; /* the cell of each column, or -1 */
    double unit[ROW_COLUMNS];
    bool whole_numbers[ROW_COLUMNS];
    int gpu_place[MONITOR_MAX_GPUS][GPU_COLUMNS];
    DeviceName devices[MONITOR_MAX_GPUS];
    size_t gpu_count;
    int key_place; /* the cell that tells one series from another, or -1 */
    char key_title[64], first_key[64];
    size_t rows, skipped;
    double origin_s, days_s, last_t;
    char *cells[MAX_CELLS];
    char copy[LINES_MAX_BYTES + 4];
    Lines lines;
};

Reader *reader_create(FILE *file, const ReaderOptions *options) {
    Reader *reader = must(calloc(1, sizeof *reader));
    reader->options = *options;
    reader->lines.file = file;
    return reader;
}

size_t reader_skipped(const Reader *reader) {
    return reader->skipped;
}

void reader_place_gpus(const Reader *reader, Monitor *monitor) {
    for (size_t i = monitor->gpu_count; i < reader->gpu_count; i++)
        monitor_place_gpu(monitor, reader->devices[i].text);
}

const char *reader_gpu_name(const Reader *reader, size_t place) {
    return reader->devices[place].text;
}

static const char *wanted_name(const Reader *reader, int column) {
    const char *chosen = column == COLUMN_TIME     ? reader->options.time_column
                         : column == COLUMN_MEMORY ? reader->options.memory_column
                                                   : NULL;
    return chosen ?: row_columns[column].name;
}

/* "memory.used" names the column "memory.used [MiB]" too. */
static bool is_titled(const char *cell, const char *name) {
    size_t length = strlen(name);
    cell += strspn(cell, "# ");
    for (size_t i = 0; i < length; i++)
        if (tolower((unsigned char)cell[i]) != tolower((unsigned char)name[i]) && !(cell[i] == ' ' && name[i] == '_'))
            return false;
    cell += length + strspn(cell + length, " ");
    return !*cell || *cell == '[' || *cell == '(';
}

/* The unit that a title ends in: "used [MiB]", "Time (min)", "rss_kb". */
static double unit_in_title(const char *title, double (*lookup)(const char *)) {
    const char *end = title + strlen(title);
    while (end > title && (end[-1] == ']' || end[-1] == ')'))
        end--;
    const char *start = end;
    while (start > title && isalpha((unsigned char)start[-1]))
        start--;
    char word[16];
    snprintf(word, sizeof word, "%.*s", (int)(end - start), start);
    return start == title && end - start == 1 ? 0 : lookup(word);
}

/* Returns how many of the two required columns the line has, when split by `separator`. */
static int try_header(Reader *reader, char separator) {
    memcpy(reader->copy, reader->lines.text, strlen(reader->lines.text) + 1);
    reader->header_cells = cells_split(reader->copy, separator, reader->cells, MAX_CELLS);
    for (int column = 0; column < ROW_COLUMNS; column++) {
        reader->place[column] = -1;
        for (int i = reader->header_cells - 1; i >= 0; i--)
            if (is_titled(reader->cells[i], wanted_name(reader, column)))
                reader->place[column] = i;
    }
    return (reader->place[COLUMN_TIME] >= 0) + (reader->place[COLUMN_MEMORY] >= 0);
}

/* nvidia-smi logs all GPUs in turn, and their rows must not be read as one series. */
static int find_key(Reader *reader, Error *error) {
    static const char *const device_titles[] = {"uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id", "index"};
    const ReaderOptions *options = &reader->options;
    bool of_gpus = strchr(reader->cells[reader->place[COLUMN_MEMORY]], '[') != NULL;
    reader->key_place = -1;
    for (int i = 0; i < reader->header_cells && reader->key_place < 0; i++) {
        const char *title = reader->cells[i];
        if (options->key_column ? is_titled(title, options->key_column)
                                : of_gpus && text_find(title, device_titles, COUNT_OF(device_titles)) >= 0) {
            reader->key_place = i;
            text_copy_utf8(reader->key_title, sizeof reader->key_title, title);
        }
    }
    if (options->key_column && reader->key_place < 0)
        return error_set(error, -EBADMSG, "--where: the header has no column '%.60s'", options->key_column);
    return 0;
}

/* Returns whether the row is of the series that is being read. */
static int check_key(Reader *reader, const char *key, Error *error) {
    if (reader->options.key_value)
        return strcasecmp(key, reader->options.key_value) == 0;
    if (reader->rows == 0)
        snprintf(reader->first_key, sizeof reader->first_key, "%s", key);
    if (strncmp(key, reader->first_key, sizeof reader->first_key - 1) == 0)
        return 1;
    return error_set(error, -EBADMSG, "the rows are of several devices; choose one, as in --where %s=%s",
                     reader->key_title, reader->first_key);
}

/* Returns which of a GPU's columns the title names, or -1. */
static int parse_gpu_title(const char *title, DeviceName *ret_device) {
    size_t prefix = strlen(GPU_COLUMN_PREFIX);
    size_t length =
        strncasecmp(title, GPU_COLUMN_PREFIX, prefix) == 0 ? strspn(title + prefix, DEVICE_NAME_LETTERS) : 0;
    if (length == 0 || length >= sizeof ret_device->text)
        return -1;
    *ret_device = (DeviceName){""};
    for (size_t i = 0; i < length; i++)
        ret_device->text[i] = (char)tolower((unsigned char)title[prefix + i]);
    return text_find(title + prefix + length, gpu_column_suffixes, GPU_COLUMNS);
}

static int find_gpus(Reader *reader, Error *error) {
    memset(reader->gpu_place, -1, sizeof reader->gpu_place);
    for (int i = 0; i < reader->header_cells; i++) {
        DeviceName device;
        int column = i == reader->place[COLUMN_MEMORY] ? -1 : parse_gpu_title(reader->cells[i], &device);
        if (column < 0)
            continue;
        size_t place = 0;
        while (place < reader->gpu_count && strcmp(reader->devices[place].text, device.text) != 0)
            place++;
        if (place == MONITOR_MAX_GPUS)
            return error_set(error, -EBADMSG, "there are columns of more than %d GPUs", MONITOR_MAX_GPUS);
        reader->devices[place] = device;
        reader->gpu_place[place][column] = i;
        reader->gpu_count += place == reader->gpu_count;
    }
    return 0;
}

static int accept_header(Reader *reader, char separator, Error *error) {
    for (int column = 0; column < ROW_COLUMNS; column++) {
        reader->unit[column] = row_columns[column].unit;
        reader->whole_numbers[column] = row_columns[column].decimals == 0;
    }
    for (int column = COLUMN_TIME; column <= COLUMN_MEMORY; column++)
        for (int i = reader->place[column] + 1; i < reader->header_cells; i++)
            if (is_titled(reader->cells[i], wanted_name(reader, column)))
                return error_set(error, -EBADMSG, "two columns are called '%.60s'", wanted_name(reader, column));
    double time_unit = unit_in_title(reader->cells[reader->place[COLUMN_TIME]], duration_unit_seconds);
    double memory_unit = unit_in_title(reader->cells[reader->place[COLUMN_MEMORY]], size_unit_bytes);
    const ReaderOptions *options = &reader->options;
    reader->unit[COLUMN_TIME] = options->time_unit_s > 0 ? options->time_unit_s : time_unit > 0 ? time_unit : 1;
    reader->unit[COLUMN_MEMORY] = options->memory_unit_bytes > 0 ? options->memory_unit_bytes : memory_unit;
    /* Nobody counts thousandths of a kibibyte, so there "1,234" is a grouped number. Of a gibibyte, they do. */
    reader->whole_numbers[COLUMN_MEMORY] = reader->unit[COLUMN_MEMORY] > 0 && reader->unit[COLUMN_MEMORY] <= KIB;
    reader->separator = separator;
    int r = find_gpus(reader, error);
    return r < 0 ? r : find_key(reader, error);
}

static int find_header(Reader *reader, Error *error) {
    char likeliest[200] = "";
    size_t likeliest_line = 1;
    int best = -1, r;
    while (reader->lines.number < MAX_LINES_ABOVE_HEADER && (r = lines_next(&reader->lines, error)) != 0) {
        if (r < 0)
            return r;
        for (const char *separator = ",;\t| "; *separator; separator++) {
            int found = try_header(reader, *separator);
            if (found == 2)
                return accept_header(reader, *separator, error);
            int score = 2 * found + (*separator != ' ' && reader->header_cells > 1);
            if (score > best && *text_trim(reader->lines.text)) {
                best = score;
                likeliest_line = reader->lines.number;
                text_copy_utf8(likeliest, sizeof likeliest, reader->lines.text);
            }
        }
    }
    reader->lines.number = likeliest_line;
    if (best < 0)
        return error_set(error, -ENODATA, "the file is empty");
    return error_set(error, -EBADMSG,
                     "no header has the columns '%.60s' and '%.60s' (this line is '%s'); name yours with "
                     "--time-column and --mem-column",
                     wanted_name(reader, COLUMN_TIME), wanted_name(reader, COLUMN_MEMORY), likeliest);
}

static bool is_missing(const char *cell) {
    static const char *const words[] = {"",   "-",   "N/A",  "[N/A]", "#N/A",
                                        "NA", "nan", "null", "none",  "[Not Supported]"};
    return !isdigit((unsigned char)*cell) && text_find(cell, words, COUNT_OF(words)) >= 0;
}

static int parse_time(Reader *reader, const char *cell, double *ret_t, Error *error) {
    double t;
    ClockForm form = strchr(cell, ':') ? cell_clock(cell, &t) : CLOCK_NONE;
    if (form == CLOCK_NONE) {
        const char *unit = cell_number(cell, false, &t);
        double unit_s = !unit ? 0 : *unit ? duration_unit_seconds(unit) : reader->unit[COLUMN_TIME];
        if (unit_s == 0 || fabs(t * unit_s) > 1e11)
            return error_set(error, -EBADMSG, "'%.60s' is not a time: seconds, or a date and time of day%s", cell,
                             unit_s == 0 ? "" : "; if it counts milliseconds, add --time-unit ms");
        t *= unit_s;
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

static int parse_amount(const Reader *reader, int column, const char *cell, double *ret, Error *error) {
    double value;
    const char *unit = cell_number(cell, reader->whole_numbers[column], &value);
    double factor = !unit ? 0 : !*unit ? reader->unit[column] : column == COLUMN_MEMORY ? size_unit_bytes(unit) : 0;
    if (unit && !*unit && factor == 0)
        return error_set(error, -EBADMSG, "'%.60s' has no unit, nor has its column; give one, as in --mem-unit MiB",
                         cell);
    if (factor == 0 || value < 0 || value * factor > 1e19)
        return error_set(error, -EBADMSG, "'%.60s' in column '%.60s' is not %s", cell, wanted_name(reader, column),
                         column == COLUMN_MEMORY ? "an amount of memory" : "a count");
    *ret = value * factor;
    return 0;
}

static int parse_gpus(const Reader *reader, int cell_count, Row *row, Error *error) {
    for (size_t place = 0; place < reader->gpu_count; place++) {
        for (int column = 0; column < GPU_COLUMNS; column++) {
            int at = reader->gpu_place[place][column];
            const char *cell = at >= 0 && at < cell_count ? reader->cells[at] : "";
            double kib = NAN;
            const char *unit = is_missing(cell) ? "" : cell_number(cell, true, &kib);
            if (!unit || *unit || kib < 0 || kib > 1e16)
                return error_set(error, -EBADMSG,
                                 "'%.60s' in column '" GPU_COLUMN_PREFIX "%s%s' is not a number of KiB", cell,
                                 reader->devices[place].text, gpu_column_suffixes[column]);
            *row_gpu_cell(row, place, column) = kib * KIB;
        }
    }
    return 0;
}

/* Returns 0 for a line that holds no sample. */
static int parse_row(Reader *reader, Row *row, Error *error) {
    int count = cells_split(reader->lines.text, reader->separator, reader->cells, MAX_CELLS);
    if (count < 0)
        return error_set(error, -EBADMSG, "a quote is not closed");
    while (count > 0 && !*reader->cells[count - 1])
        count--;
    /* A spreadsheet's #N/A or #VALUE! is a fault, and not a comment. */
    const char *first = count > 0 ? reader->cells[0] : "#";
    if (first[0] == '#' && !(isupper((unsigned char)first[1]) && count > 1))
        return 0;
    if (count > reader->header_cells)
        return error_set(error, -EBADMSG, "%d cells, but the header has %d; is '%c' also used inside numbers?", count,
                         reader->header_cells, reader->separator);
    const char *cells[ROW_COLUMNS];
    for (int column = 0; column < ROW_COLUMNS; column++)
        cells[column] =
            reader->place[column] >= 0 && reader->place[column] < count ? reader->cells[reader->place[column]] : "";
    if (is_titled(cells[COLUMN_TIME], wanted_name(reader, COLUMN_TIME)))
        return 0; /* the header again, where a log was appended to */

    int r = reader->key_place < 0
                ? 1
                : check_key(reader, reader->key_place < count ? reader->cells[reader->key_place] : "", error);
    if (r <= 0)
        return r;
    r = parse_time(reader, cells[COLUMN_TIME], &row->t, error);
    for (int column = COLUMN_MEMORY; r >= 0 && column < ROW_COLUMNS; column++) {
        *row_cell(row, column) = NAN;
        if (*cells[column] && !is_missing(cells[column]))
            r = parse_amount(reader, column, cells[column], row_cell(row, column), error);
    }
    if (r >= 0)
        r = parse_gpus(reader, count, row, error);
    reader->skipped += r >= 0 && isnan(row->memory);
    return r < 0 ? r : !isnan(row->memory);
}

int reader_next(Reader *reader, Row *ret_row, Error *error) {
    Row row = {0};
    int r = reader->separator ? 0 : find_header(reader, error);
    while (r == 0) {
        r = lines_next(&reader->lines, error);
        if (r == 0)
            return reader->rows > 0 ? 0 : error_set(error, -ENODATA, "there is a header, but no sample below it");
        if (r > 0)
            r = parse_row(reader, &row, error);
    }
    if (r < 0)
        return error_set(error, r, "line %zu: %s", reader->lines.number, error->text);
    reader->rows++;
    reader->last_t = row.t;
    *ret_row = row;
    return 1;
}
