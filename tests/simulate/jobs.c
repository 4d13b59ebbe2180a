#include "jobs.h"

#include <math.h>

#include "base/file.h"
#include "cli/replay/reader.h"

#define MAX_TRACES 64
#define MAX_ROWS 4096
#define SHORT_CLIMB_S 30.0

typedef struct Noise {
    double values[MAX_ROWS]; /* the second half of a steady trace, above its lowest value */
    size_t count;
    double swing;
} Noise;

static Noise noises[MAX_TRACES];
static size_t noise_count;

static double uniform(Job *job, double low, double high) {
    return low + (high - low) * erand48(job->random);
}

static double any_scale(Job *job, double low, double high) {
    return exp(uniform(job, log(low), log(high)));
}

static double sometimes(Job *job, double value) {
    return uniform(job, 0, 1) < 0.4 ? value : 0;
}

Job healthy_job(unsigned long seed) {
    uint64_t mixed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
    Job job = {.random = {(unsigned short)(mixed >> 16), (unsigned short)(mixed >> 32), (unsigned short)(mixed >> 48)}};
    job.life_s = any_scale(&job, 120, 10 * DAY);
    job.interval_s = job.life_s < HOUR ? 0.5 : any_scale(&job, 1, 5);
    job.base = any_scale(&job, 100 * MIB, 100 * GIB);
    job.startup_s = uniform(&job, 2, 25);
    job.noise = &noises[(size_t)uniform(&job, 0, (double)noise_count)];
    job.noise_scale = any_scale(&job, 1, 4);
    job.tooth = sometimes(&job, any_scale(&job, 10 * MIB, 2 * GIB));
    job.tooth_s = uniform(&job, 3, 30);
    job.spike = sometimes(&job, any_scale(&job, 50 * MIB, 8 * GIB));
    job.spike_every_s = any_scale(&job, 60, 3 * HOUR);
    job.spike_s = job.spike_every_s * uniform(&job, 0.02, 0.2);
    job.dip_chance = sometimes(&job, 0.03);
    job.gap_chance = sometimes(&job, 0.0005);
    for (int i = 0; i < STEPS_UP; i++) {
        job.step_up[i] = sometimes(&job, any_scale(&job, 5 * MIB, 4 * GIB));
        job.step_up_at_s[i] = any_scale(&job, 20, job.life_s);
    }
    job.load_s = sometimes(&job, any_scale(&job, 10, 1200));
    job.load = job.load_s > 0 ? job.base * uniform(&job, 0.2, 3) : 0;
    job.tooth_s = sometimes(&job, any_scale(&job, SHORT_CLIMB_S, 3 * HOUR)) ?: job.tooth_s;
    job.dip = sometimes(&job, fmin(any_scale(&job, 50 * MIB, 400 * MIB), job.base / 2));
    job.dip_share = uniform(&job, 0.05, 0.5);
    job.wander = job.dip * uniform(&job, 0, 0.3);
    job.wander_s = any_scale(&job, 600, 4 * HOUR);
    job.step_s = uniform(&job, 0, 1) < 0.7 ? any_scale(&job, 0.05, 5) : 0;
    job.headroom = uniform(&job, 1.05, 1.5);
    return job;
}

static double leaked(const Job *job, double t) {
    double s = fmax(t - job->onset_s, 0), scale = job->deadline_s - job->onset_s;
    const double seconds[LEAK_KINDS] = {0, s, floor(s / job->stair_s) * job->stair_s, s * s / scale, sqrt(s * scale)};
    return job->leak == LEAK_NONE ? 0 : job->rate * seconds[job->leak];
}

/* The alarm is due once the leak has lasted ten stairs or spikes and two fifths of the job's life, and has grown to
 * twice the job's own swings. */
Job leaking_job(unsigned long seed) {
    Job job = healthy_job(seed);
    job.leak = (Leak)uniform(&job, LEAK_LINEAR, LEAK_KINDS);
    job.rate = any_scale(&job, 20 * MIB / HOUR, 100 * MIB);
    job.onset_s = job.startup_s + job.load_s + sometimes(&job, any_scale(&job, 60, DAY));
    job.stair_s = any_scale(&job, 5, 600);
    double swings = 64 * MIB + job.tooth + job.noise->swing * job.noise_scale + job.dip;
    double period_s = fmax(job.leak == LEAK_STAIRS ? job.stair_s : 0, job.spike > 0 ? job.spike_every_s : 0);
    period_s = fmax(period_s, job.tooth > 0 ? job.tooth_s : 0);
    double allowed_s = fmax(fmax(300, 10 * period_s), fmax(job.onset_s * 2 / 3, 2 * swings / job.rate));
    job.deadline_s = job.onset_s + allowed_s;
    job.life_s = job.onset_s + 2 * allowed_s;
    job.interval_s = job.life_s < HOUR ? 0.5 : 1;
    return job;
}

static double next_noise(Job *job) {
    if (job->noise_left == 0) {
        job->noise_at = (size_t)uniform(job, 0, (double)job->noise->count);
        job->noise_left = (size_t)uniform(job, 20, 200);
    }
    job->noise_left--;
    return job->noise_scale * job->noise->values[job->noise_at++ % job->noise->count];
}

double job_memory_at(Job *job, double t) {
    double since_load_s = fmax(t - job->load_s, 0);
    double value = job->base + next_noise(job) + job->tooth * fmod(since_load_s, job->tooth_s) / job->tooth_s;
    value += job->load * clamp((t - job->startup_s) / fmax(job->load_s, 1), 0, 1);
    if (job->dip > 0 && uniform(job, 0, job->wander_s) < job->interval_s)
        job->level = uniform(job, 0, job->wander);
    value += job->level - (job->dip > 0 && uniform(job, 0, 1) < job->dip_share ? job->dip * uniform(job, 0.5, 1) : 0);
    double in_spike_s = fmod(t, job->spike_every_s) - (job->spike_every_s - job->spike_s);
    value += job->spike * clamp(in_spike_s / fmin(job->spike_s / 2, 10), 0, 1);
    for (int i = 0; i < STEPS_UP; i++)
        value += t > job->step_up_at_s[i] ? job->step_up[i] : 0;
    value = value * fmin(t / job->startup_s, 1) + leaked(job, t);
    return uniform(job, 0, 1) < job->dip_chance ? value * uniform(job, 0.2, 0.95) : value;
}

double job_next_time(Job *job, double t) {
    bool gap = uniform(job, 0, 1) < job->gap_chance;
    return t + job->interval_s * (gap ? uniform(job, 5, 60) : uniform(job, 0.8, 1.3));
}

bool jobs_load_noise(const char *path) {
    static double values[MAX_ROWS];
    AUTO_FCLOSE FILE *file = fopen(path, "r");
    CLEANUP(reader_destroy) Reader *reader = file ? reader_create(file, &(ReaderOptions){0}) : NULL;
    size_t count = 0;
    Error error;
    for (Row row; reader && count < MAX_ROWS && reader_next(reader, &row, &error) > 0;)
        values[count++] = row.memory;
    if (count < 100 || noise_count == MAX_TRACES)
        return false;
    Noise *noise = &noises[noise_count++];
    double lowest = INFINITY;
    for (size_t i = count / 2; i < count; i++)
        lowest = fmin(lowest, values[i]);
    for (size_t i = count / 2; i < count; i++) {
        noise->values[noise->count++] = values[i] - lowest;
        noise->swing = fmax(noise->swing, values[i] - lowest);
    }
    return true;
}

double job_step_at(const Job *job, double t) {
    return job->step_s > 0 ? floor(fmax(t - job->startup_s - job->load_s, 0) / job->step_s) : 0;
}

double job_first_climb_s(const Job *job) {
    double tooth_s = job->tooth > 0 && job->tooth_s > SHORT_CLIMB_S ? job->tooth_s : 0;
    return job->load_s + tooth_s > 0 ? 1.2 * (job->startup_s + job->load_s + tooth_s) : 0;
}
