#include "record/outcome.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "base/units.h"

static const char *const kind_names[] = {"success", "failure", "signal", "out_of_memory", "ended", "unknown", NULL};

static const Field fields[] = {
    FIELD(Outcome, kind, FIELD_ENUM, .names = kind_names),
    FIELD(Outcome, at_unix_s, FIELD_FIGURE),
    FIELD(Outcome, headline, FIELD_TEXT),
    FIELD(Outcome, detail, FIELD_TEXT, DETAIL_BRIEF),
    FIELD(Outcome, summary, FIELD_TEXT, DETAIL_BRIEF),
    FIELD(Outcome, advice, FIELD_TEXT, DETAIL_BRIEF),
    FIELD(Outcome, gpu_verdict, FIELD_CHARS, DETAIL_BRIEF),
    FIELD(Outcome, requested_bytes, FIELD_WHOLE, DETAIL_BRIEF),
    FIELD(Outcome, locations, FIELD_LIST, DETAIL_BRIEF, .schema = &location_schema),
};
const Schema outcome_schema = SCHEMA(Outcome, fields);

void outcome_destroy(Outcome **outcome) {
    fields_destroy(&outcome_schema, *outcome);
    *outcome = NULL;
}

static Phrase local_time(const char *format, time_t time) {
    Phrase phrase = {""};
    struct tm parts;
    if (localtime_r(&time, &parts))
        strftime(phrase.text, sizeof phrase.text, format, &parts);
    return phrase;
}

static void append_date(Text *text, time_t then, bool is_read_now) {
    static const char *const days[] = {"today", "yesterday"};
    Phrase day = local_time("on %Y-%m-%d", then);
    const char *name = day.text;
    for (time_t ago = 0; is_read_now && ago < (time_t)COUNT_OF(days); ago++)
        if (strcmp(day.text, local_time("on %Y-%m-%d", time(NULL) - ago * 24 * 3600).text) == 0)
            name = days[ago];
    text_append(text, " %s at %s", name, local_time("%H:%M", then).text);
}

Text outcome_sentence(const Outcome *outcome, const char *name, double started_unix_s, bool is_read_now) {
    Text text = {""};
    text_append(&text, "%s %s", name, outcome->headline ?: "ended");
    if (isfinite(outcome->at_unix_s - started_unix_s)) {
        append_date(&text, (time_t)outcome->at_unix_s, is_read_now);
        text_append(&text, ", after %s", duration_phrase(outcome->at_unix_s - started_unix_s).text);
    }
    if (outcome->detail)
        text_append(&text, ": %s", outcome->detail);
    return text;
}
