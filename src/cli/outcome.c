#include "cli/outcome.h"

#include <math.h>
#include <string.h>

#include "cli/breakdown.h"
#include "cli/cause.h"
#include "record/post_mortem.h"

/* With less than this share of its peak left at the end, a job had let go of most of it. */
#define MIN_END_SHARE 0.5

Text outcome_describe(const json_t *job, bool is_read_now) {
    CLEANUP(record_destroy) Record *record = post_mortem_complete(record_from_store(job));
    CLEANUP(outcome_destroy) Outcome *given = fields_from_json(&outcome_schema, json_object_get(job, "outcome"));
    const Outcome *outcome = given ?: record ? record->outcome : NULL;
    return outcome ? outcome_sentence(outcome, json_get_text(job, "name"), json_get_number(job, "started_unix_s"),
                                      is_read_now)
                   : (Text){""};
}

void outcome_print_lines(const json_t *job, void (*print)(const char *line)) {
    const json_t *outcome = json_object_get(job, "outcome"), *locations = json_object_get(outcome, "locations");
    if (!json_equal(locations, json_object_get(json_object_get(job, "cause"), "locations")))
        locations_print(locations, json_object_get(job, "source_lines"), print);
    if (*json_get_text(outcome, "advice"))
        print(json_get_text(outcome, "advice"));
}

void outcome_print_memory(const json_t *job, size_t max_sites, void (*print)(const char *line)) {
    const json_t *end = json_object_get(job, "top_at_end"), *peak = json_object_get(job, "top_at_peak");
    const json_t *top =
        json_get_number(end, "total_bytes") >= MIN_END_SHARE * fmax(json_get_number(peak, "total_bytes"), 0) ? end
                                                                                                             : peak;
    if (json_array_size(json_object_get(top, "sites")) > 0)
        breakdown_print(top, json_object_get(job, "source_lines"), max_sites, print);
}

Text outcome_past_growth(const json_t *figures) {
    const char *summary = json_get_text(figures, "summary");
    bool is_present = text_starts_with(summary, "is ");
    Text text = {""};
    summary += is_present ? strlen("is ") : 0;
    text_append(&text, "%s%.*s", is_present ? "was " : "", (int)strcspn(summary, ";,"), summary);
    return text;
}
