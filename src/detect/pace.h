/* How fast a value is moving right now, from readings that may come many times a second. */
#pragma once

#define PACE_MARKS 32

typedef struct Pace {
    struct {
        double t, value;
    } marks[PACE_MARKS], last;
    unsigned long count;
} Pace;

void pace_add(Pace *pace, double t, double value);

/* Takes in that the value had moved by `amount` unseen, evenly since `since_t`, so that it does not pass for a leap. */
void pace_correct(Pace *pace, double amount, double since_t, double now_t);

/* Change per second over the last `span_s` (up to 1.5 s) or `min_marks` readings, whichever is longer. */
double pace_rate(const Pace *pace, double span_s, unsigned min_marks);

/* Over the last tenth of a second, and over the last second. */
double pace_latest_rate(const Pace *pace);
double pace_recent_rate(const Pace *pace);
