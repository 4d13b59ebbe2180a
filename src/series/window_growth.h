/* How much a finished run grew within a part of its time. Pure. Times leave out what it spent paused or throttled. */
#pragma once

#include "series/series.h"

/* Steps are counted from the first that was reported. */
typedef struct Course {
    double end_t, steps;
    double first_step_t, last_step_t; /* NAN if there is none */
    double warm_t;                    /* infinite if it never took that many */
} Course;

Course course_of(const Series *series, double warm_steps);

typedef struct Window {
    const Series *series;
    double start_t, end_t, steps;
    double stepping_s; /* between the samples that those steps were counted in */
} Window;

Window window_of(const Series *series, double start_t, double end_t);

static inline double window_seconds(const Window *window) {
    return fmax(window->end_t - window->start_t, 0);
}

typedef struct Growth {
    double amount;              /* at the slope of its floors; NAN if too many samples are missing */
    bool is_sustained;          /* all the way through */
    double late_amount, late_s; /* of an even climb, to new heights, that lasts to the end; 0 if there is none */
    double late_rate;           /* of that climb, a second */
} Growth;

/* `column` is a GPU's place, or one of these. */
enum { OF_HOST = -1, OF_DESCRIPTORS = -2 };
Growth window_growth(const Window *window, int column);

/* The most that it has held of the host or of a GPU. NAN if there is no such sample. */
double series_highest_since(const Series *series, double from_t, int column);
