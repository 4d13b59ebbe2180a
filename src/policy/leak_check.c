#include "policy/leak_check.h"

#include <math.h>
#include <string.h>

/* The rise that is asked for, as a share of one block's. A block holds at least one of the leak's stairs or teeth. */
#define MIN_RISE_SHARE 0.25
/* The level is set anew after this many blocks, so that one spike does not put it out of reach. */
#define LEVEL_LIFE_BLOCKS 4

/* Where only the peaks rise, one of them has to do. Otherwise the floor must, so that no passing buffer is taken for
 * more of the leak. Under swings, the floor shows only over a whole block. */
static double window_s(const Detector *detector, double margin) {
    const Trend *leak = &detector->leak;
    return strcmp(leak->curve, "peak") == 0 ? 0 : detector->leak_block_s / (leak->swing > margin ? 1 : 2);
}

static double level_now(const Detector *detector, double margin) {
    const Trend *leak = &detector->leak;
    const Sample *now = &detector->now;
    double high = fmax(history_range(&detector->history, now->t - detector->leak_block_s, now->t).high, now->value);
    if (window_s(detector, margin) == detector->leak_block_s)
        high = fmin(high, leak->floor + leak->rate.value * (now->t - leak->end_t));
    return fmax(high, leak->floor); /* climbing back from a fall is not more of the leak */
}

bool leak_check_passes(LeakCheck *check, const Detector *detector) {
    const Sample *now = &detector->now;
    if (!detector->leak.blocks)
        return false;
    double block_s = detector->leak_block_s, margin = MIN_RISE_SHARE * detector->leak.rate.value * block_s;
    if (check->detector != detector || (!check->has_passed && now->t - check->since_t > LEVEL_LIFE_BLOCKS * block_s))
        *check = (LeakCheck){.detector = detector, .since_t = now->t, .level = level_now(detector, margin) + margin};
    double low = fmin(history_range(&detector->history, now->t - window_s(detector, margin), now->t).low, now->value);
    check->has_passed = check->has_passed || (window_s(detector, margin) > 0 ? low : now->value) > check->level;
    return check->has_passed;
}
