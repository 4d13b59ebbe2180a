#include "guard/steps.h"

#include "base/clock.h"
#include "diagnose/link.h"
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

static Handover *on_handover;

static int on_datagram(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *guard) {
    Registry *registry = &((Guard *)guard)->registry;
    struct ucred sender;
    double step;
    for (int i = 0; i < MAX_PER_WAKE; i++) {
        int passed = -1, kind = step_receive(fd, &sender, &step, link_has_room_for_strays() ? &passed : NULL);
        if (kind < 0)
            break;
        bool is_taken =
            kind != DATAGRAM_OTHER && account_takes_message(registry_account(registry, sender.uid), clock_now_s());
        if (is_taken && kind == DATAGRAM_PROBE && passed >= 0)
            on_handover(guard, passed, sender.uid);
        else if (passed >= 0)
            link_close_stray(passed);
        Job *job = is_taken && kind == DATAGRAM_STEP ? registry_find_process(registry, sender.pid, NULL) : NULL;
        if (job)
            steps_count(job, sender.pid, step);
    }
    return 0;
}

int steps_listen(Guard *guard, int fd, Handover *handover) {
    on_handover = handover;
    return sd_event_add_io(guard->loop, NULL, fd, EPOLLIN, on_datagram, guard);
}
