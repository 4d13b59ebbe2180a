#include "detect/pace.h"

#include <math.h>

#define MARK_SPACING_S 0.05
#define LATEST_S 0.1
#define RECENT_S 1.0
#define RECENT_MARKS 3

void pace_add(Pace *pace, double t, double value) {
    /* The newest reading is never a mark, so that every mark is some time back. */
    if (pace->count == 0)
        pace->marks[pace->count++] = pace->last = (typeof(pace->last)){t, value};
    else if (pace->last.t - pace->marks[(pace->count - 1) % PACE_MARKS].t >= MARK_SPACING_S)
        pace->marks[pace->count++ % PACE_MARKS] = pace->last;
    pace->last.t = t;
    pace->last.value = value;
}

static double share_by(double t, double since_t, double now_t) {
    return isinf(since_t) || now_t <= since_t ? t > since_t : fmax(t - since_t, 0) / (now_t - since_t);
}

void pace_correct(Pace *pace, double amount, double since_t, double now_t) {
    for (unsigned i = 0; i < PACE_MARKS && i < pace->count; i++)
        pace->marks[i].value += amount * share_by(pace->marks[i].t, since_t, now_t);
    pace->last.value += amount * share_by(pace->last.t, since_t, now_t);
}

double pace_rate(const Pace *pace, double span_s, unsigned min_marks) {
    double rate = 0;
    for (unsigned back = 1; back <= PACE_MARKS && back <= pace->count; back++) {
        const typeof(pace->last) *mark = &pace->marks[(pace->count - back) % PACE_MARKS];
        double elapsed = pace->last.t - mark->t;
        if (elapsed > 0)
            rate = (pace->last.value - mark->value) / elapsed;
        if (back >= min_marks && elapsed >= span_s)
            break;
    }
    return rate;
}

double pace_latest_rate(const Pace *pace) {
    return pace_rate(pace, LATEST_S, 1);
}

double pace_recent_rate(const Pace *pace) {
    return pace_rate(pace, RECENT_S, RECENT_MARKS);
}
