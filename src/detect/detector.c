/* docs/detection.md explains the method and the reasons for these constants. */
#include "detect/detector.h"

#include <math.h>
#include <stdlib.h>

/* Blocks of 4 to 7 buckets on each level give windows that grow by a fifth from one to the next. */
#define MIN_BLOCK 4
#define MAX_BLOCK 7
#define MIN_FINEST_BLOCK 2 /* on level 0, where a bucket is one sample */

/* Imports, a first batch and a first shard take half a minute. Proof takes longer than that, in time and in samples,
 * unless the samples are so sparse that a few of them cover far more than any start-up. */
#define PROOF_S 35.0
#define PROOF_SAMPLES 80.0
#define SPARSE_PROOF_S 1800.0
#define SUSPICION_SAMPLES (PROOF_SAMPLES / 2) /* for uneven growth to be shown as `growing` */

/* A window with this many steps, all within less than this share of its time, was mostly start-up. */
#define MIN_STEPS 10
#define MIN_STEPPING_SHARE 0.5

/* Fewer teeth than this do not show the floor of a sawtooth. */
#define MIN_TEETH 3
/* A window that begins after this share of the job's life is compared with the time before it, less start-up. That
 * much of its growth must lie above the earlier high. */
#define MIN_SHARE_BEFORE_TREND 0.4
#define START_UP_SHARE 0.25
#define MIN_NEW_SHARE 0.5

/* A plateau is fitted only where this many blocks cover this share of the history. */
#define PLATEAU_BLOCKS 8
#define MIN_PLATEAU_SHARE 0.5

/* A shorter window's rate counts as a change if it differs by this many of its errors, and by this share. */
#define RATE_CHANGE_ERRORS 4
#define RATE_CHANGE_SHARE 0.25

/* An alarm resolves when two periods in a row differ by less than a share of the leak's rate. Each lasts some of the
 * leak's blocks and one part in so many of its age, or more if its swing is a large share of its growth. */
#define STOPPED_RATE_SHARE 0.125
#define QUIET_BLOCKS 2
#define QUIET_PARTS 10
#define NOISY_QUIET_PARTS 4
#define NOISY_SWING_SHARE 0.5
#define LEVEL_PARTS 20   /* or when less than one part in this many of the leak is left to its plateau */
#define RESOLVE_STRIDE 4 /* samples between these checks */

/* malloc keeps up to 64 MiB that it may give back later, so a busy heap creeps by tens of MiB and then drops. Growth of
 * that size is proof only if it stands well clear of the noise, or has lasted three times as long. */
#define SLACK_GROWTHS 10
#define SLACK_SWINGS 8
#define SLACK_PATIENCE 3

/* Drift is looked for from this many times the minimum growth on. A busy heap can creep up in fits and starts for a
 * quarter of an hour, and by over 100 MiB. So it is proof only if it is very clear of its noise, larger than that, or
 * half a day long. */
#define DRIFT_GROWTHS 4
#define CLEAR_DRIFT_OVER_NOISE 15
#define LARGE_DRIFT_GROWTHS 85
#define LONG_DRIFT_S (12 * 3600.0)
/* It takes the place of a window of floors that is this many times shorter. */
#define DRIFT_OVER_WINDOW 2
#define PILE_BLOCKS 6
#define PILE_RATE_ERROR 0.1

/* Growth is sustained if it has lasted a fifth of the job's life, or used a twentieth of the room that is left. */
#define MIN_SHARE_OF_LIFE 0.2
#define MIN_SHARE_OF_ROOM 0.05

/* Growth that comes back after more than this many times its own length counts as another leak. */
#define MAX_LULL 10

#define STARTING_S 10.0
#define STARTING_SAMPLES 12

/* A runaway reaches the cap within this time or this many samples, at its pace over the last moments. */
#define RUNAWAY_S 30.0
#define RUNAWAY_INTERVALS 8
#define SPRINT_S 1
#define SPRINT_INTERVALS 3
/* It is still climbing, and not by one leap. */
#define LATEST_S 0.25
#define MIN_LATEST_RATE_SHARE 0.25
#define MAX_LEAP_SHARE 0.5
/* Its rise is this share of the cap, and this many times the room that is left. */
#define MIN_RISE_SHARE 0.25
#define MIN_RISE_OVER_ROOM 7
/* Beside a standing leak it needs a larger rise, and this many times the leak's rate. */
#define MIN_RISE_SHARE_IN_A_LEAK 0.5
#define MIN_RUNAWAY_SPEED_UP 4
#define RUNAWAY_HOLD_S 3
#define RUNAWAY_HOLD_INTERVALS 3
#define RISE_NOISE_SHARE 0.25  /* of min_growth: a smaller change neither continues nor ends a rise */
#define SURGE_RATE_ERROR 0.125 /* as a share of the rate */

/* The interval between samples is a moving average, in which one gap counts for at most this many. */
#define INTERVAL_SMOOTHING 0.125
#define MAX_GAP_INTERVALS 4

/* Most of the work is in the finest levels. Once a job is this old, a few samples' delay in them does not matter. */
#define MATURE_SAMPLES 4096
#define MATURE_STRIDE 16

const char *const verdict_names[] = {"starting", "steady", "growing", "leak", "runaway", NULL};

const char *verdict_name(Verdict verdict) {
    return verdict_names[verdict];
}

const char *veto_name(Veto veto) {
    static const char *const names[] = {"none",         "no_new_high",   "excused",     "start_up",     "too_short",
                                        "may_be_slack", "not_sustained", "not_resumed", "known_plateau"};
    return names[veto];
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
    drop_trends(&detector->drifting);
    free(detector->drift);
    free(detector->pile);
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
static bool exceeds_earlier_high(const Detector *detector, const Trend *trend) {
    double before_s = trend->start_t - detector->first_t;
    /* Two teeth with a one-off step between them look like one long climb. Three or more show their floor. */
    bool few_teeth = trend->falls < MIN_TEETH && trend->falls + trend->earlier_falls > 0;
    if (before_s < MIN_SHARE_BEFORE_TREND * age_s(detector))
        return !few_teeth || trend->falls == 0;
    double high = history_range(&detector->history, detector->first_t + before_s * START_UP_SHARE, trend->start_t).high;
    return !few_teeth && trend->highest > fmax(high, 0) + trend->growth * MIN_NEW_SHARE;
}

/* Long windows still see growth for a while after it has stopped. */
static bool has_resumed(const Detector *detector, const Trend *trend) {
    if (trend->start_t - detector->resolved_t > detector->resolved_t - detector->first_t)
        return true;
    double before = history_range(&detector->history, trend->start_t, detector->resolved_t).high;
    return trend->highest > fmax(before, detector->resolved_value) + trend->growth / trend->blocks;
}

/* VETO_NONE if the trend proves a leak. */
static Veto veto_of(const Detector *detector, const Trend *trend, double cap) {
    double span = trend_span(trend), room = cap - trend->peak;
    bool may_be_slack = trend->growth < fmin(SLACK_GROWTHS * detector->min_growth, SLACK_SWINGS * trend->swing);
    double patience = may_be_slack ? SLACK_PATIENCE : 1;
    bool long_enough =
        (span >= patience * PROOF_S && trend->samples >= patience * PROOF_SAMPLES) || span >= SPARSE_PROOF_S;

    bool sustained = span >= MIN_SHARE_OF_LIFE * age_s(detector) || trend->growth >= MIN_SHARE_OF_ROOM * room;
    /* Imports and compiling can take longer than any proof, but the first steps show that they were start-up. */
    bool is_start_up = !detector->leak.blocks && trend->steps >= MIN_STEPS &&
                       trend->steps / trend->step_rate < span * MIN_STEPPING_SHARE;
    if (trend->start_t < detector->excused_until_t)
        return VETO_EXCUSED;
    if (is_start_up)
        return VETO_START_UP;
    if (!long_enough)
        return span >= PROOF_S && trend->samples >= PROOF_SAMPLES ? VETO_MAY_BE_SLACK : VETO_TOO_SHORT;
    return !sustained ? VETO_NOT_SUSTAINED : !has_resumed(detector, trend) ? VETO_NOT_RESUMED : VETO_NONE;
}

static void examine_level(Detector *detector, const Level *level, double cap) {
    Finding *finding = &detector->findings[level->number];
    drop_trends(finding);
    finding->plateau = NAN;
    finding->veto = VETO_NONE;
    finding->finest_block_s = INFINITY;
    for (int length = level->number == 0 ? MIN_FINEST_BLOCK : MIN_BLOCK; length <= MAX_BLOCK; length++) {
        if (level->number > 0 &&
            ldexp(PLATEAU_BLOCKS * length, level->number) >= (double)detector->history.count * MIN_PLATEAU_SHARE)
            finding->plateau = fmax(finding->plateau, trend_plateau(level, length, detector->min_growth));
        Trend trend = trend_find(level, length, detector->min_growth);
        if (!trend.blocks)
            continue;
        finding->veto = exceeds_earlier_high(detector, &trend) ? veto_of(detector, &trend, cap) : VETO_NO_NEW_HIGH;
        if (finding->veto == VETO_NO_NEW_HIGH)
            continue;
        if (trend.even || (trend.samples >= SUSPICION_SAMPLES && trend.growth > trend.swing))
            keep_trend(&finding->suspected, &trend);
        if (finding->veto == VETO_NONE) {
            keep_trend(&finding->proven, &trend);
            finding->finest_block_s = fmin(finding->finest_block_s, trend_span(&trend) / trend.blocks);
        }
    }
}

static void examine_drift(Detector *detector, double cap) {
    Finding *finding = &detector->drifting;
    drop_trends(finding);
    finding->veto = VETO_NONE;
    DriftLine line = drift_find(detector->drift, DRIFT_GROWTHS * detector->min_growth);
    Trend trend = line.rate > 0 ? trend_of_drift(&detector->history, &line, detector->now.t) : (Trend){0};
    if (!trend.blocks || !exceeds_earlier_high(detector, &trend))
        return;
    trend.samples = trend_span(&trend) / detector->interval_s;
    keep_trend(&finding->suspected, &trend);
    if (detector->leak.blocks)
        detector->line = line;
    bool is_clear =
        line.growth >= fmin(LARGE_DRIFT_GROWTHS * detector->min_growth, CLEAR_DRIFT_OVER_NOISE * line.noise) ||
        (line.growth >= SLACK_GROWTHS * detector->min_growth && trend_span(&trend) >= LONG_DRIFT_S);
    if (!line.is_gradual || !is_clear || trend_span(&trend) < SLACK_PATIENCE * PROOF_S)
        return;
    finding->veto = veto_of(detector, &trend, cap);
    if (finding->veto == VETO_NONE) {
        keep_trend(&finding->proven, &trend);
        detector->line = line;
    }
}

/* A longer window knows the rate better, until a shorter one shows that the rate has changed. */
static const Trend *better_trend(const Trend *shorter, const Trend *longer) {
    if (!longer || !shorter)
        return longer ?: shorter;
    double difference = fabs(shorter->rate.value - longer->rate.value);
    bool changed =
        difference > RATE_CHANGE_ERRORS * shorter->rate.error && difference > RATE_CHANGE_SHARE * longer->rate.value;
    return changed && longer->shape != SHAPE_SAWTOOTH && shorter->even ? shorter : longer;
}

/* Floors know the shape, unless only a short window of them shows growth. */
static const Trend *with_drift(const Trend *of_floors, const Trend *of_drift) {
    bool is_longer = of_floors && of_drift && trend_span(of_drift) > DRIFT_OVER_WINDOW * trend_span(of_floors);
    return is_longer ? better_trend(of_floors, of_drift) : of_floors ?: of_drift;
}

/* Compares the two halves of the recent past, each long enough to hold a whole stair or tooth of this leak. */
static bool leak_has_stopped(const Detector *detector) {
    const Trend *leak = &detector->leak;
    double t = detector->now.t;
    double half = fmax(fmax(QUIET_BLOCKS * detector->leak_block_s, (t - detector->leak_start_t) / QUIET_PARTS),
                       detector->patience_s);
    if (leak->swing > leak->growth * NOISY_SWING_SHARE) /* it shows only over long windows */
        half = fmax(half, fmax(trend_span(leak) / 2, (t - detector->leak_start_t) / NOISY_QUIET_PARTS));
    Range old = history_range(&detector->history, t - 2 * half, t - half),
          newer = history_range(&detector->history, t - half, t);
    double min_rise = leak->rate.value * fmin(half, trend_span(leak)) * STOPPED_RATE_SHARE;
    return newer.low - old.low < min_rise && newer.high - old.high < min_rise && newer.mean - old.mean < min_rise &&
           (detector->line.rate == 0 || drift_has_stopped(detector->drift, &detector->line));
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
    if (!detector->leak.blocks || !is_due(detector, RESOLVE_STRIDE))
        return;
    double remaining = plateau - detector->now.value;
    bool nearly_level = plateau + fabs(remaining) < cap && remaining < leaked(detector) / LEVEL_PARTS &&
                        detector->leak.shape != SHAPE_DRIFT;
    if (!nearly_level && !leak_has_stopped(detector))
        return;
    detector->leak.blocks = 0;
    detector->resolved_t = t;
    detector->line = (DriftLine){0};
    drop_trends(&detector->drifting);
    double high =
        fmax(history_range(&detector->history, t - QUIET_BLOCKS * detector->leak_block_s, t).high, detector->now.value);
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
                   .rate = {.value = rate, .error = rate * SURGE_RATE_ERROR},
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
    double rate = pace_rate(&detector->pace, SPRINT_S, SPRINT_INTERVALS), room = fmax(cap - now->value, 0);
    assessment->sprint_s = INFINITY;
    if (rate <= 0 || room > rate * fmax(RUNAWAY_S, RUNAWAY_INTERVALS * detector->interval_s))
        return;
    Rise rise = history_rise(&detector->history, now, detector->min_growth * RISE_NOISE_SHARE);
    if (rise.amount < detector->min_growth || now->value <= rise.earlier_high ||
        (detector->takes_lumps && detector->leap > rise.amount * MAX_LEAP_SHARE))
        return;
    assessment->sprint_s = room / rate;
    bool is_the_leak = detector->leak.blocks && rate < MIN_RUNAWAY_SPEED_UP * detector->leak.rate.value;
    bool lone_jump = pace_rate(&detector->pace, LATEST_S, 1) < rate * MIN_LATEST_RATE_SHARE ||
                     (detector->leak.blocks && rise.amount < cap * MIN_RISE_SHARE_IN_A_LEAK);
    bool is_near =
        room <= rise.amount / MIN_RISE_OVER_ROOM && (!detector->is_polled || now->value >= NEAR_CAP_SHARE * cap);
    if (is_the_leak || lone_jump || rise.amount < cap * MIN_RISE_SHARE || !is_near)
        return;
    if (assessment->verdict != VERDICT_RUNAWAY)
        detector->runaway_held_s = detector->held_s;
    else if (detector->held_s > detector->runaway_held_s) /* it makes up for a throttle, which is not its own pace */
        rate = assessment->trend.rate.value;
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
    pace_add(&detector->pace, sample->t - sample->credit_s, sample->value);
    /* A paused job gives no samples, and that is when its limit is raised. */
    Assessment *assessment = &detector->assessment;
    if (cap != detector->cap && assessment->trend.blocks && isnan(assessment->forecast.plateau) &&
        !isnan(assessment->forecast.rate_per_s))
        assessment->forecast = forecast_make(&assessment->trend, sample, cap, NAN);
    detector->cap = cap;
    look_for_runaway(detector, cap);
}

static void heed_known_plateau(Detector *detector, double cap) {
    Assessment *assessment = &detector->assessment;
    double max_value = detector->known_plateau + detector->plateau_margin;
    if (!(detector->now.value <= max_value) || max_value >= cap || !assessment->trend.blocks ||
        assessment->verdict == VERDICT_RUNAWAY)
        return;
    Forecast forecast = forecast_make(&assessment->trend, &detector->now, INFINITY, NAN);
    forecast.plateau = fmax(detector->known_plateau, detector->now.value);
    assessment->forecast = forecast;
    assessment->veto = VETO_KNOWN_PLATEAU;
    assessment->verdict = VERDICT_GROWING;
}

double detector_known_plateau(const Detector *detector) {
    return detector->now.value <= detector->known_plateau + detector->plateau_margin ? detector->known_plateau : NAN;
}

void detector_expect_plateau(Detector *detector, double plateau, double margin, double cap) {
    detector->known_plateau = plateau;
    detector->plateau_margin = margin + SLACK_GROWTHS * detector->min_growth;
    heed_known_plateau(detector, cap);
}

void detector_take_pile(Detector *detector, double start_t, double rate) {
    free(detector->pile);
    detector->pile = NULL;
    double span = detector->now.t - start_t;
    DriftLine line = {start_t, rate, rate * span, PILE_RATE_ERROR * rate * span, true};
    Trend trend = rate > 0 ? trend_of_drift(&detector->history, &line, detector->now.t) : (Trend){0};
    /* Where the footprint is calm enough to show it, that has the last word. */
    bool is_hidden = trend.swing > line.growth / PILE_BLOCKS || detector->assessment.trend.shape == SHAPE_PILE;
    if (!trend.blocks || !is_hidden || start_t < fmax(detector->excused_until_t, detector->resolved_t))
        return;
    trend.shape = SHAPE_PILE;
    trend.peak_rate = rate;
    keep_trend(&detector->pile, &trend);
}

void detector_excuse(Detector *detector) {
    detector->excused_until_t = detector->now.t;
    detector->leak.blocks = 0;
    detector->line = (DriftLine){0};
    drop_trends(&detector->drifting);
    detector_take_pile(detector, 0, 0);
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
    Veto veto = VETO_NONE;
    for (int level = 0; level < detector->level_count; level++) {
        const Finding *finding = &detector->findings[level];
        proof = better_trend(proof, finding->proven);
        block_s = fmin(block_s, finding->finest_block_s);
        plateau = fmax(plateau, finding->plateau);
        veto = finding->veto ?: veto;
    }
    const Finding *drifting = &detector->drifting;
    proof = with_drift(proof, drifting->proven);
    block_s = isinf(block_s) && proof ? trend_span(proof) / proof->blocks : block_s;
    if (!proof && detector->leak.blocks && drifting->suspected && detector->leak.shape == SHAPE_DRIFT)
        detector->leak = *drifting->suspected;
    update_leak(detector, proof, block_s, plateau, cap);

    Assessment *assessment = &detector->assessment;
    assessment->veto = detector->leak.blocks ? VETO_NONE : veto;
    if (detector->now.t - detector->runaway_t < fmax(RUNAWAY_HOLD_S, RUNAWAY_HOLD_INTERVALS * detector->interval_s) &&
        !detector->leak.blocks)
        return;                    /* Hysteresis: the runaway verdict is kept through short pauses. */
    const Trend *suspicion = NULL; /* not before now: an alarm that resolves drops them all */
    for (int level = 0; level < detector->level_count; level++)
        suspicion = better_trend(suspicion, detector->findings[level].suspected);
    suspicion = with_drift(suspicion, drifting->suspected);
    if (suspicion && suspicion->start_t < detector->resolved_t &&
        suspicion->highest <= detector->resolved_value + detector->min_growth)
        suspicion = NULL;
    const Trend *trend = detector->leak.blocks ? &detector->leak : detector->pile ?: suspicion;
    if (trend) {
        assessment->verdict = trend == suspicion ? VERDICT_GROWING : VERDICT_LEAK;
        assessment->trend = *trend;
        assessment->forecast = forecast_make(trend, &detector->now, cap, trend->shape >= SHAPE_DRIFT ? NAN : plateau);
    } else {
        bool starting = assessment->verdict == VERDICT_STARTING &&
                        (age_s(detector) < STARTING_S || detector->history.count < STARTING_SAMPLES);
        assessment->verdict = starting ? VERDICT_STARTING : VERDICT_STEADY;
        assessment->trend = (Trend){0};
        assessment->forecast = forecast_none();
    }
}

void detector_idle(Detector *detector, const Sample *sample) {
    detector->first_t = fmin(detector->first_t, sample->t);
    detector->now = *sample;
    detector->assessment.verdict = age_s(detector) < STARTING_S ? VERDICT_STARTING : VERDICT_STEADY;
}

void detector_sample(Detector *detector, const Sample *sample, double cap) {
    bool is_after_gap = false;
    if (detector->history.count == 0) {
        detector->first_t = fmin(detector->first_t, sample->t);
        detector->drift = must(calloc(1, sizeof(Drift)));
    } else {
        double gap = sample->t - history_last_t(&detector->history), usual = detector->interval_s;
        is_after_gap = gap > MAX_GAP_INTERVALS * usual;
        detector->interval_s =
            usual > 0 ? usual + (fmin(gap, MAX_GAP_INTERVALS * usual) - usual) * INTERVAL_SMOOTHING : gap;
    }
    detector->now = *sample;
    int levels = history_add(&detector->history, sample, is_after_gap);
    if (levels > detector->level_count) {
        detector->findings = must(reallocarray(detector->findings, (size_t)levels, sizeof(Finding)));
        detector->findings[detector->level_count++] = (Finding){.plateau = NAN};
    }
    Level level;
    for (int number = 0; number < levels && is_due(detector, 1); number++) {
        history_read_level(&detector->history, number, &level);
        examine_level(detector, &level, cap);
    }
    if (drift_add(detector->drift, sample->t, sample->value))
        examine_drift(detector, cap);
    assess(detector, cap);
    heed_known_plateau(detector, cap);
    detector_poll(detector, sample, cap);
}

Rise detector_rise(const Detector *detector) {
    Rise rise = history_rise(&detector->history, &detector->now, detector->min_growth * RISE_NOISE_SHARE);
    if (detector->leak.blocks && leaked(detector) > rise.amount)
        return (Rise){
            .amount = leaked(detector), .start_t = detector->leak_start_t, .earlier_high = detector->leak_start_value};
    return rise;
}
