#include "trace/series.h"

#include <math.h>
#include <string.h>

#include "base/macros.h"

static size_t size_of_row(size_t gpu_count) {
    return offsetof(Row, gpus) + gpu_count * sizeof(GpuFigures);
}

Row series_row(const Series *series, size_t index) {
    Row row = {0};
    memcpy(&row, series->rows + index * size_of_row(series->gpu_count), size_of_row(series->gpu_count));
    return row;
}

static void put_row(Series *series, size_t index, const Row *row) {
    memcpy(series->rows + index * size_of_row(series->gpu_count), row, size_of_row(series->gpu_count));
}

static void widen(Series *series, size_t gpu_count) {
    Series wider = *series;
    wider.gpu_count = gpu_count;
    wider.rows = must(calloc(SERIES_MOST_ROWS + 1, size_of_row(gpu_count)));
    for (size_t i = 0; i < series->count; i++) {
        Row row = series_row(series, i);
        put_row(&wider, i, &row);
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

/* Writes the lowest and the highest of up to four rows to two places, in the order of their times. */
static void keep_extremes(Series *series, size_t first, size_t count, size_t target) {
    Row rows[4];
    for (size_t i = 0; i < count; i++)
        rows[i] = series_row(series, first + i);
    size_t lowest = 0, highest = count - 1;
    for (size_t i = 0; i < count; i++) {
        lowest = weight(&rows[i]) < weight(&rows[lowest]) ? i : lowest;
        highest = weight(&rows[i]) > weight(&rows[highest]) ? i : highest;
    }
    put_row(series, target, &rows[lowest < highest ? lowest : highest]);
    put_row(series, target + 1, &rows[lowest < highest ? highest : lowest]);
}

void series_add(Series *series, const Row *row) {
    if (!series->rows || row->gpu_count > series->gpu_count)
        widen(series, row->gpu_count);
    if (series->pending == series->stretch && series->count == SERIES_MOST_ROWS) {
        for (size_t i = 0; i < series->count; i += 4)
            keep_extremes(series, i, 4, i / 2);
        series->count /= 2;
        series->pending = series->stretch = series->stretch ? 2 * series->stretch : 4;
    }
    put_row(series, series->count++, row);
    if (series->stretch == 0)
        return;
    series->pending = series->pending % series->stretch + 1;
    if (series->pending > 2) {
        keep_extremes(series, series->count - 3, 3, series->count - 3);
        series->count--;
    }
}

void series_finish(Series *series) {
    free(series->rows);
    *series = (Series){0};
}

char *series_to_csv(const Series *series, const Monitor *monitor) {
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    row_write_header(out, monitor);
    for (size_t i = 0; i < series->count; i++)
        row_write(out, series_row(series, i), monitor);
    fclose(out);
    return must(text);
}
