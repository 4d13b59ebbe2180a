#include "policy/leak_check.h"

#include <math.h>

/* The rise that is asked for, as a share of one block's. A block holds at least one of the leak's stairs or teeth. */
#define MIN_RISE_SHARE 0.25
/* The level is set anew after this many blocks, so that one spike does not put it out of reach. */
#define LEVEL_LIFE_BLOCKS 3

bool leak_check_passes(LeakCheck *check, const Detector *detector) {
    const Trend *leak = &detector->leak;
    const Sample *now = &detector->now;
    if (!leak->blocks)
        return false;
    double block_s = fmax(detector->leak_block_s, 0);
    if (check->detector != detector || (!check->has_passed && now->t - check->since_t > LEVEL_LIFE_BLOCKS * block_s)) {
        double high = fmax(history_range(&detector->history, now->t - block_s, now->t).high, now->value);
        /* Climbing back from a fall is not more of the leak. */
        double level = fmax(high, leak->floor) + MIN_RISE_SHARE * leak->rate.value * block_s;
        *check = (LeakCheck){.detector = detector, .since_t = now->t, .level = level};
    }
    check->has_passed = check->has_passed || now->value > check->level;
    return check->has_passed;
}
