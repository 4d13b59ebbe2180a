#include "guard/steps.h"

#include "base/clock.h"
#include "diagnose/step_count.h"

#define MAX_PER_WAKE 64

void steps_start(Job *job) {
    job->live->steps = step_count_create();
}

void steps_finish(Job *job) {
    free(job->live->steps);
}

void steps_count(Job *job, pid_t sender, double step) {
    Live *live = job->live;
    live->row.step = step_count_from_job(live->steps, live->row.step, sender, step);
    /* An outer job may hold many inner ones, each with a count of its own, so it just counts their reports. */
    for (Job *outer = live->parent; outer; outer = outer->live->parent)
        if (outer->account == job->account)
            outer->live->row.step++;
}

void steps_from_probe(Job *job, pid_t sender, double step) {
    job->live->row.step = step_count_from_probe(job->live->steps, job->live->row.step, sender, step);
}

static int on_datagram(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context) {
    Registry *registry = &((Guard *)context)->registry;
    struct ucred sender;
    double step;
    for (int i = 0, r; i < MAX_PER_WAKE && (r = step_receive(fd, &sender, &step)) >= 0; i++) {
        bool is_taken = r > 0 && account_takes_message(registry_account(registry, sender.uid), clock_now_s());
        Job *job = is_taken ? registry_find_process(registry, sender.pid, NULL) : NULL;
        if (job)
            steps_count(job, sender.pid, step);
    }
    return 0;
}

int steps_listen(Guard *guard, int fd) {
    return sd_event_add_io(guard->loop, NULL, fd, EPOLLIN, on_datagram, guard);
}
