/* Seeded jobs, healthy and leaking, through the real detector, with the noise of real traces.
 *
 *   simulate healthy DAYS  FIRST_SEED TRACE...    no job may raise an alarm
 *   simulate leaks   COUNT FIRST_SEED TRACE...    every job must, in time, and keep it
 *   simulate healthy|leaks dump SEED  TRACE...    prints one job as CSV, for `leakbrake replay`
 */
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "cli/replay/reader.h"
#include "detect/monitor.h"

#define HOUR 3600.0
#define DAY (24 * HOUR)
#define MAX_TRACES 64
#define MAX_ROWS 4096
#define STEPS_UP 3

typedef struct Noise {
    double values[MAX_ROWS]; /* the second half of a steady trace, above its lowest value */
    size_t count;
    double swing;
} Noise;

typedef enum Leak { LEAK_NONE, LEAK_LINEAR, LEAK_STAIRS, LEAK_QUADRATIC, LEAK_ROOT, LEAK_KINDS } Leak;

typedef struct Job {
    unsigned short random[3];
    double life_s, interval_s, base, startup_s;
    const Noise *noise;
    size_t noise_at, noise_left;
    double noise_scale;
    double tooth, tooth_s, spike, spike_every_s, spike_s, dip_chance, gap_chance;
    double step_up[STEPS_UP], step_up_at_s[STEPS_UP];
    Leak leak;
    double rate, onset_s, stair_s, deadline_s;
} Job;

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

static Job healthy_job(unsigned long seed) {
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
    return job;
}

static double leaked(const Job *job, double t) {
    double s = fmax(t - job->onset_s, 0), scale = job->deadline_s - job->onset_s;
    const double seconds[LEAK_KINDS] = {0, s, floor(s / job->stair_s) * job->stair_s, s * s / scale, sqrt(s * scale)};
    return job->leak == LEAK_NONE ? 0 : job->rate * seconds[job->leak];
}

/* The alarm is due once the leak has lasted ten stairs or spikes and two fifths of the job's life, and has grown to
 * twice the job's own swings. */
static Job leaking_job(unsigned long seed) {
    Job job = healthy_job(seed);
    job.leak = (Leak)uniform(&job, LEAK_LINEAR, LEAK_KINDS);
    job.rate = any_scale(&job, 20 * MIB / HOUR, 100 * MIB);
    job.onset_s = job.startup_s + sometimes(&job, any_scale(&job, 60, DAY));
    job.stair_s = any_scale(&job, 5, 600);
    double swings = 64 * MIB + job.tooth + job.noise->swing * job.noise_scale;
    double period_s = fmax(job.leak == LEAK_STAIRS ? job.stair_s : 0, job.spike > 0 ? job.spike_every_s : 0);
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

static double memory_at(Job *job, double t) {
    double value = job->base + next_noise(job) + job->tooth * fmod(t, job->tooth_s) / job->tooth_s;
    double in_spike_s = fmod(t, job->spike_every_s) - (job->spike_every_s - job->spike_s);
    value += job->spike * clamp(in_spike_s / fmin(job->spike_s / 2, 10), 0, 1);
    for (int i = 0; i < STEPS_UP; i++)
        value += t > job->step_up_at_s[i] ? job->step_up[i] : 0;
    value = value * fmin(t / job->startup_s, 1) + leaked(job, t);
    return uniform(job, 0, 1) < job->dip_chance ? value * uniform(job, 0.2, 0.95) : value;
}

static double next_time(Job *job, double t) {
    bool gap = uniform(job, 0, 1) < job->gap_chance;
    return t + job->interval_s * (gap ? uniform(job, 5, 60) : uniform(job, 0.8, 1.3));
}

typedef struct Result {
    double first_alarm_s; /* after the onset; NAN if there was none */
    double false_alarm_s;
    bool alarm_at_end;
} Result;

static Result live(Job *job, bool dump) {
    CLEANUP(monitor_destroy) Monitor *monitor = monitor_create();
    Result result = {NAN, NAN, false};
    double t = 0;
    while ((t = next_time(job, t)) < job->life_s) {
        Reading reading = {.t = t, .used = {memory_at(job, t), NAN, NAN}, .memory_parts = {NAN, NAN, NAN}};
        if (dump)
            printf("%.3f,%.0f\n", t, reading.used[0] / KIB);
        monitor_sample(monitor, &reading);
        result.alarm_at_end = verdict_is_alarm(monitor->resources[RESOURCE_MEMORY].detector.assessment.verdict);
        double *first = job->leak != LEAK_NONE && t > job->onset_s ? &result.first_alarm_s : &result.false_alarm_s;
        if (result.alarm_at_end && isnan(*first))
            *first = t;
    }
    return result;
}

static bool load_noise(const char *path) {
    static double values[MAX_ROWS];
    AUTO_FCLOSE FILE *file = fopen(path, "r");
    AUTO_FREE Reader *reader = file ? reader_create(file, &(ReaderOptions){0}) : NULL;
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

static int check_healthy(double days, unsigned long seed) {
    double lived_s = 0;
    int jobs = 0, failures = 0;
    for (; lived_s < days * DAY; seed++, jobs++) {
        Job job = healthy_job(seed);
        Result result = live(&job, false);
        lived_s += job.life_s;
        if (!isnan(result.false_alarm_s)) {
            printf("healthy seed %lu: alarm at %.0f s\n", seed, result.false_alarm_s);
            failures++;
        }
    }
    printf("%d healthy jobs, %.0f job-days: %d raised an alarm\n", jobs, lived_s / DAY, failures);
    return failures > 0;
}

static int check_leaks(int count, unsigned long seed) {
    int failures = 0;
    for (int i = 0; i < count; i++, seed++) {
        Job job = leaking_job(seed);
        Result result = live(&job, false);
        if (result.first_alarm_s <= job.deadline_s && result.alarm_at_end)
            continue;
        printf("leaks seed %lu: kind %d, %s/h from %.0f s; due by %.0f s, raised at %.0f s, %s at the end\n", seed,
               job.leak, size_phrase(job.rate * HOUR).text, job.onset_s, job.deadline_s, result.first_alarm_s,
               result.alarm_at_end ? "standing" : "absent");
        failures++;
    }
    printf("%d leaking jobs: %d missed, late or dropped\n", count, failures);
    return failures > 0;
}

int main(int argc, char **argv) {
    for (int i = 4; i < argc; i++) {
        if (!load_noise(argv[i])) {
            fprintf(stderr, "%s is not a trace of 100 samples or more\n", argv[i]);
            return 2;
        }
    }
    if (noise_count == 0) {
        fputs("usage: simulate healthy|leaks DAYS|COUNT|dump SEED STEADY_TRACE...\n", stderr);
        return 2;
    }
    bool healthy = strcmp(argv[1], "healthy") == 0;
    unsigned long seed = strtoul(argv[3], NULL, 10);
    if (strcmp(argv[2], "dump") != 0)
        return healthy ? check_healthy(strtod(argv[2], NULL), seed) : check_leaks((int)strtol(argv[2], NULL, 10), seed);
    Job job = healthy ? healthy_job(seed) : leaking_job(seed);
    puts("t,mem_kb");
    live(&job, true);
    return 0;
}
