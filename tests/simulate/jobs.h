/* Seeded jobs, healthy and leaking, with the noise of real traces. */
#pragma once

#include "base/macros.h"

#define HOUR 3600.0
#define DAY (24 * HOUR)
#define STEPS_UP 3

typedef enum Leak { LEAK_NONE, LEAK_LINEAR, LEAK_STAIRS, LEAK_QUADRATIC, LEAK_ROOT, LEAK_KINDS } Leak;

typedef struct Job {
    unsigned short random[3];
    double life_s, interval_s, base, startup_s;
    const struct Noise *noise;
    size_t noise_at, noise_left;
    double noise_scale;
    double tooth, tooth_s, spike, spike_every_s, spike_s, dip_chance, gap_chance;
    double step_up[STEPS_UP], step_up_at_s[STEPS_UP];
    double load, load_s;     /* after start-up and before the first step */
    double dip, dip_share;   /* as of a server between requests */
    double wander, wander_s; /* how far its level moves about, and how long it stays */
    double level, step_s, headroom;
    Leak leak;
    double rate, onset_s, stair_s, deadline_s;
} Job;

bool jobs_load_noise(const char *path);

Job healthy_job(unsigned long seed);
Job leaking_job(unsigned long seed);

double job_next_time(Job *job, double t);
double job_memory_at(Job *job, double t);
double job_step_at(const Job *job, double t);

/* Until then it may be in a load or a first tooth that lasts long enough to be a leak, for all that shows from outside.
 */
double job_first_climb_s(const Job *job);
