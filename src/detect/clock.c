#include "detect/clock.h"

#include <math.h>

#include "base/macros.h"

/* A throttle's slices come closer together than this. */
#define HOLD_GAP_S 2.0
/* More progress than this many times what the whole time would give is of another kind. */
#define MAX_PROGRESS_FACTOR 1.5

void job_clock_advance(JobClock *clock, double running_s, double held_s, double progress, double usual_rate) {
    if (held_s > clock->last.held_s) {
        if (clock->usual_rate == 0 && usual_rate > 0) {
            clock->usual_rate = usual_rate;
            clock->before_hold = clock->last;
        }
        clock->free_since_s = running_s;
    }
    if (clock->usual_rate > 0) {
        const struct Mark *before = &clock->before_hold;
        double ran_s = running_s - before->running_s, was_held_s = held_s - before->held_s;
        double worth_s = (progress - before->progress) / clock->usual_rate;
        if (clock->credit_s == 0)
            clock->first_credit_t = before->running_s;
        if (worth_s < MAX_PROGRESS_FACTOR * (ran_s + was_held_s))
            clock->credit_s = fmax(clock->credit_s, before->credit_s + clamp(worth_s - ran_s, 0, was_held_s));
    }
    if (running_s - clock->free_since_s > HOLD_GAP_S)
        clock->usual_rate = 0;
    clock->last = (struct Mark){running_s, held_s, progress, clock->credit_s};
}

double job_clock_running_s(const JobClock *clock, double t) {
    double now_t = clock->last.running_s + clock->credit_s;
    if (clock->credit_s == 0 || t <= clock->first_credit_t)
        return t;
    return t - clock->credit_s * fmin((t - clock->first_credit_t) / (now_t - clock->first_credit_t), 1);
}
