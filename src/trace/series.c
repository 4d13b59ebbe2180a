#include "trace/series.h"

#include <string.h>

#include "base/file.h"
#include "trace/reader.h"

#define MOST_OLDER (SERIES_MOST_ROWS - SERIES_RECENT_ROWS)

#define GROWTH_ROWS 32

/* Seven digits will do for all but these three. */
typedef struct Packed {
    double t, step, memory;
    float held_s, workers, shared, swapped, processes, descriptors, cpu_s, faults;
    float gpus[]; /* GPU_COLUMNS for each */
} Packed;

static size_t size_of_row(size_t gpu_count) {
    return sizeof(Packed) + (gpu_count * GPU_COLUMNS + 1) / 2 * sizeof(double);
}

static Packed *packed_at(const Series *series, size_t slot) {
    return (Packed *)((char *)series->rows + slot * size_of_row(series->gpu_count));
}

static Row get_row(const Series *series, size_t slot) {
    const Packed *packed = packed_at(series, slot);
    Row row = {.t = packed->t,
               .held_s = packed->held_s,
               .memory = packed->memory,
               .workers = packed->workers,
               .shared = packed->shared,
               .swapped = packed->swapped,
               .processes = packed->processes,
               .descriptors = packed->descriptors,
               .cpu_s = packed->cpu_s,
               .faults = packed->faults,
               .step = packed->step};
    for (size_t i = 0; i < series->gpu_count * GPU_COLUMNS; i++)
        *row_gpu_cell(&row, i / GPU_COLUMNS, (int)(i % GPU_COLUMNS)) = packed->gpus[i];
    return row;
}

static void put_row(Series *series, size_t slot, const Row *row) {
    if (slot >= series->capacity) {
        series->capacity = slot + GROWTH_ROWS;
        series->rows = must(reallocarray(series->rows, series->capacity, size_of_row(series->gpu_count)));
    }
    Packed *packed = packed_at(series, slot);
    Row whole = *row;
    *packed = (Packed){row->t,
                       row->step,
                       row->memory,
                       (float)row->held_s,
                       (float)row->workers,
                       (float)row->shared,
                       (float)row->swapped,
                       (float)row->processes,
                       (float)row->descriptors,
                       (float)row->cpu_s,
                       (float)row->faults};
    for (size_t i = 0; i < series->gpu_count * GPU_COLUMNS; i++)
        packed->gpus[i] = (float)*row_gpu_cell(&whole, i / GPU_COLUMNS, (int)(i % GPU_COLUMNS));
}

static size_t slot_of(const Series *series, size_t index) {
    return index < series->older_count ? SERIES_RECENT_ROWS + index
                                       : (series->added - (series->count - index)) % SERIES_RECENT_ROWS;
}

Row series_row(const Series *series, size_t index) {
    return get_row(series, slot_of(series, index));
}

static double time_of(const Series *series, size_t index) {
    return packed_at(series, slot_of(series, index))->t;
}

/* The first row from that time on, or the count if there is none. */
static size_t first_from(const Series *series, double t) {
    size_t low = 0, high = series->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (time_of(series, middle) < t)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t series_index_at(const Series *series, double share) {
    size_t last = series->count - 1,
           index = first_from(series, time_of(series, 0) * (1 - share) + time_of(series, last) * share);
    return index < last ? index : last;
}

static void widen(Series *series, size_t gpu_count) {
    Series wider = *series;
    wider.gpu_count = gpu_count;
    wider.rows = NULL;
    wider.capacity = 0;
    for (size_t slot = 0; slot < series->count; slot++) {
        Row row = get_row(series, slot);
        put_row(&wider, slot, &row);
    }
    free(series->rows);
    *series = wider;
}

static double weight(const Row *row) {
    double sum = fmax(row->memory, 0);
    for (size_t i = 0; i < row->gpu_count; i++)
        sum += fmax(row->gpus[i].held, 0) + fmax(row->gpus[i].allocated, 0);
    return sum;
}

/* The lowest and the highest of `count` rows from `first` on, in the order of their times. */
static void find_extremes(const Series *series, size_t first, size_t count, Row pair[2]) {
    Row lowest = series_row(series, first), highest = series_row(series, first + count - 1);
    for (size_t i = first; i < first + count; i++) {
        Row row = series_row(series, i);
        if (weight(&row) < weight(&lowest))
            lowest = row;
        if (weight(&row) > weight(&highest))
            highest = row;
    }
    pair[0] = lowest.t < highest.t ? lowest : highest;
    pair[1] = lowest.t < highest.t ? highest : lowest;
}

static void keep_extremes(Series *series, size_t first, size_t count, size_t target) {
    Row pair[2];
    find_extremes(series, first, count, pair);
    put_row(series, SERIES_RECENT_ROWS + target, &pair[0]);
    put_row(series, SERIES_RECENT_ROWS + target + 1, &pair[1]);
}

static void add_older(Series *series, const Row *row) {
    if (series->pending == series->stretch && series->older_count == MOST_OLDER) {
        for (size_t i = 0; i < MOST_OLDER; i += 4)
            keep_extremes(series, i, 4, i / 2);
        series->older_count /= 2;
        series->pending = series->stretch = series->stretch ? 2 * series->stretch : 4;
    }
    put_row(series, SERIES_RECENT_ROWS + series->older_count++, row);
    if (series->stretch == 0)
        return;
    series->pending = series->pending % series->stretch + 1;
    if (series->pending > 2) {
        keep_extremes(series, series->older_count - 3, 3, series->older_count - 3);
        series->older_count--;
    }
}

void series_add(Series *series, const Row *row) {
    if (row->gpu_count > series->gpu_count)
        widen(series, row->gpu_count);
    size_t slot = series->added % SERIES_RECENT_ROWS;
    if (series->added >= SERIES_RECENT_ROWS) {
        Row displaced = get_row(series, slot);
        add_older(series, &displaced);
    }
    put_row(series, slot, row);
    series->added++;
    series->count = series->older_count + (series->added < SERIES_RECENT_ROWS ? series->added : SERIES_RECENT_ROWS);
}

void series_finish(Series *series) {
    free(series->rows);
    *series = (Series){0};
}

/* The window is cut into equal times, and each gives two rows at most. */
static void write_thinned(FILE *out, const Series *series, const Monitor *monitor, size_t first, size_t end,
                          size_t most_rows) {
    size_t stretches = most_rows / 2;
    double start_t = time_of(series, first), span = time_of(series, end - 1) - start_t;
    for (size_t stretch = 1, next = first; first < end; stretch++, first = next) {
        while (next < end &&
               (stretch == stretches || time_of(series, next) < start_t + span * (double)stretch / (double)stretches))
            next++;
        Row pair[2];
        if (next == first)
            continue;
        find_extremes(series, first, next - first, pair);
        row_write(out, pair[0], monitor);
        if (pair[1].t > pair[0].t)
            row_write(out, pair[1], monitor);
    }
}

char *series_to_csv(const Series *series, const Monitor *monitor, SeriesWindow window) {
    char *text;
    size_t size, first = first_from(series, window.from_s),
                 end = first_from(series, fmax(nextafter(window.to_s, INFINITY), window.from_s));
    FILE *out = must(open_memstream(&text, &size));
    row_write_header(out, monitor);
    if (end - first > window.most_rows)
        write_thinned(out, series, monitor, first, end, window.most_rows);
    for (size_t i = first; end - first <= window.most_rows && i < end; i++)
        row_write(out, series_row(series, i), monitor);
    fclose(out);
    return must(text);
}

void series_from_csv(Series *series, Monitor *monitor, const char *csv) {
    AUTO_FCLOSE FILE *file = csv && *csv ? fmemopen((char *)csv, strlen(csv), "r") : NULL;
    AUTO_FREE Reader *reader = file ? reader_create(file, &(ReaderOptions){0}) : NULL;
    Error end;
    for (Row row; reader && reader_next(reader, &row, &end) > 0;) {
        reader_place_gpus(reader, monitor);
        series_add(series, &row);
    }
    /* Older rows that come back already thinned must not be thinned away by the rows that follow. */
    double interval_s =
        series->count > SERIES_RECENT_ROWS
            ? (time_of(series, series->count - 1) - time_of(series, series->older_count)) / SERIES_RECENT_ROWS
            : 0;
    double samples = interval_s > 0 ? 2 * (time_of(series, series->older_count) - time_of(series, 0)) / interval_s /
                                          (double)series->older_count
                                    : 0;
    if (samples >= 4 && series->older_count % 2 == 0)
        series->pending = series->stretch = (size_t)fmin(samples, 1e6);
}
