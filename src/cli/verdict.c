#include "cli/verdict.h"

#include "base/log.h"
#include "cli/client.h"
#include "proc/machine.h"
#include "record/comparison.h"

static int announce(const GateFinding *found, json_t *job) {
    static const struct {
        const char *name, *words;
        int status;
    } verdicts[] = {[GATE_PASSED] = {"passed", "passed", EXIT_SUCCESS},
                    [GATE_TOO_SHORT] = {"too_short", "failed, too short to judge", EXIT_TOO_SHORT},
                    [GATE_UNWATCHED] = {"unwatched", "failed, could not watch", EXIT_UNWATCHED},
                    [GATE_LEAKED] = {"leaked", "failed", EXIT_LEAKED}};
    log_line("gate: %s: %s", verdicts[found->verdict].words, found->text.text);
    json_object_set_new(job, "gate",
                        json_pack("{s:s, s:o, s:o, s:o, s:o}", "verdict", verdicts[found->verdict].name, "finding",
                                  json_text(found->text.text), "judged_s", json_figure(found->seconds), "steps",
                                  json_whole(found->steps), "growth_bytes", json_whole(found->growth_bytes)));
    return verdicts[found->verdict].status;
}

static GateFinding unmeasured(GateVerdict verdict, const char *words) {
    GateFinding found = {.verdict = verdict, .seconds = NAN, .steps = NAN, .growth_bytes = NAN};
    text_append(&found.text, "%s", words);
    return found;
}

static int announce_unwatched(const char *reason, json_t *job) {
    GateFinding found = unmeasured(GATE_UNWATCHED, reason);
    return announce(&found, job);
}

static GateFinding judge(const Gate *gate, const Series *series, const Monitor *monitor, double peak, bool has_alarm) {
    GateFinding found = gate->fails_on_leak || gate->max_growth > 0 ? gate_judge_growth(gate, series, monitor)
                                                                    : unmeasured(GATE_PASSED, "");
    if (gate->fails_on_leak && has_alarm && isnan(gate->warmup) && found.verdict != GATE_LEAKED) {
        text_append(&found.text, "; a leak alert stood at the end");
        found.verdict = GATE_LEAKED;
    }
    Supply machine = {0};
    machine_read_supply(&machine);
    double most = size_resolve(gate->max_peak, machine.total);
    if (most > 0) {
        text_append(&found.text, "%sthe peak was %s, and --max-peak is %s", found.text.text[0] ? "; " : "",
                    isnan(peak) ? "never sampled" : size_phrase(peak).text, size_phrase(most).text);
        if (peak > most || (isnan(peak) && found.verdict == GATE_PASSED))
            found.verdict = peak > most ? GATE_LEAKED : GATE_TOO_SHORT;
    }
    return found;
}

int verdict_on_series(const Gate *gate, const Series *series, const Monitor *monitor, double peak, bool has_alarm,
                      json_t *job) {
    GateFinding found = judge(gate, series, monitor, peak, has_alarm);
    return announce(&found, job);
}

static void judge_against(const Baseline *baseline, const json_t *job, GateFinding *found) {
    static const GateVerdict verdicts[] = {
        [BASELINE_MET] = GATE_PASSED, [BASELINE_TOO_SHORT] = GATE_TOO_SHORT, [BASELINE_EXCEEDED] = GATE_LEAKED};
    CLEANUP(record_destroy) Record *record = must(record_from_store(job));
    text_append(&found->text, "%s", found->text.text[0] ? "; " : "");
    GateVerdict verdict = verdicts[comparison_judge(baseline->record, record, baseline->margin, &found->text)];
    found->verdict = verdict > found->verdict ? verdict : found->verdict;
}

static bool has_standing_leak(const json_t *job) {
    size_t index;
    json_t *alert;
    json_array_foreach (json_object_get(job, "alerts"), index, alert)
        if (json_text_is(alert, "kind", "leak") && !json_text_is(alert, "state", "resolved"))
            return true;
    return false;
}

int verdict_on_run(const Gate *gate, const Baseline *baseline, const AttemptResult *result) {
    json_auto_t *csv = NULL;
    Error error = {"no daemon took the job"};
    if (!result->job ||
        client_call(&result->socket, "GET", client_job_path(json_get_text(result->job, "id"), "/series").text, NULL,
                    &csv, &error) < 0)
        return announce_unwatched(error.text, result->job);
    if (result->was_lost)
        return announce_unwatched("the daemon was gone for a part of the run", result->job);
    CLEANUP(series_finish) Series series = {0};
    CLEANUP(monitor_destroy) Monitor *monitor = monitor_create();
    series_from_csv(&series, monitor, json_string_value(csv));
    GateFinding found =
        judge(gate, &series, monitor, json_get_number(result->job, "peak_bytes"), has_standing_leak(result->job));
    if (baseline->record)
        judge_against(baseline, result->job, &found);
    return announce(&found, result->job);
}
