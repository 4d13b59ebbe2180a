/* A series of any length in bounded memory: recent samples one by one, older ones in ever wider buckets. */
#pragma once

#include "base/macros.h"

/* A bucket of level k covers 2^k samples, so the top level reaches back 134 million samples. */
#define HISTORY_LEVELS 22
#define HISTORY_BUCKETS 64

/* Shares of a sample's value that tell where growth lies. */
typedef enum Part {
    PART_WORKERS,
    PART_SHARED,
    PART_SWAPPED,
    PART_CACHED, /* of a GPU: held by a framework's allocator, with no tensor in it */
    PART_COUNT
} Part;

typedef struct Sample {
    double t;        /* on the job's own clock; see clock.h */
    double credit_s; /* the part of that for which it was held */
    double value;
    double step;              /* 0 until the job reports one */
    double step_t;            /* since when it has been that */
    double parts[PART_COUNT]; /* NAN where unknown */
} Sample;

typedef struct Bucket {
    double start_t, end_t;
    double low;  /* with brief dips left out */
    double high; /* as sampled */
    double mean;
    double start_step, end_step;
    float parts[PART_COUNT]; /* means */
} Bucket;

/* Where the series stood. A run of false dips moves only one of the two figures. */
static inline double bucket_level(const Bucket *bucket) {
    return bucket->low > bucket->mean ? bucket->low : bucket->mean;
}

typedef struct History {
    uint64_t count;
    double last_values[5];
    unsigned last_count;                  /* of those, since the latest gap */
    struct Stored *rings[HISTORY_LEVELS]; /* of each level, the buckets that the one below no longer has */
} History;

/* The buckets of one level, newest first. */
typedef struct Level {
    int number, count;
    Bucket at[HISTORY_BUCKETS];
} Level;

/* The climb that a series is in at this moment. */
typedef struct Rise {
    double amount; /* 0 if it is not climbing */
    double start_t;
    double start_step;
    double earlier_high; /* the most that it held before */
} Rise;

/* Adds a sample to a zeroed or used history. Returns how many levels, from 0 up, completed a bucket. */
int history_add(History *history, const Sample *sample, bool is_after_gap);

void history_finish(History *history);

/* Fills in level 0, or turns the level below into `number`, which must have just completed a bucket. */
void history_read_level(const History *history, int number, Level *level);

/* `length` buckets merged into one, ending `back` buckets before the newest. */
void level_block(const Level *level, int back, int length, Bucket *ret);

/* Of the newest sample. There must be one. */
double history_last_t(const History *history);

/* Of the buckets that lie within the two times. All NAN if there is none. */
typedef struct Range {
    double low, high, mean;
} Range;
Range history_range(const History *history, double from_t, double to_t);

/* The buckets that begin within the two times, merged into one. False if there is none. */
bool history_block(const History *history, double from_t, double to_t, Bucket *ret);

/* Follows the series back from `now` for as long as it keeps getting lower by more than `noise`. */
Rise history_rise(const History *history, const Sample *now, double noise);
