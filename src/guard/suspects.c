#include "guard/suspects.h"

#include <math.h>

#include "base/log.h"

#define MAX_SUSPECTS_LOGGED 5

size_t suspects_list(const Guard *guard, const Pool *pool, Suspect *suspects) {
    size_t count = 0;
    suspects[count++] = (Suspect){.rise = {.amount = fmax(detector_rise(pool->others).amount, pool->others_rise)},
                                  .used = pool->others->now.value};
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        const Resource *memory = job_memory(job);
        /* One that stands still cannot be growing, whatever its last samples say. */
        bool stands_still = job->record->state == JOB_PAUSED || job->live->suspended || job->record->survivors > 0;
        if (job_is_in_pool(job, pool) && !stands_still && !isnan(memory->used))
            suspects[count++] = (Suspect){.job = job,
                                          .rise = detector_rise(&memory->detector),
                                          .used = memory->used,
                                          .nested = job_is_nested_in(job, pool)};
    }
    for (size_t inner = 1; inner < count; inner++)
        for (size_t outer = 1; suspects[inner].nested && outer < count; outer++)
            suspects[outer].encloses |= suspects[outer].job == ((Job *)suspects[inner].job)->live->parent;
    return count;
}

void suspects_log(const Pool *pool, const Suspect *suspects, size_t count) {
    log_line("%s is at its reserve, with %s free; the candidates, by recent growth:", pool_name(pool),
             size_phrase(pool->supply.available).text);
    for (size_t i = 0; i < count && i < MAX_SUSPECTS_LOGGED; i++) {
        const Job *job = suspects[i].job;
        log_line("  %zu. %s %s: grew by %s, holds %s", i + 1, job ? job->record->id : "all",
                 job ? job->record->name : "unregistered processes", size_phrase(suspects[i].rise.amount).text,
                 size_phrase(suspects[i].used).text);
    }
}

bool suspects_would_blame(const Guard *guard, const Job *job) {
    const Pool *pool = job_tightest_pool(job);
    if (!pool->others)
        return false;
    AUTO_FREE Suspect *suspects = must(calloc(pool->users + 1, sizeof *suspects));
    size_t count = suspects_list(guard, pool, suspects);
    culprit_choose(suspects, count, pool->reserve);
    for (size_t i = 0; i < count; i++)
        if (suspects[i].job == job)
            return suspects[i].is_guilty;
    return false;
}
