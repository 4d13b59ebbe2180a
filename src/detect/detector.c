/* docs/detection.md explains the method and the reasons for these constants. */
#include "detect/detector.h"

#include <math.h>
#include <stdlib.h>

/* Blocks of 4 to 7 buckets on each level give windows that grow by a fifth from one to the next. */
#define MIN_BLOCK 4
#define MAX_BLOCK 7

/* Imports, a first batch and a first shard take half a minute. Proof takes longer than that, in time and in samples,
 * unless the samples are so sparse that a few of them cover far more than any start-up. */
#define PROOF_S 35.0
#define PROOF_SAMPLES 80.0
#define SPARSE_PROOF_S 1800.0
#define MIN_STEPS 10

/* malloc keeps up to 64 MiB that it may give back later, so a busy heap creeps by tens of MiB and then drops. Growth of
 * that size is proof only if it stands well clear of the noise, or has lasted three times as long. */
#define SLACK_GROWTHS 10
#define SLACK_SWINGS 8
#define SLACK_PATIENCE 3

/* Growth is sustained if it has lasted a fifth of the job's life, or used a twentieth of the room that is left. */
#define MIN_SHARE_OF_LIFE 0.2
#define MIN_SHARE_OF_ROOM 0.05

/* Growth that comes back after more than this many times its own length is a new affair. */
#define MAX_LULL 10

#define STARTING_S 10.0
#define STARTING_SAMPLES 12

#define RUNAWAY_S 30.0

/* Most of the work is in the finest levels. Once a job is this old, a few samples' delay in them does not matter. */
#define MATURE_SAMPLES 4096
#define MATURE_STRIDE 16

const char *verdict_name(Verdict verdict) {
    static const char *const names[] = {"starting", "steady", "growing", "leak", "runaway"};
    return names[verdict];
}

void detector_init(Detector *detector, double min_growth) {
    detector->min_growth = min_growth;
    detector->resolved_t = detector->runaway_t = detector->excused_until_t = -INFINITY;
    detector->assessment = (Assessment){.forecast = forecast_none(), .sprint_s = INFINITY};
    detector->first_t = detector->known_plateau = NAN;
}

static void drop_trends(Finding *finding) {
    free(finding->proven);
    free(finding->suspected);
    finding->proven = finding->suspected = NULL;
}

static void keep_trend(Trend **slot, const Trend *trend) {
    *slot = *slot ?: must(malloc(sizeof **slot));
    **slot = *trend;
}

void detector_finish(Detector *detector) {
    for (int level = 0; level < detector->level_count; level++)
        drop_trends(&detector->findings[level]);
    history_finish(&detector->history);
    free(detector->findings);
    *detector = (Detector){0};
}

static bool is_due(const Detector *detector, unsigned young_stride) {
    uint64_t count = detector->history.count;
    return count % (count < MATURE_SAMPLES ? young_stride : MATURE_STRIDE) == 0;
}

static double age_s(const Detector *detector) {
    return detector->now.t - detector->first_t;
}

/* One tooth of a sawtooth rises as a leak does, but only to where the job has been before. The first quarter of the
 * earlier time is left out, so that a spike at start-up does not hide a leak for ever. */
static bool breaks_new_ground(const Detector *detector, const Trend *trend) {
    double before_s = trend->start_t - detector->first_t;
    /* Two teeth with a one-off step between them look like one long climb. Three or more show their floor. */
    bool few_teeth = trend->falls < 3 && trend->falls + trend->earlier_falls > 0;
    if (before_s < 0.4 * age_s(detector))
        return !few_teeth || trend->falls == 0;
    double high = history_range(&detector->history, detector->first_t + before_s / 4, trend->start_t).high;
    return !few_teeth && trend->highest > fmax(high, 0) + trend->growth / 2;
}

static bool is_proof(const Detector *detector, const Trend *trend, double cap) {
    double span = trend_span(trend), room = cap - trend->peak;
    bool may_be_slack = trend->growth < fmin(SLACK_GROWTHS * detector->min_growth, SLACK_SWINGS * trend->swing);
    double patience = may_be_slack ? SLACK_PATIENCE : 1;
    bool long_enough =
        (span >= patience * PROOF_S && trend->samples >= patience * PROOF_SAMPLES) || span >= SPARSE_PROOF_S;

    bool sustained = span >= MIN_SHARE_OF_LIFE * age_s(detector) || trend->growth >= MIN_SHARE_OF_ROOM * room;
    /* Long windows still see growth for a while after it has stopped. */
    bool resumed = trend->start_t - detector->resolved_t > detector->resolved_t - detector->first_t ||
                   trend->highest > detector->resolved_value + trend->growth / trend->blocks;
    /* Imports and compiling can take longer than any proof, but the first steps show that they were start-up. */
    bool is_start_up =
        !detector->leak.blocks && trend->steps >= MIN_STEPS && trend->steps / trend->step_rate < span / 2;
    return long_enough && sustained && resumed && !is_start_up && trend->start_t >= detector->excused_until_t;
}

static void examine_level(Detector *detector, const Level *level, double cap) {
    Finding *finding = &detector->findings[level->number];
    drop_trends(finding);
    finding->plateau = NAN;
    finding->finest_block_s = INFINITY;
    for (int length = level->number == 0 ? 2 : MIN_BLOCK; length <= MAX_BLOCK; length++) {
        if (level->number > 0 && ldexp(8 * length, level->number) >= (double)detector->history.count / 2)
            finding->plateau = fmax(finding->plateau, trend_plateau(level, length, detector->min_growth));
        Trend trend = trend_find(level, length, detector->min_growth);
        if (!trend.blocks || !breaks_new_ground(detector, &trend))
            continue;
        if (trend.even || (trend.samples >= PROOF_SAMPLES / 2 && trend.growth > trend.swing))
            keep_trend(&finding->suspected, &trend);
        if (is_proof(detector, &trend, cap)) {
            keep_trend(&finding->proven, &trend);
            finding->finest_block_s = fmin(finding->finest_block_s, trend_span(&trend) / trend.blocks);
        }
    }
}

/* A longer window knows the rate better, until a shorter one shows that the rate has changed. */
static const Trend *better_trend(const Trend *shorter, const Trend *longer) {
    if (!longer || !shorter)
        return longer ?: shorter;
    double difference = fabs(shorter->rate.value - longer->rate.value);
    bool changed = difference > 4 * shorter->rate.error && difference > 0.25 * longer->rate.value;
    return changed && longer->shape != SHAPE_SAWTOOTH && shorter->even ? shorter : longer;
}

/* Compares the two halves of the recent past, each long enough to hold a whole stair or tooth of this leak. */
static bool leak_has_stopped(const Detector *detector) {
    const Trend *leak = &detector->leak;
    double t = detector->now.t;
    double half = fmax(fmax(2 * detector->leak_block_s, (t - detector->leak_start_t) / 10), detector->patience_s);
    if (leak->swing > leak->growth / 2) /* it shows only over long stretches */
        half = fmax(half, fmax(trend_span(leak) / 2, (t - detector->leak_start_t) / 4));
    Range old = history_range(&detector->history, t - 2 * half, t - half),
          new = history_range(&detector->history, t - half, t);
    double least = leak->rate.value * fmin(half, trend_span(leak)) / 8;
    return new.low - old.low < least &&new.high - old.high < least &&new.mean - old.mean < least;
}

static double leaked(const Detector *detector) {
    return detector->now.value - detector->leak_start_value;
}

static void update_leak(Detector *detector, const Trend *proof, double block_s, double plateau, double cap) {
    double t = detector->now.t;
    if (proof && !detector->leak.blocks) {
        /* If the last alarm resolved in a mere lull, wait out the next lull of that length. */
        double lull_s = t - detector->resolved_t;
        detector->patience_s = lull_s < MAX_LULL * trend_span(proof) ? fmax(lull_s, detector->patience_s) : 0;
        detector->leak_start_t = proof->start_t;
        detector->leak_start_value = detector->now.value - proof->growth;
        detector->leak_block_s = block_s;
    }
    if (proof) {
        detector->leak = *proof;
        detector->leak_block_s = fmin(detector->leak_block_s, block_s);
    }
    if (!detector->leak.blocks || !is_due(detector, 4))
        return;
    double remaining = plateau - detector->now.value;
    bool nearly_level = plateau + fabs(remaining) < cap && remaining < leaked(detector) / 20;
    if (!nearly_level && !leak_has_stopped(detector))
        return;
    detector->leak.blocks = 0;
    detector->resolved_t = t;
    double high = fmax(history_range(&detector->history, t - 2 * detector->leak_block_s, t).high, detector->now.value);
    detector->resolved_value = nearly_level ? fmax(high, plateau + fabs(remaining)) : high;
    for (int level = 0; level < detector->level_count; level++)
        drop_trends(&detector->findings[level]);
}

static Trend surge_trend(const Detector *detector, const Rise *rise, double rate) {
    const Sample *now = &detector->now;
    return (Trend){.blocks = 1,
                   .shape = SHAPE_SURGE,
                   .start_t = rise->start_t,
                   .end_t = now->t,
                   .growth = rise->amount,
                   .rate = {.value = rate, .error = rate / 8},
                   .early_rate = rate,
                   .late_rate = rate,
                   .peak_rate = rate,
                   .floor = now->value,
                   .peak = now->value,
                   .steps = fmax(now->step - rise->start_step, 0),
                   .step_rate = (now->step - rise->start_step) / (now->t - rise->start_t),
                   .slowdown = NAN,
                   .part_growth = {NAN, NAN, NAN, NAN}};
}

/* Loading a data set looks like a runaway too, so the verdict waits until the climb is near the cap. */
static void look_for_runaway(Detector *detector, double cap) {
    Assessment *assessment = &detector->assessment;
    const Sample *now = &detector->now;
    double rate = pace_rate(&detector->pace, 1, 3), room = fmax(cap - now->value, 0);
    assessment->sprint_s = INFINITY;
    if (rate <= 0 || room > rate * fmax(RUNAWAY_S, 8 * detector->interval_s))
        return;
    Rise rise = history_rise(&detector->history, now, detector->min_growth / 4);
    if (rise.amount < detector->min_growth || now->value <= rise.earlier_high ||
        (detector->takes_lumps && detector->leap > rise.amount / 2))
        return;
    assessment->sprint_s = room / rate;
    bool is_the_leak = detector->leak.blocks && rate < 4 * detector->leak.rate.value;
    bool lone_jump = pace_rate(&detector->pace, 0.25, 1) < rate / 4 || (detector->leak.blocks && rise.amount < cap / 2);
    bool is_near = room <= rise.amount / 7 && (!detector->is_polled || now->value >= NEAR_CAP_SHARE * cap);
    if (is_the_leak || lone_jump || rise.amount < cap / 4 || !is_near)
        return;
    detector->runaway_t = now->t;
    assessment->verdict = VERDICT_RUNAWAY;
    assessment->trend = surge_trend(detector, &rise, rate);
    assessment->forecast = forecast_make(&assessment->trend, now, cap, NAN);
}

void detector_poll(Detector *detector, const Sample *sample, double cap) {
    double leap = sample->value - detector->pace.last.value;
    if (leap > detector->leap || sample->t - detector->leap_t > RUNAWAY_S) {
        detector->leap = leap;
        detector->leap_t = sample->t;
    }
    detector->now = *sample;
    pace_add(&detector->pace, sample->t, sample->value);
    /* A paused job gives no samples, and that is when its limit is raised. */
    Assessment *assessment = &detector->assessment;
    if (cap != detector->cap && verdict_is_alarm(assessment->verdict) && !isnan(assessment->forecast.eta_s))
        assessment->forecast = forecast_make(&assessment->trend, sample, cap, NAN);
    detector->cap = cap;
    look_for_runaway(detector, cap);
}

static void heed_known_plateau(Detector *detector, double cap) {
    Assessment *assessment = &detector->assessment;
    double most = detector->known_plateau + detector->plateau_margin;
    if (!(detector->now.value <= most) || most >= cap || !assessment->trend.blocks ||
        assessment->verdict == VERDICT_RUNAWAY)
        return;
    Forecast forecast = forecast_make(&assessment->trend, &detector->now, INFINITY, NAN);
    forecast.plateau = fmax(detector->known_plateau, detector->now.value);
    assessment->forecast = forecast;
    assessment->verdict = VERDICT_GROWING;
}

void detector_expect_plateau(Detector *detector, double plateau, double margin, double cap) {
    detector->known_plateau = plateau;
    detector->plateau_margin = margin + SLACK_GROWTHS * detector->min_growth;
    heed_known_plateau(detector, cap);
}

void detector_excuse(Detector *detector) {
    detector->excused_until_t = detector->now.t;
    detector->leak.blocks = 0;
    for (int level = 0; level < detector->level_count; level++) {
        free(detector->findings[level].proven);
        detector->findings[level].proven = NULL;
    }
    if (detector->assessment.verdict == VERDICT_LEAK)
        detector->assessment.verdict = VERDICT_GROWING;
}

static void assess(Detector *detector, double cap) {
    const Trend *proof = NULL;
    double block_s = INFINITY, plateau = NAN;
    for (int level = 0; level < detector->level_count; level++) {
        const Finding *finding = &detector->findings[level];
        proof = better_trend(proof, finding->proven);
        block_s = fmin(block_s, finding->finest_block_s);
        plateau = fmax(plateau, finding->plateau);
    }
    update_leak(detector, proof, block_s, plateau, cap);

    Assessment *assessment = &detector->assessment;
    if (detector->now.t - detector->runaway_t < fmax(3, 3 * detector->interval_s) && !detector->leak.blocks)
        return;                    /* a runaway that draws breath is still one */
    const Trend *suspicion = NULL; /* not before now: an alarm that resolves drops them all */
    for (int level = 0; level < detector->level_count; level++)
        suspicion = better_trend(suspicion, detector->findings[level].suspected);
    if (suspicion && suspicion->start_t < detector->resolved_t &&
        suspicion->highest <= detector->resolved_value + detector->min_growth)
        suspicion = NULL;
    const Trend *trend = detector->leak.blocks ? &detector->leak : suspicion;
    if (trend) {
        assessment->verdict = detector->leak.blocks ? VERDICT_LEAK : VERDICT_GROWING;
        assessment->trend = *trend;
        assessment->forecast = forecast_make(trend, &detector->now, cap, plateau);
    } else {
        bool starting = assessment->verdict == VERDICT_STARTING &&
                        (age_s(detector) < STARTING_S || detector->history.count < STARTING_SAMPLES);
        assessment->verdict = starting ? VERDICT_STARTING : VERDICT_STEADY;
        assessment->trend.blocks = 0;
        assessment->forecast = forecast_none();
    }
}

void detector_idle(Detector *detector, const Sample *sample) {
    detector->first_t = fmin(detector->first_t, sample->t);
    detector->now = *sample;
    detector->assessment.verdict = age_s(detector) < STARTING_S ? VERDICT_STARTING : VERDICT_STEADY;
}

void detector_sample(Detector *detector, const Sample *sample, double cap) {
    if (detector->history.count == 0) {
        detector->first_t = fmin(detector->first_t, sample->t);
    } else {
        double gap = sample->t - history_last_t(&detector->history), usual = detector->interval_s;
        detector->interval_s = usual > 0 ? usual + (fmin(gap, 4 * usual) - usual) / 8 : gap;
    }
    detector->now = *sample;
    int levels = history_add(&detector->history, sample);
    if (levels > detector->level_count) {
        detector->findings = must(reallocarray(detector->findings, (size_t)levels, sizeof(Finding)));
        detector->findings[detector->level_count++] = (Finding){.plateau = NAN};
    }
    Level level;
    for (int number = 0; number < levels && is_due(detector, 1); number++) {
        history_read_level(&detector->history, number, &level);
        examine_level(detector, &level, cap);
    }
    assess(detector, cap);
    heed_known_plateau(detector, cap);
    detector_poll(detector, sample, cap);
}

Rise detector_rise(const Detector *detector) {
    Rise rise = history_rise(&detector->history, &detector->now, detector->min_growth / 4);
    if (detector->leak.blocks && leaked(detector) > rise.amount)
        return (Rise){
            .amount = leaked(detector), .start_t = detector->leak_start_t, .earlier_high = detector->leak_start_value};
    return rise;
}
