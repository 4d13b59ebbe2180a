#include "record/comparison.h"

#include <math.h>
#include <string.h>

#include "record/run_growth.h"
#include "record/site_pairs.h"

/* Two runs of the same code differ by this much. */
#define SAME_PEAK_SHARE 0.05
#define SAME_PEAK_BYTES (8 * MIB)
#define SAME_RATE_SHARE 0.3
/* As for the other gates, a shorter time does not show growth reliably. */
#define MIN_GATE_S 20.0

typedef struct Run {
    const Record *record;
    const ResourceFigures *resource; /* NULL if it has none */
    RunGrowth growth;
} Run;

static Run run_of(const Record *record, bool on_gpu) {
    const ResourceFigures *resource = on_gpu ? run_fullest_gpu(&record->figures) : run_resource(&record->figures, "");
    return (Run){record, resource, run_growth(&record->figures, resource)};
}

static double peak_of(const Run *run) {
    return run->resource ? run->resource->peak : NAN;
}

static bool leaks(const Run *run) {
    return run->growth.per_s > 0 && isnan(run->growth.plateau);
}

/* Per step if both allow it, since a faster machine leaks more in an hour. */
static bool goes_by_steps(const Run *a, const Run *b) {
    return (a->growth.per_step > 0 || !(a->growth.per_s > 0)) && (b->growth.per_step > 0 || !(b->growth.per_s > 0));
}

static double rate_of(const Run *run, bool by_steps) {
    return run->growth.per_s == 0 ? 0 : by_steps ? run->growth.per_step : run->growth.per_s;
}

/* " at train.py:57": its cause, or else the line that has grown most. */
static Text place_of(const Run *run) {
    const Record *record = run->record;
    const List *locations = record->cause && !record->cause->is_past ? &record->cause->locations : NULL;
    bool on_host = run->resource->kind == RESOURCE_MEMORY;
    Text text = {""};
    double most = RUN_MIN_GROWTH / 2;
    const List *sites = on_host && !locations && record->top_at_peak ? &record->top_at_peak->sites : &(List){0};
    FOR_EACH_ITEM (BreakdownSite, site, sites) {
        if (site->locations.count > 0 && site->grown_bytes > most) {
            most = site->grown_bytes;
            locations = &site->locations;
        }
    }
    const Location *first = locations && locations->count > 0 ? locations->items[0] : NULL;
    if (!on_host)
        text_append(&text, " on the GPU");
    if (first && first->file)
        text_append(&text, " at %.200s:%d", basename(first->file), first->line);
    return text;
}

/* Whether the earlier run's leak would have shown in the later. */
static bool would_show(const Run *a, const Run *b) {
    const Figures *later = &b->record->figures;
    double per_s = a->growth.per_step > 0 && later->step_s > 0 ? a->growth.per_step / later->step_s : a->growth.per_s;
    return !isnan(b->growth.per_s) && per_s * run_judged_s(later) >= RUN_MIN_GROWTH;
}

static void describe_leaks(Text *text, const Run *a, const Run *b) {
    bool by_steps = goes_by_steps(a, b);
    Phrase before = run_growth_phrase(&a->growth, by_steps), now = run_growth_phrase(&b->growth, by_steps);
    double ratio = rate_of(b, by_steps) / rate_of(a, by_steps);
    if (!leaks(a))
        text_append(text, "There is a %sleak%s: %s now, %s before.", isnan(a->growth.per_s) ? "" : "new ",
                    place_of(b).text, now.text, isnan(a->growth.plateau) ? before.text : "bounded");
    else if (leaks(b))
        text_append(text, "The leak%s is %s: %s before, %s now.", place_of(b).text,
                    ratio < 1 - SAME_RATE_SHARE   ? "smaller"
                    : ratio > 1 + SAME_RATE_SHARE ? "larger"
                                                  : "still there",
                    before.text, now.text);
    else if (!isnan(b->growth.plateau))
        text_append(text, "The leak%s is bounded now: %s before, and now it levels off near %s.", place_of(a).text,
                    before.text, size_phrase(b->growth.plateau).text);
    else if (would_show(a, b))
        text_append(text, "The leak%s is gone: %s before, none now.", place_of(a).text, before.text);
    else
        text_append(text, "The second run is too short to tell whether the leak%s (%s) is gone.", place_of(a).text,
                    before.text);
}

static bool has_moved(const Run *a, const Run *b) {
    return fabs(peak_of(b) - peak_of(a)) > fmax(SAME_PEAK_SHARE * peak_of(a), SAME_PEAK_BYTES);
}

static void describe_peaks(Text *text, const Run *a, const Run *b, bool on_gpu) {
    double before = peak_of(a), now = peak_of(b);
    if (isnan(before) || isnan(now))
        text_append(text, "The %s run ended before its memory was sampled.", isnan(now) ? "second" : "first");
    else if (has_moved(a, b))
        text_append(text, "The peak%s is %.0f%% %s: %s before, %s now.", on_gpu ? " on the GPU" : "",
                    100 * fabs(now / before - 1), now < before ? "lower" : "higher", size_phrase(before).text,
                    size_phrase(now).text);
    else
        text_append(text, "The peak is about the same: %s before, %s now.", size_phrase(before).text,
                    size_phrase(now).text);
}

static Text summarise(const Record *a, const Record *b) {
    Run host[] = {run_of(a, false), run_of(b, false)}, gpu[] = {run_of(a, true), run_of(b, true)};
    bool on_gpu = has_moved(&gpu[0], &gpu[1]) && !has_moved(&host[0], &host[1]);
    Text text = {""};
    if (leaks(&host[0]) || leaks(&host[1]))
        describe_leaks(&text, &host[0], &host[1]);
    else if (leaks(&gpu[0]) || leaks(&gpu[1]))
        describe_leaks(&text, &gpu[0], &gpu[1]);
    else
        describe_peaks(&text, on_gpu ? &gpu[0] : &host[0], on_gpu ? &gpu[1] : &host[1], on_gpu);
    if (b->outcome && b->outcome->kind != OUTCOME_SUCCESS && b->outcome->kind != OUTCOME_UNKNOWN)
        text_append(&text, " The second run %s.", b->outcome->headline ?: "did not succeed");
    return text;
}

static json_t *describe_run(const Record *record) {
    Run host = run_of(record, false), gpu = run_of(record, true);
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "id", record->id, "name",
                     json_text(record->name), "started_unix_s", json_figure(record->started_unix_s), "elapsed_s",
                     json_figure(record->figures.elapsed_s), "peak_bytes", json_whole(peak_of(&host)),
                     "growth_bytes_per_s", json_figure(host.growth.per_s), "growth_bytes_per_step",
                     json_figure(host.growth.per_step), "step_s", json_figure(record->figures.step_s), "gpu_peak_bytes",
                     json_whole(peak_of(&gpu)), "gpu_growth_bytes_per_s", json_figure(gpu.growth.per_s),
                     "gpu_growth_bytes_per_step", json_figure(gpu.growth.per_step), "outcome",
                     fields_to_json(&outcome_schema, record->outcome, DETAIL_PUBLIC));
}

json_t *comparison_make(const Record *a, const Record *b) {
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "summary", json_text(summarise(a, b).text), "peak_ratio",
                     json_figure(b->figures.peak_bytes / a->figures.peak_bytes), "a", describe_run(a), "b",
                     describe_run(b), "sites", site_pairs_make(a, b));
}

static BaselineVerdict judge_run(const Run *a, const Run *b, double margin, Text *finding) {
    bool by_steps = goes_by_steps(a, b);
    text_append(finding, "%s was %s (baseline: %s)", a->resource->device.text[0] ? "; the GPU's peak" : "the peak",
                size_phrase(peak_of(b)).text, size_phrase(peak_of(a)).text);
    bool is_worse = peak_of(b) > fmax(peak_of(a) * (1 + margin), peak_of(a) + SAME_PEAK_BYTES);
    bool is_untold = isnan(peak_of(b));
    const Figures *figures = &b->record->figures;
    if (run_judged_s(&a->record->figures) < MIN_GATE_S || isnan(a->growth.per_s)) {
        text_append(finding, ", and the baseline is too short to compare growth");
    } else if (run_judged_s(figures) < MIN_GATE_S / 2 || isnan(b->growth.per_s)) {
        text_append(finding, ", and this run is too short to compare growth");
        is_untold = true;
    } else {
        text_append(finding, " and its growth %s (baseline: %s)", run_growth_phrase(&b->growth, by_steps).text,
                    run_growth_phrase(&a->growth, by_steps).text);
        double excess_share = 1 - rate_of(a, by_steps) * (1 + margin) / rate_of(b, by_steps);
        is_worse = is_worse ||
                   (b->growth.per_s > 0 && excess_share * b->growth.per_s * run_judged_s(figures) > RUN_MIN_GROWTH / 2);
    }
    return is_worse ? BASELINE_EXCEEDED : is_untold ? BASELINE_TOO_SHORT : BASELINE_MET;
}

BaselineVerdict comparison_judge(const Record *baseline, const Record *record, double margin, Text *finding) {
    BaselineVerdict verdict = BASELINE_MET;
    for (int on_gpu = 0; on_gpu <= 1; on_gpu++) {
        Run a = run_of(baseline, on_gpu), b = run_of(record, on_gpu);
        BaselineVerdict its = a.resource ? judge_run(&a, &b, margin, finding) : BASELINE_MET;
        verdict = its > verdict ? its : verdict;
    }
    text_append(finding, "; the margin is %g%%", 100 * margin);
    return verdict;
}
