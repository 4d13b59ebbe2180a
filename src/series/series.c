#include "series/series.h"

#include <string.h>

#include "base/macros.h"

/* All the rows of a busy job take about 32 KiB, so a daemon has room for them up to 250 jobs. */
#define SHARED_BYTES (8 * MIB)
#define MIN_BYTES (14 * KIB)
#define MIN_BYTES_PER_GPU (6 * KIB)
#define MIN_ROWS 16

/* What it takes to choose among the rows. */
typedef struct Outline {
    size_t count;
    double times[SERIES_MAX_ROWS], weights[SERIES_MAX_ROWS];
    bool keep[SERIES_MAX_ROWS];
} Outline;

static Outline *outline_create(const Series *series) {
    Outline *outline = must(calloc(1, sizeof *outline));
    FOR_EACH_PACKED_ROW (cursor, &series->packed) {
        Row row = packed_rows_row(&cursor);
        double weight = fmax(row.memory, 0);
        for (size_t i = 0; i < row.gpu_count; i++)
            weight += fmax(row.gpus[i].held, 0) + fmax(row.gpus[i].allocated, 0);
        outline->times[outline->count] = row.t;
        outline->weights[outline->count++] = weight;
    }
    return outline;
}

/* Cuts the rows from `first` to `end` into intervals of equal time, keeps the lowest and highest row of each, and
 * returns how many have any. */
static size_t keep_extremes(Outline *outline, size_t first, size_t end, double origin_t, double interval_s) {
    const double *times = outline->times, *weights = outline->weights;
    size_t intervals = 0;
    for (size_t next; first < end; first = next, intervals++) {
        double end_t = origin_t + (floor((times[first] - origin_t) / interval_s) + 1) * interval_s;
        for (next = first + 1; next < end && !(times[next] >= end_t);)
            next++;
        size_t lowest = first, highest = next - 1;
        for (size_t i = first; i < next; i++) {
            outline->keep[i] = false;
            lowest = weights[i] < weights[lowest] ? i : lowest;
            highest = weights[i] > weights[highest] ? i : highest;
        }
        outline->keep[lowest] = outline->keep[highest] = true;
    }
    return intervals;
}

/* The newest quarter stays, and the rest shrinks to half of the whole or less. Intervals are powers of two, so rows
 * that have been thinned once are left alone until the interval doubles. */
static void thin(Series *series) {
    AUTO_FREE Outline *outline = outline_create(series);
    size_t quarter = outline->count / 4, older = outline->count - quarter;
    for (int power = -6; keep_extremes(outline, 0, older, 0, ldexp(1, power)) > quarter;)
        power++;
    memset(outline->keep + older, true, quarter);
    packed_rows_filter(&series->packed, outline->keep);
}

void series_add(Series *series, const Row *row) {
    const PackedRows *packed = &series->packed;
    if (packed->count == SERIES_MAX_ROWS ||
        (series->max_bytes && packed->size >= series->max_bytes && packed->count >= MIN_ROWS))
        thin(series);
    packed_rows_add(&series->packed, row);
}

void series_share_room(Series *series, size_t count) {
    series->max_bytes = (size_t)fmax(SHARED_BYTES / fmax((double)count, 1),
                                     MIN_BYTES + MIN_BYTES_PER_GPU * (double)series->packed.gpu_count);
}

void series_finish(Series *series) {
    packed_rows_finish(&series->packed);
}

static Outline *choose_rows(const Series *series, SeriesWindow window) {
    Outline *outline = outline_create(series);
    size_t first = 0, end;
    while (first < outline->count && outline->times[first] < window.from_s)
        first++;
    for (end = first; end < outline->count && outline->times[end] <= window.to_s; end++)
        outline->keep[end] = true;
    if (end - first > window.max_rows) {
        size_t intervals = window.max_rows / 2;
        double span_s = outline->times[end - 1] - outline->times[first] + 0.01; /* the last row is within it */
        keep_extremes(outline, first, end, outline->times[first], span_s / (double)intervals);
    }
    return outline;
}

char *series_to_csv(const Series *series, const Monitor *monitor, SeriesWindow window) {
    AUTO_FREE Outline *outline = choose_rows(series, window);
    char *text;
    size_t size, index = 0;
    FILE *out = must(open_memstream(&text, &size));
    row_write_header(out, monitor);
    FOR_EACH_PACKED_ROW (cursor, &series->packed)
        if (outline->keep[index++])
            row_write(out, packed_rows_row(&cursor), monitor);
    fclose(out);
    return must(text);
}

void series_from_csv(Series *series, Monitor *monitor, const char *csv) {
    AUTO_FREE char *copy = must(strdup(csv ?: ""));
    char *rest = copy;
    RowLayout layout;
    if (!row_parse_header(strsep(&rest, "\n"), monitor, &layout))
        return;
    for (Row row; rest && row_parse(strsep(&rest, "\n"), &layout, &row);)
        if (!isnan(row.memory))
            series_add(series, &row);
}
