/* Runs seeded jobs through the real detector and policy, and two textbook tests.
 *
 *   simulate healthy DAYS  FIRST_SEED TRACE...    counts false alarms; no job may be ended
 *   simulate leaks   COUNT FIRST_SEED TRACE...    counts those that are missed, late or dropped
 *   simulate healthy|leaks dump SEED  TRACE...    prints one job as CSV, for `leakbrake replay`
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "jobs.h"
#include "peers.h"
#include "policy/ladder.h"

#define METHODS (1 + PEERS)
/* A one-off step can lift a later long tooth to a new height. A job with no such tooth may have no alarm at all. */
#define MAX_FALSE_SHARE 0.02

static const char *const method_names[METHODS] = {"leakbrake", "least squares", "Mann-Kendall"};

typedef struct Alarms {
    bool stands;
    int in_first_climb, later; /* false ones */
    double first_false_s, first_true_s;
} Alarms;

typedef struct Result {
    Alarms of[METHODS];
    bool was_ended;
} Result;

static void note(Alarms *alarms, const Job *job, double t, bool is_alarm) {
    bool is_leaking = job->leak != LEAK_NONE && t > job->onset_s, is_early = t < job_first_climb_s(job);
    if (is_alarm && is_leaking && !alarms->first_true_s)
        alarms->first_true_s = t;
    if (is_alarm && !is_leaking && !alarms->stands) {
        ++*(is_early ? &alarms->in_first_climb : &alarms->later);
        alarms->first_false_s = alarms->first_false_s ?: is_early ? 0 : t;
    }
    alarms->stands = is_alarm;
}

static double peak_of(Job job) {
    double peak = 0;
    for (double t = 0; (t = job_next_time(&job, t)) < job.life_s;)
        peak = fmax(peak, job_memory_at(&job, t));
    return peak;
}

/* A runaway is judged by what it leads to, since a healthy job may well come near its limit. */
static Result live(Job job, bool dump) {
    CLEANUP(monitor_destroy) Monitor *monitor = monitor_create();
    Resource *memory = &monitor->resources[RESOURCE_MEMORY];
    memory->limit = job.headroom * peak_of(job);
    const Policy policy = {.on_leak = RESPONSE_ALERT, .on_limit = RESPONSE_TERMINATE, .grace_s = 30};
    Ladder ladder = {0};
    Peers peers = {0};
    Result result = {0};
    for (double t = 0; (t = job_next_time(&job, t)) < job.life_s;) {
        double bytes = job_memory_at(&job, t), step = job_step_at(&job, t);
        if (dump)
            printf("%.3f,%.0f,%.0f\n", t, bytes / KIB, step);
        monitor_sample(monitor, &(Reading){t, step, {bytes, NAN, NAN}, {NAN, NAN, NAN}, 0});
        peers_sample(&peers, t, bytes);
        Verdict verdict = memory->detector.assessment.verdict;
        note(&result.of[0], &job, t, verdict == VERDICT_RUNAWAY ? result.of[0].stands : verdict == VERDICT_LEAK);
        for (Peer peer = 0; peer < PEERS; peer++)
            note(&result.of[1 + peer], &job, t, peers.has_alarm[peer]);
        Situation situation = {.t = t, .next_look_s = job.interval_s, .exact = true, .machine_room = INFINITY};
        result.was_ended |= ladder_decide(&ladder, &policy, monitor, &situation).action >= ACTION_PAUSE;
    }
    return result;
}

static int check_healthy(double days, unsigned long seed) {
    double lived_s = 0, early[METHODS] = {0}, later[METHODS] = {0};
    int jobs = 0, alarmed = 0, plain_alarmed = 0, ended = 0;
    for (; lived_s < days * DAY; seed++, jobs++) {
        Job job = healthy_job(seed);
        Result result = live(job, false);
        lived_s += job.life_s;
        ended += result.was_ended;
        alarmed += result.of[0].later > 0;
        plain_alarmed += result.of[0].later > 0 && job_first_climb_s(&job) == 0;
        for (int method = 0; method < METHODS; method++) {
            early[method] += result.of[method].in_first_climb;
            later[method] += result.of[method].later;
        }
        if (result.of[0].later > 0)
            printf("healthy seed %lu: %d alarms, from %.0f s on\n", seed, result.of[0].later,
                   result.of[0].first_false_s);
    }
    printf("%d healthy jobs, %.0f job-days: %d ended, %d with an alarm after their first climb\n", jobs, lived_s / DAY,
           ended, alarmed);
    for (int method = 0; method < METHODS; method++)
        printf("%-14s false alarms in 1,000 job-days: %.0f in a load or a first epoch, %.0f later\n",
               method_names[method], 1000 * early[method] * DAY / lived_s, 1000 * later[method] * DAY / lived_s);
    return ended > 0 || plain_alarmed > 0 || alarmed > MAX_FALSE_SHARE * jobs;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int check_leaks(size_t count, unsigned long seed) {
    AUTO_FREE double *delays = must(calloc(METHODS * count, sizeof *delays));
    int failures[METHODS] = {0};
    for (size_t i = 0; i < count; i++, seed++) {
        Job job = leaking_job(seed);
        Result result = live(job, false);
        for (size_t method = 0; method < METHODS; method++) {
            const Alarms *alarms = &result.of[method];
            double raised_s = alarms->first_true_s ?: INFINITY;
            delays[method * count + i] = (raised_s - job.onset_s) / (job.deadline_s - job.onset_s);
            if (raised_s <= job.deadline_s && alarms->stands)
                continue;
            failures[method]++;
            if (method == 0)
                printf("leaks seed %lu: kind %d, %s/h from %.0f s; due by %.0f s, raised at %.0f s, %s at the end\n",
                       seed, job.leak, size_phrase(job.rate * HOUR).text, job.onset_s, job.deadline_s, raised_s,
                       alarms->stands ? "standing" : "absent");
        }
    }
    for (size_t method = 0; method < METHODS; method++) {
        qsort(delays + method * count, count, sizeof *delays, compare);
        printf("%-14s of %zu leaks, %d missed, late or dropped; the median delay is %.0f%% of the time allowed\n",
               method_names[method], count, failures[method], 100 * delays[method * count + count / 2]);
    }
    return failures[0] > 0;
}

int main(int argc, char **argv) {
    for (int i = 4; i < argc; i++) {
        if (!jobs_load_noise(argv[i])) {
            fprintf(stderr, "%s is not a trace of 100 samples or more\n", argv[i]);
            return 2;
        }
    }
    if (argc < 5) {
        fputs("usage: simulate healthy|leaks DAYS|COUNT|dump SEED STEADY_TRACE...\n", stderr);
        return 2;
    }
    bool healthy = strcmp(argv[1], "healthy") == 0;
    unsigned long seed = strtoul(argv[3], NULL, 10);
    if (strcmp(argv[2], "dump") != 0)
        return healthy ? check_healthy(strtod(argv[2], NULL), seed) : check_leaks(strtoul(argv[2], NULL, 10), seed);
    Job job = healthy ? healthy_job(seed) : leaking_job(seed);
    puts("t,mem_kb,step");
    live(job, true);
    return 0;
}
