#include "trace/series.h"

/* Writes the lowest and the highest of `count` rows to `pair`, in the order of their times. */
static void keep_extremes(const Row *rows, size_t count, Row *pair) {
    size_t lowest = 0, highest = count - 1;
    for (size_t i = 0; i < count; i++) {
        lowest = rows[i].memory < rows[lowest].memory ? i : lowest;
        highest = rows[i].memory > rows[highest].memory ? i : highest;
    }
    Row first = rows[lowest < highest ? lowest : highest], second = rows[lowest < highest ? highest : lowest];
    pair[0] = first;
    pair[1] = second;
}

void series_add(Series *series, const Row *row) {
    if (!series->rows)
        series->rows = must(calloc(SERIES_MOST_ROWS + 1, sizeof(Row)));
    if (series->pending == series->stretch && series->count == SERIES_MOST_ROWS) {
        for (size_t i = 0; i < series->count; i += 4)
            keep_extremes(series->rows + i, 4, series->rows + i / 2);
        series->count /= 2;
        series->pending = series->stretch = series->stretch ? 2 * series->stretch : 4;
    }
    series->rows[series->count++] = *row;
    if (series->stretch == 0)
        return;
    series->pending = series->pending % series->stretch + 1;
    if (series->pending > 2) {
        Row *last = series->rows + series->count - 3;
        keep_extremes(last, 3, last);
        series->count--;
    }
}

void series_finish(Series *series) {
    free(series->rows);
    *series = (Series){0};
}

char *series_to_csv(const Series *series) {
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    row_write_header(out);
    for (size_t i = 0; i < series->count; i++)
        row_write(out, series->rows[i]);
    fclose(out);
    return must(text);
}
