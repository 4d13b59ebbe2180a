#include "series/window_growth.h"

#include "detect/stats.h"

#define BLOCKS 8
/* A daemon that is killed loses the samples that it had not stored, which are a third of the run at most. */
#define MAX_EMPTY_BLOCKS 3
/* The rises of an even climb are within this factor of its last. */
#define LATE_SPREAD 3.0

static double running_t(const Row *row) {
    return row->t - fmax(row->held_s, 0);
}

/* The first number may be that of a resumed job, and a lower one starts over. */
static double steps_since(double *last, double step) {
    double taken = !(step > 0) ? 0 : *last == 0 ? 1 : step >= *last ? step - *last : step;
    *last = step > 0 ? step : *last;
    return taken;
}

Course course_of(const Series *series, double warm_steps) {
    Course course = {.first_step_t = NAN, .last_step_t = NAN, .warm_t = INFINITY};
    double last = 0;
    FOR_EACH_PACKED_ROW (cursor, &series->packed) {
        Row row = packed_rows_row(&cursor);
        double taken = steps_since(&last, row.step);
        course.end_t = running_t(&row);
        course.steps += taken;
        if (taken > 0) {
            course.first_step_t = fmin(course.first_step_t, course.end_t);
            course.last_step_t = course.end_t;
        }
        if (course.steps >= warm_steps)
            course.warm_t = fmin(course.warm_t, course.end_t);
    }
    return course;
}

Window window_of(const Series *series, double start_t, double end_t) {
    Window window = {series, start_t, end_t, 0, 0};
    double last = 0, last_t = -INFINITY;
    FOR_EACH_PACKED_ROW (cursor, &series->packed) {
        Row row = packed_rows_row(&cursor);
        double taken = steps_since(&last, row.step);
        if (last_t >= start_t && running_t(&row) <= end_t) {
            window.steps += taken;
            window.stepping_s += running_t(&row) - last_t;
        }
        last_t = running_t(&row);
    }
    return window;
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double value_of(Row *row, int column) {
    if (column < 0)
        return column == OF_HOST ? row->memory : row->descriptors;
    /* Tensors tell more than the pool around them. */
    return isnan(*row_gpu_cell(row, (size_t)column, 1)) ? *row_gpu_cell(row, (size_t)column, 0)
                                                        : *row_gpu_cell(row, (size_t)column, 1);
}

/* The lowest quarter of a block is beneath its spikes, and above its false dips. */
static double floor_of(const Window *window, int column, int block) {
    double values[SERIES_MAX_ROWS], width = window_seconds(window) / BLOCKS, from_t = window->start_t + block * width;
    size_t count = 0;
    FOR_EACH_PACKED_ROW (cursor, &window->series->packed) {
        Row row = packed_rows_row(&cursor);
        double t = running_t(&row);
        if (t >= from_t && t < from_t + width && !isnan(values[count] = value_of(&row, column)))
            count++;
    }
    qsort(values, count, sizeof *values, by_value);
    return count ? values[count / 4] : NAN;
}

/* An empty block takes its place on the line between its neighbours. */
static bool fill_gaps(double floors[BLOCKS]) {
    int empty = 0;
    for (int i = 1; i < BLOCKS - 1; i++) {
        int next = i;
        while (next < BLOCKS - 1 && isnan(floors[next]))
            next++;
        empty += next > i;
        floors[i] = next > i ? floors[i - 1] + (floors[next] - floors[i - 1]) / (next - i + 1) : floors[i];
    }
    return empty <= MAX_EMPTY_BLOCKS && !isnan(floors[0]) && !isnan(floors[BLOCKS - 1]);
}

/* One rise alone is a one-off step, and a climb to where it has been before is a tooth. */
static void find_late_climb(const Window *window, const double floors[BLOCKS], Growth *growth) {
    int last = BLOCKS - 1, first = last - 1;
    double last_rise = floors[last] - floors[first], highest = -INFINITY;
    for (; first > 0 && last_rise > 0; first--) {
        double rise = floors[first] - floors[first - 1];
        if (rise < last_rise / LATE_SPREAD || rise > last_rise * LATE_SPREAD)
            break;
    }
    for (int i = 0; i <= first; i++)
        highest = fmax(highest, floors[i]);
    if (last - first < 2 || floors[last] - highest < (floors[last] - floors[first]) / 2)
        return;
    growth->late_amount = floors[last] - highest;
    growth->late_rate = (floors[last] - floors[first]) / (last - first) * BLOCKS / window_seconds(window);
    growth->late_s = (last - first + 1) * window_seconds(window) / BLOCKS;
}

Growth window_growth(const Window *window, int column) {
    double places[BLOCKS], floors[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        places[i] = i;
        floors[i] = floor_of(window, column, i);
    }
    if (!fill_gaps(floors))
        return (Growth){.amount = NAN};
    /* A one-off step is in one third at most, and a cache that has filled is not in the last. */
    double slope = stats_slope(places, floors, BLOCKS).value;
    double thirds[] = {floors[2] - floors[0], floors[5] - floors[2], floors[7] - floors[5]};
    Growth growth = {.amount = slope * BLOCKS,
                     .is_sustained = fmin(thirds[0], fmin(thirds[1], thirds[2])) > 0.6 * slope && slope > 0};
    find_late_climb(window, floors, &growth);
    return growth;
}

double series_highest_since(const Series *series, double from_t, int column) {
    double highest = NAN;
    FOR_EACH_PACKED_ROW (cursor, &series->packed) {
        Row row = packed_rows_row(&cursor);
        if (running_t(&row) >= from_t)
            highest = fmax(highest, column == OF_HOST ? row.memory : *row_gpu_cell(&row, (size_t)column, 0));
    }
    return highest;
}
