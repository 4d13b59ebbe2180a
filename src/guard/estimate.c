#include "guard/estimate.h"

#include <math.h>

#include "diagnose/link.h"

/* What a probe says that its searches have added is believed up to the larger of these, and never for nearly all. */
#define MAX_SEARCH_BYTES (16 * MIB)
#define MAX_SEARCH_SHARE 0.01
#define MAX_OWN_SHARE 0.9

typedef struct Estimate {
    double best_bytes;
    double sure_peak; /* the part of the peak that no scan can take back */
    double own_bytes; /* of its probes, as last left out */
    double peak_before_search;
} Estimate;

void estimate_start(Job *job) {
    job->live->estimate = must(calloc(1, sizeof(Estimate)));
}

void estimate_finish(Job *job) {
    free(job->live->estimate);
}

static double own_bytes(const Live *live) {
    double own = 0;
    FOR_EACH_ITEM (ProbeLink, link, &live->probes)
        own += link_facts(link)->own_bytes;
    return own;
}

void estimate_leave_out_searches(Job *job) {
    Footprint *footprint = &job->live->footprint;
    double own = job->live->estimate->own_bytes = own_bytes(job->live);
    own = fmin(fmin(own, fmax(MAX_SEARCH_BYTES, MAX_SEARCH_SHARE * footprint->at_least)),
               footprint->at_least * MAX_OWN_SHARE);
    footprint->at_least -= own;
    footprint->bytes -= own;
    footprint->at_most -= own;
    footprint->certain = fmax(footprint->certain - own, 0);
}

void estimate_update(Job *job) {
    const Footprint *footprint = &job->live->footprint;
    Estimate *estimate = job->live->estimate;
    estimate->best_bytes = footprint->bytes;
    estimate->sure_peak = fmax(estimate->sure_peak, footprint->at_least);
    job_memory(job)->peak = fmax(job_memory(job)->peak, footprint->bytes);
}

double estimate_bytes(const Job *job) {
    return fmax(job_memory(job)->used, job->live->estimate->best_bytes ?: NAN);
}

void estimate_note_scan(Job *job, bool has_refuted_peak) {
    Estimate *estimate = job->live->estimate;
    if (has_refuted_peak)
        job_memory(job)->peak = estimate->sure_peak;
    estimate->sure_peak = fmax(estimate->sure_peak, job_memory(job)->peak);
}

void estimate_raise_peak(Job *job, double bytes) {
    job_memory(job)->peak = fmax(job_memory(job)->peak, bytes);
    job->live->estimate->sure_peak = fmax(job->live->estimate->sure_peak, bytes);
}

void estimate_begin_search(Job *job) {
    job->live->estimate->peak_before_search = job_memory(job)->peak;
}

void estimate_end_search(Job *job) {
    Estimate *estimate = job->live->estimate;
    Resource *memory = job_memory(job);
    double held = estimate->best_bytes - clamp(own_bytes(job->live) - estimate->own_bytes, 0, MAX_SEARCH_BYTES),
           peak = fmax(estimate->peak_before_search, held);
    if (memory->peak > peak && memory->peak - peak < MAX_SEARCH_BYTES && job->record->state == JOB_RUNNING) {
        memory->peak = peak;
        estimate->sure_peak = fmin(estimate->sure_peak, peak);
    }
    job_look_at(job, 0);
}
