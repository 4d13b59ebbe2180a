#include "detect/trend.h"

#include <math.h>

#include "base/macros.h"

/* A series that has left its old range altogether needs five rises in a row: start-up, a first evaluation and a
 * change of batch size make three or four. One that is still within its own swings needs seven, at an even rate. */
#define CLEAR_BLOCKS 6
#define NOISY_BLOCKS 8
#define NOISY_MIN_T 14.0
/* A one-off step in the middle of eight points scores 4.4 on the same scale. */
#define SECOND_CURVE_MIN_T 6.0
/* Spikes that grow lift the mean by their share of the time, and an evaluation takes a twentieth or more. */
#define SECOND_CURVE_MIN_SHARE 0.05

/* A block holds one stair or two, so rises differ by a factor of two even in a regular leak. Allow twice that. */
#define RISE_SPREAD 4.0

/* Growth that has halved within the window is a warm-up or a cache nearly full. */
#define MIN_LATE_SHARE 0.5
/* Rises within this factor of their median are called even. */
#define EVEN_SPREAD 1.5
/* No single rise may be more than this share of a second curve's, or that is a one-off step. */
#define MAX_STEP_SHARE 0.5
/* A bucket is flat if it rises by less than this share of the average. */
#define FLAT_SHARE 0.1
/* A drop counts as a fall from this share of the growth on. */
#define FALL_SHARE 0.25
/* Fewer steps than this are too coarse to compare their times. */
#define MIN_STEPS_FOR_STEP_TIME 10
/* The peaks have a rate of their own if it is this many standard errors above the floor's. */
#define PEAK_RATE_MIN_T 3
/* With swings above this share of the growth, it is a sawtooth if the mean rises by this share of the peaks' rate. */
#define SAWTOOTH_SHARE 0.5
/* A curve is bent if a parabola explains this much of what a line leaves, and its rate changes by this share from the
 * middle of the window to its end. */
#define MIN_BEND 0.8
#define MIN_RATE_CHANGE 0.2
/* Steps count as slowing if they do from each third of the window to the next, by this factor. */
#define SLOWER_FACTOR 1.04

/* A plateau is fitted to pairs of these blocks. */
#define PLATEAU_BLOCKS 8
/* Each rise must be at most this share of the one before, and that share must stay within this range of the earlier
 * one. */
#define MAX_PLATEAU_FACTOR 0.75
#define MAX_FACTOR_RISE 1.1
#define MAX_FACTOR_FALL 0.5

typedef struct Blocks {
    int count;
    Bucket at[STATS_MAX_POINTS]; /* oldest first */
    /* A rising series has its floor at the start of a block, and its peak at the end. That matters across a gap. */
    double start_t[STATS_MAX_POINTS], end_t[STATS_MAX_POINTS];
    double t[STATS_MAX_POINTS], low[STATS_MAX_POINTS], high[STATS_MAX_POINTS], mean[STATS_MAX_POINTS];
} Blocks;

static void append_block(Blocks *blocks, const Bucket *block) {
    int i = blocks->count++;
    blocks->at[i] = *block;
    blocks->start_t[i] = block->start_t;
    blocks->end_t[i] = block->end_t;
    blocks->t[i] = (block->start_t + block->end_t) / 2;
    blocks->low[i] = block->low;
    blocks->high[i] = block->high;
    blocks->mean[i] = block->mean;
}

/* Takes blocks from the newest back, for as long as their floors or their peaks keep falling. */
static void take_rising(const Level *level, int length, Blocks *ret) {
    Bucket newest_first[NOISY_BLOCKS];
    int available = level->count / length, count = 0;
    bool floors = true, peaks = true;
    for (; count < available && count < NOISY_BLOCKS; count++) {
        Bucket *block = &newest_first[count];
        level_block(level, count * length, length, block);
        if (count > 0) {
            const Bucket *newer = &newest_first[count - 1];
            floors = floors && block->low < newer->low;
            peaks = peaks && block->high < newer->high;
            if (!(floors || peaks) || block->start_t >= newer->start_t)
                break;
        }
    }
    ret->count = 0;
    while (count-- > 0 && count + ret->count + 1 >= CLEAR_BLOCKS)
        append_block(ret, &newest_first[count]);
}

static double rate_between(const double *t, const double *y, int from, int to) {
    return (y[to] - y[from]) / (t[to] - t[from]);
}

/* Tests one envelope `y` of `count` blocks, and fills in what follows from it alone. */
static bool rises_regularly(const double *t, const double *y, int count, double min_growth, Trend *trend) {
    if (y[count - 1] - y[0] < min_growth)
        return false;
    double rises[STATS_MAX_POINTS] = {0};
    for (int i = 0; i < count - 1; i++)
        rises[i] = y[i + 1] - y[i];
    double usual = stats_median(rises, (size_t)count - 1);
    if (usual * (count - 1) < min_growth)
        return false;
    trend->even = true;

    for (int i = 0; i < count - 1; i++) {
        if (rises[i] < usual / RISE_SPREAD || rises[i] > usual * RISE_SPREAD)
            return false;
        trend->even = trend->even && rises[i] > usual / EVEN_SPREAD && rises[i] < usual * EVEN_SPREAD;
    }
    int half = (count - 1) / 2;
    trend->early_rate = rate_between(t, y, 0, half);
    trend->late_rate = rate_between(t, y, count - 1 - half, count - 1);
    trend->rate = stats_slope(t, y, (size_t)count);
    trend->growth = y[count - 1] - y[0];
    trend->blocks = count;
    return trend->late_rate >= MIN_LATE_SHARE * trend->early_rate;
}

static double largest_rise(const double *y, int from, int to) {
    double largest = 0;
    for (int i = from; i < to; i++)
        largest = fmax(largest, y[i + 1] - y[i]);
    return largest;
}

static bool rises_clearly(const Blocks *blocks, double min_growth, Trend *trend) {
    int first = blocks->count - CLEAR_BLOCKS, last = blocks->count - 1;
    const double *low = blocks->low, *high = blocks->high;
    /* A floor is set at the start of its block, so the newest block must show a rise of its own. */
    bool goes_on = high[last] - low[last] >= (low[last] - low[first]) / CLEAR_BLOCKS / RISE_SPREAD;
    /* The largest rise is left out, so that a one-off step cannot lift chance rises clear of the noise. */
    bool is_clear = low[last] - largest_rise(low, first, last) > fmax(high[first], high[first + 1]);
    return goes_on && is_clear &&
           rises_regularly(blocks->start_t + first, low + first, CLEAR_BLOCKS, min_growth, trend);
}

static bool confirms(const Blocks *blocks, const double *y, const Trend *trend) {
    Slope slope = stats_slope(blocks->t, y, NOISY_BLOCKS);
    return slope.value > fmax(SECOND_CURVE_MIN_T * slope.error, SECOND_CURVE_MIN_SHARE * trend->rate.value) &&
           largest_rise(y, 0, NOISY_BLOCKS - 1) < MAX_STEP_SHARE * (y[NOISY_BLOCKS - 1] - y[0]);
}

/* It is the peaks that hit the limit. They may jump about, but from most blocks to the next they must go up. */
static bool peaks_follow(const Blocks *blocks, const Trend *trend) {
    double rates[NOISY_BLOCKS - 1];
    for (int i = 0; i < NOISY_BLOCKS - 1; i++)
        rates[i] = rate_between(blocks->t, blocks->high, i, i + 1);
    return stats_median(rates, COUNT_OF(rates)) > trend->rate.value / RISE_SPREAD;
}

/* Floors or peaks may drift by chance, so one of them must rise steadily, and the other or the means must confirm it.
 */
static bool rises_under_swings(const Blocks *blocks, double min_growth, Trend *trend) {
    const double *curves[] = {blocks->low, blocks->high, blocks->mean};
    for (size_t i = 0; blocks->count == NOISY_BLOCKS && i < 2; i++)
        if (rises_regularly(i == 0 ? blocks->start_t : blocks->t, curves[i], NOISY_BLOCKS, min_growth, trend) &&
            trend->rate.value >= NOISY_MIN_T * trend->rate.error && peaks_follow(blocks, trend) &&
            (confirms(blocks, curves[(i + 1) % 3], trend) || confirms(blocks, curves[(i + 2) % 3], trend))) {
            trend->curve = i == 0 ? "floor" : "peak";
            return true;
        }
    return false;
}

/* A staircase is flat in most of its buckets. */
static bool is_staircase(const Level *level, int buckets, double growth) {
    int flat = 0;
    for (int back = 1; back < buckets; back++)
        flat += level->at[back - 1].low - level->at[back].low < FLAT_SHARE * growth / buckets;
    return flat > buckets / 2;
}

static void count_falls(const Level *level, int buckets, Trend *trend) {
    double highest = -INFINITY;
    for (int back = level->count - 1; back >= 0; back--) {
        double low = bucket_level(&level->at[back]);
        bool fell = highest - low >= FALL_SHARE * trend->growth;
        *(back < buckets ? &trend->falls : &trend->earlier_falls) += fell;
        highest = fell || low > highest ? low : highest;
    }
}

static double step_time(const Bucket *first, const Bucket *last) {
    double steps = last->end_step - first->start_step;
    return steps >= MIN_STEPS_FOR_STEP_TIME ? (last->end_t - first->start_t) / steps : NAN;
}

/* The first blocks may hold start-up, in which no step is taken. */
static double step_rate(const Bucket *first, const Bucket *last) {
    const Bucket *from = first;
    while (from < last && from->start_step == 0)
        from++;
    from = last->end_step - from->start_step >= TREND_MIN_STEPS ? from : first;
    return (last->end_step - from->start_step) / (last->end_t - from->start_t);
}

static void describe(const Blocks *blocks, Trend *trend) {
    int from = blocks->count - trend->blocks;
    const Bucket *first = &blocks->at[from], *last = &blocks->at[blocks->count - 1];
    trend->start_t = first->start_t;
    trend->end_t = last->end_t;
    trend->steps = fmax(last->end_step - first->start_step, 0);
    trend->step_rate = step_rate(first, last);
    const Bucket *middle = first + trend->blocks / 2;
    double early_s = step_time(first, first + 1), middle_s = step_time(middle - 1, middle),
           late_s = step_time(last - 1, last);
    bool is_slowing = first->start_step > 0 && middle_s > SLOWER_FACTOR * early_s && late_s > SLOWER_FACTOR * middle_s;
    trend->slowdown = isnan(late_s / early_s) ? NAN : is_slowing ? late_s / early_s - 1 : 0;
    for (int part = 0; part < PART_COUNT; part++)
        trend->part_growth[part] = (double)last->parts[part] - first->parts[part];

    double swings[STATS_MAX_POINTS];
    for (int i = 0; i < trend->blocks; i++)
        swings[i] = fmax(first[i].high - first[i].low - trend->growth / (trend->blocks - 1), 0);
    trend->swing = stats_median(swings, (size_t)trend->blocks);

    Slope peaks = stats_slope(blocks->end_t + from, blocks->high + from, (size_t)trend->blocks);
    trend->peak_rate =
        peaks.value - PEAK_RATE_MIN_T * peaks.error > trend->rate.value ? peaks.value : trend->rate.value;
    trend->floor = last->low + trend->rate.value * (last->end_t - last->start_t);
    for (const Bucket *block = first; block <= last; block++) {
        trend->highest = fmax(trend->highest, block->high);
        if (block > first) /* which may hold the tail of start-up */
            trend->peak = fmax(trend->peak,
                               block->high + fmin(trend->early_rate, trend->peak_rate) * (last->end_t - block->end_t));
    }
}

/* From every bucket, since a few blocks place a stair too roughly. */
static void fit_floor(const Level *level, int buckets, Trend *trend) {
    bool has_stairs = is_staircase(level, buckets, trend->growth);
    buckets -= has_stairs ? 0 : buckets / trend->blocks; /* the oldest block may begin before the growth does */
    double t[HISTORY_BUCKETS], low[HISTORY_BUCKETS];
    for (int back = 0; back < buckets; back++) {
        t[back] = level->at[back].start_t;
        low[back] = level->at[back].low;
    }
    Fit fit = stats_fit(t, low, (size_t)buckets);
    double change = fit.curvature * (trend->end_t - fit.middle_x);
    if (has_stairs)
        trend->shape = SHAPE_STAIRCASE;
    else if (fit.bend >= MIN_BEND && fabs(change) >= MIN_RATE_CHANGE * fit.slope)
        trend->shape = change > 0 ? SHAPE_ACCELERATING : SHAPE_SLOWING;
    trend->acceleration = has_stairs ? 0 : fit.curvature;
    double middle_rate = fit.slope - trend->acceleration * (fit.middle_x - (trend->start_t + trend->end_t) / 2);
    if (fit.slope > 0)
        trend->rate.value = trend->shape == SHAPE_LINEAR || middle_rate <= 0 ? fit.slope : middle_rate;
}

Trend trend_of_drift(const History *history, const DriftLine *line, double now_t) {
    Blocks blocks = {0};
    double block_s = (now_t - line->start_t) / CLEAR_BLOCKS;
    for (int i = 0; i < CLEAR_BLOCKS; i++) {
        Bucket block;
        double to_t = i + 1 == CLEAR_BLOCKS ? INFINITY : nextafter(line->start_t + (i + 1) * block_s, 0);
        if (!history_block(history, line->start_t + i * block_s, to_t, &block))
            return (Trend){0};
        append_block(&blocks, &block);
    }
    Trend trend = {.blocks = CLEAR_BLOCKS,
                   .curve = "floor",
                   .shape = SHAPE_DRIFT,
                   .growth = line->rate * block_s * (CLEAR_BLOCKS - 1),
                   .rate = {line->rate, line->rate * line->noise / line->growth},
                   .early_rate = line->rate,
                   .late_rate = line->rate};
    describe(&blocks, &trend);
    return trend;
}

Trend trend_find(const Level *level, int length, double min_growth) {
    Blocks blocks;
    take_rising(level, length, &blocks);
    Trend trend = {.curve = "floor"};
    if (blocks.count < CLEAR_BLOCKS)
        return trend;

    if (!rises_clearly(&blocks, min_growth, &trend) && !rises_under_swings(&blocks, min_growth, &trend))
        return (Trend){0};
    trend.samples = ldexp(trend.blocks * length, level->number);
    describe(&blocks, &trend);
    count_falls(level, trend.blocks * length, &trend);

    int first = blocks.count - trend.blocks;
    double mean_rate = stats_slope(blocks.t + first, blocks.mean + first, (size_t)trend.blocks).value;
    if (trend.swing > SAWTOOTH_SHARE * trend.growth) {
        trend.shape = mean_rate > SAWTOOTH_SHARE * trend.peak_rate ? SHAPE_SAWTOOTH : SHAPE_PEAKS;
    } else if (trend.falls == 0 || trend.swing < trend.growth / trend.blocks) {
        bool has_own_peak_rate = trend.peak_rate > trend.rate.value;
        fit_floor(level, trend.blocks * length, &trend);
        trend.peak_rate = has_own_peak_rate ? fmax(trend.peak_rate, trend.rate.value) : trend.rate.value;
    }
    return trend;
}

double trend_plateau(const Level *level, int length, double min_growth) {
    if (level->count < PLATEAU_BLOCKS * length)
        return NAN;
    /* A curve that levels off rises less in every block. Stairs can fit four points by chance, but not that. */
    double means[PLATEAU_BLOCKS / 2] = {0}, later_mean = NAN, later_rise = 0;
    for (int i = 0; i < PLATEAU_BLOCKS; i++) {
        Bucket block;
        level_block(level, length * i, length, &block);
        double mean = block.mean, rise = later_mean - mean;
        if (rise < later_rise)
            return NAN;
        means[COUNT_OF(means) - 1 - i / 2] += mean / 2;
        later_rise = i > 0 ? rise : 0;
        later_mean = mean;
    }
    double first = means[1] - means[0], second = means[2] - means[1], third = means[3] - means[2];
    if (second < min_growth || third <= 0 || first <= second)
        return NAN;
    /* Growth like sqrt(t) or log(t) slows too, but by a factor that creeps towards 1, and it never ends. */
    double earlier = second / first, factor = third / second;
    if (factor > MAX_PLATEAU_FACTOR || factor > MAX_FACTOR_RISE * earlier || factor < MAX_FACTOR_FALL * earlier)
        return NAN;
    return means[3] + third * factor / (1 - factor);
}
