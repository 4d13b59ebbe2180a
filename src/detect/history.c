#include "detect/history.h"

#include <math.h>
#include <stdlib.h>

#include "base/macros.h"
#include "detect/stats.h"

/* A rise may stall this long, or for half of its length so far, and still be one rise. */
#define RISE_STALL_S 2.0
#define RISE_STALL_BUCKETS 3
#define GROWTH_BUCKETS 8

static const Bucket *bucket_at(const History *history, int level, int back) {
    return &history->levels[level][((history->count >> level) - 1 - (uint64_t)back) % HISTORY_BUCKETS];
}

int history_length(const History *history, int level) {
    uint64_t complete = history->count >> level;
    return complete < HISTORY_BUCKETS ? (int)complete : HISTORY_BUCKETS;
}

Bucket history_block(const History *history, int level, int back, int length) {
    Bucket block = *bucket_at(history, level, back);
    if (length == 1)
        return block;
    for (int i = 1; i < length; i++) {
        const Bucket *older = bucket_at(history, level, back + i);
        block.start_t = older->start_t;
        block.start_step = older->start_step;
        block.low = older->low < block.low ? older->low : block.low;
        block.high = older->high > block.high ? older->high : block.high;
        block.mean += older->mean;
        for (int part = 0; part < PART_COUNT; part++)
            block.parts[part] += older->parts[part];
    }
    block.mean /= length;
    for (int part = 0; part < PART_COUNT; part++)
        block.parts[part] /= (float)length;
    return block;
}

/* A sweep that races with exiting workers reads low for a sample or two. The median of five is blind to that. */
static double without_dips(History *history, double value) {
    size_t size = COUNT_OF(history->last_values);
    history->last_values[history->count % size] = value;
    return stats_median(history->last_values, history->count < size ? history->count + 1 : size);
}

static void put_bucket(History *history, int level, Bucket bucket) {
    uint64_t index = (history->count >> level) - 1;
    if (index < HISTORY_BUCKETS && index % GROWTH_BUCKETS == 0)
        history->levels[level] = must(reallocarray(history->levels[level], index + GROWTH_BUCKETS, sizeof(Bucket)));
    history->levels[level][index % HISTORY_BUCKETS] = bucket;
}

void history_finish(History *history) {
    for (int level = 0; level < HISTORY_LEVELS; level++)
        free(history->levels[level]);
    *history = (History){0};
}

int history_add(History *history, const Sample *sample) {
    Bucket bucket = {.start_t = sample->t,
                     .end_t = sample->t,
                     .low = without_dips(history, sample->value),
                     .high = sample->value,
                     .mean = sample->value,
                     .start_step = sample->step,
                     .end_step = sample->step};
    for (int part = 0; part < PART_COUNT; part++)
        bucket.parts[part] = (float)sample->parts[part];
    history->count++;
    put_bucket(history, 0, bucket);

    int level = 1;
    for (; level < HISTORY_LEVELS && history->count % (UINT64_C(1) << level) == 0; level++)
        put_bucket(history, level, history_block(history, level - 1, 0, 2));
    return level;
}

/* Visits the whole past once, newest first, each part of it in the finest buckets that still hold it. */
typedef struct Cursor {
    int level, back;
} Cursor;

static const Bucket *cursor_next(const History *history, Cursor *cursor) {
    uint64_t complete = history->count >> cursor->level, remaining = complete - (uint64_t)cursor->back;
    if (remaining == 0)
        return NULL;
    if (cursor->back >= HISTORY_BUCKETS - 1 && remaining % 2 == 0) {
        if (cursor->level + 1 == HISTORY_LEVELS)
            return NULL;
        *cursor = (Cursor){.level = cursor->level + 1, .back = (int)(complete / 2 - remaining / 2)};
    }
    return bucket_at(history, cursor->level, cursor->back++);
}

Range history_range(const History *history, double from_t, double to_t) {
    double low = INFINITY, high = -INFINITY, sum = 0, samples = 0;
    Cursor cursor = {0};
    for (const Bucket *bucket; (bucket = cursor_next(history, &cursor)) && bucket->start_t >= from_t;) {
        if (bucket->end_t > to_t)
            continue;
        low = bucket->low < low ? bucket->low : low;
        high = bucket->high > high ? bucket->high : high;
        sum += bucket->mean * (1 << cursor.level);
        samples += 1 << cursor.level;
    }
    return samples > 0 ? (Range){low, high, sum / samples} : (Range){NAN, NAN, NAN};
}

Rise history_rise(const History *history, const Sample *now, double noise) {
    Rise rise = {.start_t = now->t, .start_step = now->step};
    Cursor cursor = {0};
    int stalled = 0;
    for (const Bucket *bucket; (bucket = cursor_next(history, &cursor));) {
        /* Further back, a step down must be in proportion to the rise, or a creep would prolong it without end. */
        double span = now->t - rise.start_t;
        double expected = span > 0 ? rise.amount * (rise.start_t - bucket->start_t) / span : 0;
        double climbed = now->value - bucket_level(bucket);
        if (climbed > rise.amount + fmax(noise, expected / 20)) {
            rise = (Rise){.amount = climbed, .start_t = bucket->start_t, .start_step = bucket->start_step};
            stalled = 0;
            continue;
        }
        bool earlier_spike = rise.amount > 0 && climbed < rise.amount / 2 - noise;
        if (earlier_spike ||
            (++stalled >= RISE_STALL_BUCKETS && rise.start_t - bucket->start_t > fmax(RISE_STALL_S, span / 2)))
            break;
    }
    rise.earlier_high = fmax(history_range(history, -INFINITY, rise.start_t).high, 0);
    return rise;
}
