#include "record/evidence.h"

#include <math.h>
#include <stdio.h>

/* Step times of a healthy job on a shared machine wander by about a tenth. */
#define NOTABLE_SLOWDOWN 0.15
/* A job is no longer thought to be loading at this age, or if its growth began after half of that. */
#define MAX_LOADING_S 3600.0
/* The peaks are mentioned if the time left differs by this share from what the rate and the present size would give. */
#define NOTABLE_PEAK_SHARE 0.1

static const struct {
    const char *name, *words;
} shapes[] = {
    [SHAPE_LINEAR] = {"linear", "in a straight line"},
    [SHAPE_STAIRCASE] = {"staircase", "as a staircase"},
    [SHAPE_SAWTOOTH] = {"sawtooth", "beneath a sawtooth or spikes"},
    [SHAPE_PEAKS] = {"peaks", "as ever higher spikes"},
    [SHAPE_ACCELERATING] = {"accelerating", "ever faster"},
    [SHAPE_SLOWING] = {"slowing", "ever more slowly"},
    [SHAPE_SURGE] = {"surge", "in one climb"},
    [SHAPE_DRIFT] = {"drift", "unevenly"},
    [SHAPE_PILE] = {"pile", "while the whole swings too much to show it"},
};

const char *evidence_shape_name(Shape shape) {
    return shapes[shape].name;
}

Phrase evidence_amount(const Resource *resource, double amount) {
    if (resource_is_bytes(resource))
        return size_phrase(amount);
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, amount < 10 ? "%.2g %s" : "%.0f %s", amount,
             resource_kind_name(resource->kind));
    return phrase;
}

Phrase evidence_place(const Resource *resource) {
    Phrase phrase = {""};
    if (resource->kind >= RESOURCE_GPU)
        snprintf(phrase.text, sizeof phrase.text, " %son GPU %s", resource->kind == RESOURCE_GPU ? "" : "of tensors ",
                 resource->device.text);
    return phrase;
}

static void append_rate(Text *text, const Resource *resource) {
    const Forecast *forecast = &resource->detector.assessment.forecast;
    bool fast = forecast->rate_per_s >= (resource_is_bytes(resource) ? 10 * MIB : 1);
    Phrase rate = evidence_amount(resource, forecast->rate_per_s * (fast ? 1 : 3600));
    if (isnan(forecast->per_step))
        text_append(text, "%s/%s", rate.text, fast ? "s" : "h");
    else
        text_append(text, "%s per step (%s/%s)", evidence_amount(resource, forecast->per_step).text, rate.text,
                    fast ? "s" : "h");
}

static void append_outlook(Text *text, const Resource *resource) {
    const Forecast *forecast = &resource->detector.assessment.forecast;
    if (!isnan(forecast->plateau)) {
        text_append(text, "; it is levelling off near %s", evidence_amount(resource, forecast->plateau).text);
        return;
    }
    if (isnan(forecast->eta_s))
        return;
    const Resource *bounded = resource->meets_siblings_limit ? resource->sibling : resource;
    Phrase cap = evidence_amount(bounded, resource_cap(bounded));
    double plain_s = (resource_cap(resource) - resource->used) / forecast->rate_per_s;
    if (resource->detector.assessment.trend.shape == SHAPE_ACCELERATING)
        text_append(text, ", and speeding up");
    else if (forecast->eta_s >= 1 && forecast->eta_s < (1 - NOTABLE_PEAK_SHARE) * plain_s)
        text_append(text, ", with peaks of %s%s", evidence_amount(resource, forecast->peak).text,
                    forecast->peak_rate_per_s > (1 + NOTABLE_PEAK_SHARE) * forecast->rate_per_s ? " that rise faster"
                                                                                                : "");
    if (bounded->limit <= bounded->ceiling)
        text_append(text, "; it reaches its limit of %s", cap.text);
    else
        text_append(text, "; it runs out of room at %s", cap.text);
    if (forecast->eta_s < 1) {
        text_append(text, " at any moment");
        return;
    }
    text_append(text, " in about %s", duration_phrase(forecast->eta_s).text);
    if (forecast->eta_s >= 10)
        text_append(text, " (%s)", duration_range_phrase(forecast->eta_low_s, forecast->eta_high_s).text);
}

static bool may_be_loading(const Resource *resource) {
    const Detector *detector = &resource->detector;
    double age_s = detector->now.t - detector->first_t;
    double start_t = detector->leak.blocks ? detector->leak_start_t : detector->assessment.trend.start_t;
    return resource_is_bytes(resource) && detector->now.step == 0 && start_t - detector->first_t < MAX_LOADING_S / 2 &&
           age_s < MAX_LOADING_S;
}

Text evidence_headline(const Resource *resource, bool is_paused) {
    static const char *const openings[] = {"is starting", "is steady", "is growing by ", "is leaking ",
                                           "is running away at "};
    Verdict verdict = resource->detector.assessment.verdict;
    Text text = {""};
    if (verdict >= VERDICT_GROWING && isnan(resource->used)) {
        text_append(&text, "was growing when it could last be read");
        return text;
    }
    text_append(&text, "%s", openings[verdict]);
    if (verdict >= VERDICT_GROWING) {
        append_rate(&text, resource);
        text_append(&text, "%s", evidence_place(resource).text);
        const Detector *detector = &resource->detector;
        if (detector->now.step > 0 && !trend_is_over_steps(&detector->assessment.trend, &detector->now))
            text_append(&text, " inside one step");
        append_outlook(&text, resource);
        if (is_paused && !isnan(detector->assessment.forecast.eta_s))
            text_append(&text, " after it is resumed");
        if (may_be_loading(resource))
            text_append(&text, "; no step has been seen yet, so it may be loading");
    }
    return text;
}

static void append_place(Text *text, const Trend *trend) {
    const double *parts = trend->part_growth, most = trend->growth / 2;
    if (!isnan(parts[PART_SHARED]))
        text_append(text, "; it is %s memory%s", parts[PART_SHARED] > most ? "shared" : "anonymous",
                    parts[PART_SWAPPED] > most ? ", going to swap" : "");
    if (!isnan(parts[PART_WORKERS]))
        text_append(text, "%s in the %s", isnan(parts[PART_SHARED]) ? "; it is" : "",
                    parts[PART_WORKERS] > most ? "workers" : "parent process");
}

static void append_steps(Text *text, const Trend *trend, const Sample *now) {
    if (now->step == 0)
        return;
    if (!trend_is_over_steps(trend, now)) {
        text_append(text, "; %s of it inside one step", trend->steps < TREND_MIN_STEPS ? "all" : "most");
        return;
    }
    text_append(text, "; it is spread over %.0f steps", trend->step_rate * trend_span(trend));
    if (trend->slowdown >= NOTABLE_SLOWDOWN)
        text_append(text, "; steps have become %.0f%% slower", 100 * trend->slowdown);
}

/* A tensor that is made anew and larger on each step leaves a block in the cache each time. */
static void append_cache(Text *text, const Resource *tensors) {
    double rate = tensors->sibling->detector.assessment.forecast.rate_per_s;
    if (rate > 4 * tensors->detector.assessment.forecast.rate_per_s && resource_grows_in_cache(tensors->sibling))
        text_append(text, "; the allocator's cache grows faster, by %s/s, and other jobs cannot use that",
                    size_phrase(rate).text);
}

Text evidence_reasons(const Resource *resource) {
    const Detector *detector = &resource->detector;
    const Trend *trend = &detector->assessment.trend;
    Text text = {""};
    if (detector->assessment.verdict == VERDICT_STARTING) {
        text_append(&text, "too few samples yet");
        return text;
    }
    if (detector->assessment.verdict == VERDICT_STEADY) {
        bool stopped = isfinite(detector->resolved_t);
        text_append(&text, "%s %s",
                    stopped ? "earlier growth stopped; none sustained in the last" : "no sustained growth in",
                    duration_phrase(detector->now.t - (stopped ? detector->resolved_t : detector->first_t)).text);
        return text;
    }
    if (trend->shape == SHAPE_SURGE)
        text_append(&text, "it rose");
    else if (trend->shape == SHAPE_DRIFT)
        text_append(&text, "its usual level rose");
    else if (trend->shape == SHAPE_PILE)
        text_append(&text, "old blocks from one place piled up");
    else
        text_append(&text, "the %s rose in each of the last %d windows,", trend->curve, trend->blocks);
    double grown = trend->shape == SHAPE_SURGE ? trend->growth : trend->rate.value * trend_span(trend);
    text_append(&text, " by %s in %s, %s", evidence_amount(resource, grown).text,
                duration_phrase(trend_span(trend)).text, shapes[trend->shape].words);
    append_place(&text, trend);
    if (resource_grows_in_cache(resource))
        text_append(&text, "; it is the allocator's cache that grows, and not the tensors in it");
    if (resource->kind == RESOURCE_GPU_ALLOCATED)
        append_cache(&text, resource);
    append_steps(&text, trend, &detector->now);
    return text;
}
