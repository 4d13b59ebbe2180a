#include "detect/history.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "detect/stats.h"

/* A rise may stall this long, or for half of its length so far, and still be one rise. */
#define RISE_STALL_S 2.0
#define RISE_STALL_BUCKETS 3
#define GROWTH_BUCKETS 8
/* A bucket extends a rise if it adds this share of what the rise's rate would give. */
#define MIN_EXTENSION_SHARE 0.05
/* A bucket that lies within the top share of a rise belongs to an earlier spike. */
#define SPIKE_SHARE 0.5

/* The newer half of a level is the level below, in pairs. So a ring keeps only the older half, and the one before it.
 */
#define FIRST_STORED (HISTORY_BUCKETS / 2 - 1)

/* Seven digits will do for all but the two counts that run on for the job's life. */
typedef struct __attribute__((packed, aligned(4))) Stored {
    double start_t, start_step;
    float span_s, steps, low, high, mean, parts[PART_COUNT];
} Stored;

static uint64_t ring_size(int level) {
    return level == 0 ? HISTORY_BUCKETS : HISTORY_BUCKETS - FIRST_STORED;
}

static const Stored *stored_at(const History *history, int level, int back) {
    uint64_t index = (history->count >> level) - 1 - (uint64_t)back;
    /* Each divisor is a constant, which spares a division. */
    return &history->rings[level][level == 0 ? index % ring_size(0) : index % ring_size(1)];
}

/* Buckets are filled in place: copying one that has just been written field by field stalls the processor. */
static void unpack(const Stored *stored, Bucket *bucket) {
    bucket->start_t = stored->start_t;
    bucket->end_t = stored->start_t + stored->span_s;
    bucket->low = stored->low;
    bucket->high = stored->high;
    bucket->mean = stored->mean;
    bucket->start_step = stored->start_step;
    bucket->end_step = stored->start_step + stored->steps;
    memcpy(bucket->parts, stored->parts, sizeof bucket->parts);
}

static void store(History *history, int level, int back, Bucket bucket) {
    uint64_t index = (history->count >> level) - 1 - (uint64_t)back, size = ring_size(level);
    if (index < size && index % GROWTH_BUCKETS == 0)
        history->rings[level] = must(reallocarray(
            history->rings[level], index + GROWTH_BUCKETS < size ? index + GROWTH_BUCKETS : size, sizeof(Stored)));
    Stored *stored = &history->rings[level][index % size];
    *stored = (Stored){.start_t = bucket.start_t,
                       .start_step = bucket.start_step,
                       .span_s = (float)(bucket.end_t - bucket.start_t),
                       .steps = (float)(bucket.end_step - bucket.start_step),
                       .low = (float)bucket.low,
                       .high = (float)bucket.high,
                       .mean = (float)bucket.mean};
    for (int part = 0; part < PART_COUNT; part++)
        stored->parts[part] = bucket.parts[part];
}

/* `ret` may be one of those that are merged. */
static inline void merge(const Bucket *newest, int length, Bucket *ret) {
    double low = newest->low, high = newest->high, sum = newest->mean;
    float parts[PART_COUNT];
    memcpy(parts, newest->parts, sizeof parts);
    for (const Bucket *older = newest + 1; older < newest + length; older++) {
        low = older->low < low ? older->low : low;
        high = older->high > high ? older->high : high;
        sum += older->mean;
        for (int part = 0; part < PART_COUNT; part++)
            parts[part] += older->parts[part];
    }
    ret->start_t = newest[length - 1].start_t;
    ret->end_t = newest->end_t;
    ret->start_step = newest[length - 1].start_step;
    ret->end_step = newest->end_step;
    ret->low = low;
    ret->high = high;
    ret->mean = sum / length;
    for (int part = 0; part < PART_COUNT; part++)
        ret->parts[part] = parts[part] / (float)length;
}

void level_block(const Level *level, int back, int length, Bucket *ret) {
    merge(&level->at[back], length, ret);
}

void history_read_level(const History *history, int number, Level *level) {
    uint64_t complete = history->count >> number;
    int back = 0;
    for (const Bucket *pair = level->at; number > 0 && back < level->count / 2; back++, pair += 2)
        merge(pair, 2, &level->at[back]);
    level->number = number;
    level->count = complete < HISTORY_BUCKETS ? (int)complete : HISTORY_BUCKETS;
    for (; back < level->count; back++)
        unpack(stored_at(history, number, back), &level->at[back]);
}

double history_last_t(const History *history) {
    return stored_at(history, 0, 0)->start_t; /* a single sample has no span */
}

/* A sample that races with exiting workers reads low for a sample or two. The median of five ignores that. */
static double without_dips(History *history, double value) {
    size_t size = COUNT_OF(history->last_values);
    history->last_values[history->last_count++ % size] = value;
    return stats_median(history->last_values, history->last_count < size ? history->last_count : size);
}

void history_finish(History *history) {
    for (int level = 0; level < HISTORY_LEVELS; level++)
        free(history->rings[level]);
    *history = (History){0};
}

int history_add(History *history, const Sample *sample, bool is_after_gap) {
    if (is_after_gap)
        history->last_count = 0;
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
    store(history, 0, 0, bucket);

    int level = 1;
    for (; level < HISTORY_LEVELS && history->count % (UINT64_C(1) << level) == 0; level++) {
        if (history->count >> level <= FIRST_STORED)
            continue;
        Bucket pair[2];
        for (int i = 0; i < 2; i++)
            unpack(stored_at(history, level - 1, HISTORY_BUCKETS - 2 + i), &pair[i]);
        merge(pair, 2, pair);
        store(history, level, FIRST_STORED, pair[0]);
    }
    return level;
}

/* Visits the whole past once, newest first, each part of it in the finest buckets that still hold it. */
typedef struct Cursor {
    int level, back;
} Cursor;

static inline const Stored *cursor_next(const History *history, Cursor *cursor) {
    uint64_t complete = history->count >> cursor->level, remaining = complete - (uint64_t)cursor->back;
    if (remaining == 0)
        return NULL;
    if (cursor->back >= HISTORY_BUCKETS - 1 && remaining % 2 == 0) {
        if (cursor->level + 1 == HISTORY_LEVELS)
            return NULL;
        *cursor = (Cursor){.level = cursor->level + 1, .back = (int)(complete / 2 - remaining / 2)};
    }
    return stored_at(history, cursor->level, cursor->back++);
}

Range history_range(const History *history, double from_t, double to_t) {
    double low = INFINITY, high = -INFINITY, sum = 0, samples = 0;
    Cursor cursor = {0};
    for (const Stored *bucket; (bucket = cursor_next(history, &cursor)) && bucket->start_t >= from_t;) {
        if (bucket->start_t + bucket->span_s > to_t)
            continue;
        low = bucket->low < low ? bucket->low : low;
        high = bucket->high > high ? bucket->high : high;
        sum += (double)bucket->mean * (1 << cursor.level);
        samples += 1 << cursor.level;
    }
    return samples > 0 ? (Range){low, high, sum / samples} : (Range){NAN, NAN, NAN};
}

bool history_block(const History *history, double from_t, double to_t, Bucket *ret) {
    double samples = 0;
    Cursor cursor = {0};
    for (const Stored *stored; (stored = cursor_next(history, &cursor)) && stored->start_t >= from_t;) {
        if (stored->start_t > to_t)
            continue;
        Bucket older;
        unpack(stored, &older);
        if (samples == 0)
            *ret = older;
        double weight = 1 << cursor.level, share = weight / (samples += weight);
        ret->start_t = older.start_t;
        ret->start_step = older.start_step;
        ret->low = fmin(ret->low, older.low);
        ret->high = fmax(ret->high, older.high);
        ret->mean += (older.mean - ret->mean) * share;
        for (int part = 0; part < PART_COUNT; part++)
            ret->parts[part] += (older.parts[part] - ret->parts[part]) * (float)share;
    }
    return samples > 0;
}

Rise history_rise(const History *history, const Sample *now, double noise) {
    Rise rise = {.start_t = now->t, .start_step = now->step};
    Cursor cursor = {0};
    int stalled = 0;
    for (const Stored *stored; (stored = cursor_next(history, &cursor));) {
        Bucket bucket;
        unpack(stored, &bucket);
        /* Further back, a step down must be in proportion to the rise, or a creep would prolong it without end. */
        double span = now->t - rise.start_t;
        double expected = span > 0 ? rise.amount * (rise.start_t - bucket.start_t) / span : 0;
        double climbed = now->value - bucket_level(&bucket);
        if (climbed > rise.amount + fmax(noise, MIN_EXTENSION_SHARE * expected)) {
            rise = (Rise){.amount = climbed, .start_t = bucket.start_t, .start_step = bucket.start_step};
            stalled = 0;
            continue;
        }
        bool earlier_spike = rise.amount > 0 && climbed < SPIKE_SHARE * rise.amount - noise;
        if (earlier_spike ||
            (++stalled >= RISE_STALL_BUCKETS && rise.start_t - bucket.start_t > fmax(RISE_STALL_S, span / 2)))
            break;
    }
    rise.earlier_high = fmax(history_range(history, -INFINITY, rise.start_t).high, 0);
    return rise;
}
