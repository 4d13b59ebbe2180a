#include "guard/piles.h"

#include <math.h>

#include "base/clock.h"

/* The window leaves out the first part of the job's stepping, and the last, which has each step's temporaries. It is
 * longer than half, so that no second epoch can fill it. */
#define EARLY_SHARE 0.25
#define LATE_SHARE 0.1
#define MIN_WINDOW_S 40.0
#define MIN_STEPS 20
#define MIN_BYTES (12 * MIB)
/* Each age must have within this factor of the usual amount; for a standing alarm, the second. */
#define SPREAD 3.0
#define STANDING_SPREAD 8.0
/* A store that replaces its items at random has blocks of every age too, but no longer grows. */
#define MIN_RISEN_SHARE 0.4

PileWindow piles_window(const Job *job) {
    const Live *live = job->live;
    const Monitor *monitor = live->monitor;
    const Sample *now = &job_memory(job)->detector.now;
    double stepping_s = now->t - monitor->first_step_t, late_s = LATE_SHARE * stepping_s;
    double seconds = (1 - EARLY_SHARE) * stepping_s - late_s;
    /* After a hold, the tables' clock and the job's differ. */
    if (now->step < MIN_STEPS || now->t - now->step_t > late_s || seconds < MIN_WINDOW_S || live->row.held_s > late_s)
        return (PileWindow){0};
    double to_s = live->clock_s - late_s;
    return (PileWindow){now->t - late_s - seconds, seconds, (to_s - seconds) / clock_speed, to_s / clock_speed};
}

static double piled_bytes(const HeldSite *site, double spread) {
    double usual = stats_median(site->by_age, HELD_AGES), sum = 0;
    for (size_t i = 0; i < HELD_AGES; i++) {
        if (site->by_age[i] < usual / spread || site->by_age[i] > usual * spread)
            return 0;
        sum += site->by_age[i];
    }
    return sum >= MIN_BYTES && site->risen >= MIN_RISEN_SHARE * sum ? sum : 0;
}

void piles_take_held(Job *job, const PileWindow *window, const Held *held) {
    Detector *detector = &job_memory(job)->detector;
    if (window->seconds == 0 && detector->pile &&
        detector->now.t - detector->pile->end_t < trend_span(detector->pile) / 2)
        return; /* an evaluation is no reason to resolve it, and then raise it again */
    double bytes = 0;
    for (uint32_t i = 0; window->seconds > 0 && i < held->count; i++)
        bytes += piled_bytes(&held->sites[i], detector->pile ? STANDING_SPREAD : SPREAD);
    detector_take_pile(detector, window->start_t, bytes > 0 ? bytes / window->seconds : 0);
}
