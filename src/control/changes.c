#include "control/changes.h"

#include <math.h>

#include "control/archive.h"
#include "control/exchange.h"
#include "control/publish.h"
#include "guard/live.h"

static void free_job(Job *job) {
    archive_release(job);
    publish_release(job);
    job_destroy(job);
}

static void take_changed_jobs(void) {
    for (Job *job; (job = job_take_changed());) {
        publish_job(job);
        exchanges_wake_for_job(job);
        if (job->is_forgotten)
            free_job(job);
        else
            archive_take_change(job);
    }
}

double changes_pass_on(Guard *guard) {
    take_changed_jobs();
    double due_s = publish_tend(&guard->registry);
    archive_save(guard);
    for (Job *job; (job = archive_next_to_unload(&guard->registry));) {
        registry_remove(&guard->registry, job);
        free_job(job);
    }
    exchanges_wake();
    return fmin(due_s, archive_due_s());
}

void changes_finish(Guard *guard) {
    take_changed_jobs();
    publish_tend(&guard->registry);
    publish_deliver_rest();
    archive_close(guard);
    publish_finish();
    for (Job *job; (job = guard->registry.jobs);) {
        if (job->live)
            live_finish(guard, job);
        registry_remove(&guard->registry, job);
        free_job(job);
    }
}
