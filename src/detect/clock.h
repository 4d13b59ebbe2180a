/* A job's own clock, by which its rates are those of the unthrottled job.
 *
 * Time for which it is held is left off. But a job that waits for its data, a GPU or a timer goes on waiting while it
 * is held, and then makes up for it. So that much of the held time counts as its progress shows. */
#pragma once

/* All zero at the start. */
typedef struct JobClock {
    double credit_s, first_credit_t; /* held time that counts, and when that began */
    struct Mark {
        double running_s, held_s, progress, credit_s;
    } last, before_hold;
    double usual_rate; /* of progress before the hold; 0 while there is no hold, or that is not known */
    double free_since_s;
} JobClock;

/* Before each sample. `progress` is a count that rises at `usual_rate` when the job runs freely; both must be of the
 * same thing as in the last call, or else the rate 0. */
void job_clock_advance(JobClock *clock, double running_s, double held_s, double progress, double usual_rate);

/* The running time at a time of this clock. It is exact up to the first hold, and now. */
double job_clock_running_s(const JobClock *clock, double t);
