#include "base/timer.h"

#include <math.h>

#include "base/clock.h"

int timer_set(sd_event_source *timer, double due_s) {
    if (isinf(due_s))
        return sd_event_source_set_enabled(timer, SD_EVENT_OFF);
    int r = sd_event_source_set_time(timer, clock_to_timer_us(due_s));
    return r < 0 ? r : sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}
