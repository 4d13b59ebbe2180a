#include <assert.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/saved_report.h"
#include "cli/source.h"
#include "record/comparison.h"
#include "record/post_mortem.h"
#include "record/run_growth.h"

#define MAX_SITES 6
#define MIN_DIFFERENCE (2 * MIB)

/* A job is often named after its script, so a file of that name does not make it a report. */
static bool looks_like_report(const char *word) {
    static const char *const suffixes[] = {".json", ".html", ".htm"};
    return strchr(word, '/') || text_find(strrchr(word, '.') ?: "", suffixes, COUNT_OF(suffixes)) >= 0;
}

static int load(const char *word, Record **ret, Error *error) {
    bool is_file = access(word, F_OK) == 0;
    if (is_file && looks_like_report(word))
        return saved_report_read(word, ret, error);
    json_auto_t *job = NULL;
    int r = client_ask("GET", client_job_path(word, "?overall=1").text, NULL, &job, error);
    if (r < 0)
        return is_file || looks_like_report(word) ? saved_report_read(word, ret, error) : r;
    json_decref(source_fill_in(job));
    *ret = post_mortem_complete(record_from_store(job));
    return *ret ? 0 : error_set(error, -EPERM, "%.60s is not your job", word);
}

static void print_row(const char *title, const char *a, const char *b) {
    output_line(path_format("%-14s  %-22s  %s", title, a, b).text);
}

static void print_growth(const char *title, const json_t *runs[static 2], const char *prefix) {
    RunGrowth growths[2];
    bool by_steps = true;
    for (int i = 0; i < 2; i++) {
        growths[i] = (RunGrowth){json_get_number(runs[i], path_format("%sgrowth_bytes_per_s", prefix).text),
                                 json_get_number(runs[i], path_format("%sgrowth_bytes_per_step", prefix).text), NAN};
        by_steps = by_steps && (growths[i].per_step > 0 || !(growths[i].per_s > 0));
    }
    print_row(title, run_growth_phrase(&growths[0], by_steps).text, run_growth_phrase(&growths[1], by_steps).text);
}

static Phrase step_time(const json_t *run) {
    double seconds = json_get_number(run, "step_s");
    Phrase phrase = output_duration(run, "step_s");
    if (seconds < 0.9995)
        snprintf(phrase.text, sizeof phrase.text, "%.3g ms", 1000 * seconds);
    return phrase;
}

static const char *outcome_of(const json_t *run) {
    return json_string_value(json_object_get(json_object_get(run, "outcome"), "headline")) ?: "is running";
}

static Text site_title(const json_t *site) {
    const json_t *location = json_array_get(json_object_get(site, "locations"), 0);
    const char *place =
        *json_get_text(site, "function") ? json_get_text(site, "function") : json_get_text(site, "library");
    Text text = {""};
    if (location)
        text_append(&text, "%s:%.0f   %s", basename(json_get_text(location, "file")), json_get_number(location, "line"),
                    json_get_text(site, "source"));
    else if (json_text_is(site, "kind", "live"))
        text_append(&text, "in %s", *place ? place : "Python");
    else
        text_append(&text, json_text_is(site, "kind", "freed_heap") ? "freed, but kept by malloc" : "shared memory");
    return text;
}

static void print_sites(const json_t *sites) {
    for (size_t i = 0; i < json_array_size(sites) && i < MAX_SITES; i++) {
        const json_t *site = json_array_get(sites, i);
        if (fabs(json_get_number(site, "a_bytes") - json_get_number(site, "b_bytes")) < MIN_DIFFERENCE)
            return;
        if (i == 0)
            printf("\nWhat differs most, at each peak:\n%10s  %10s\n", "BEFORE", "NOW");
        output_line(path_format("%10s  %10s  %s", output_size(site, "a_bytes").text, output_size(site, "b_bytes").text,
                                site_title(site).text)
                        .text);
    }
}

static void print_comparison(const json_t *comparison) {
    const json_t *a = json_object_get(comparison, "a"), *b = json_object_get(comparison, "b"), *runs[] = {a, b};
    output_line(json_get_text(comparison, "summary"));
    putchar('\n');
    print_row("", "BEFORE", "NOW");
    print_row("Job", json_get_text(a, "id"), json_get_text(b, "id"));
    print_row("Peak", output_size(a, "peak_bytes").text, output_size(b, "peak_bytes").text);
    print_growth("Growth", runs, "");
    if (json_get_number(a, "gpu_peak_bytes") > 0 || json_get_number(b, "gpu_peak_bytes") > 0) {
        print_row("GPU peak", output_size(a, "gpu_peak_bytes").text, output_size(b, "gpu_peak_bytes").text);
        print_growth("GPU growth", runs, "gpu_");
    }
    print_row("Step time", step_time(a).text, step_time(b).text);
    print_row("Ran for", output_duration(a, "elapsed_s").text, output_duration(b, "elapsed_s").text);
    print_row("Outcome", outcome_of(a), outcome_of(b));
    print_sites(json_object_get(comparison, "sites"));
}

int command_compare(Arguments *arguments, Error *error) {
    CLEANUP(record_destroy) Record *a = NULL, *b = NULL;
    int r = load(arguments->words[0], &a, error);
    if (r >= 0)
        r = load(arguments->words[1], &b, error);
    if (r < 0)
        return r;
    assert(a && b);
    if (strcmp(a->id, b->id) == 0 && strcmp(arguments->words[0], arguments->words[1]) == 0 &&
        strcmp(arguments->words[0], a->name) == 0)
        return error_set(error, -EINVAL, "both are %s, the latest job of that name; `leakbrake list` has the ids",
                         a->id);
    json_auto_t *comparison = comparison_make(a, b);
    if (arguments->json)
        output_json(stdout, comparison);
    else
        print_comparison(comparison);
    return 0;
}
