#include "cli/output.h"

#include <math.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/arguments.h"

#define RECENT_S 86400.0

void output_json(FILE *out, const json_t *value) {
    json_dumpf(value, out, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_DIGITS);
    fputc('\n', out);
}

Phrase output_size(const json_t *object, const char *key) {
    double bytes = json_get_number(object, key);
    return isnan(bytes) ? (Phrase){"-"} : size_phrase(bytes);
}

Phrase output_duration(const json_t *object, const char *key) {
    double seconds = json_get_number(object, key);
    return isnan(seconds) ? (Phrase){"-"} : duration_phrase(seconds);
}

Phrase output_clock(double unix_s) {
    Phrase phrase = {"-"};
    struct tm then, now;
    if (isfinite(unix_s) && localtime_r(&(time_t){(time_t)unix_s}, &then) && localtime_r(&(time_t){time(NULL)}, &now))
        strftime(phrase.text, sizeof phrase.text,
                 then.tm_yday == now.tm_yday && then.tm_year == now.tm_year ? "%H:%M:%S" : "%Y-%m-%d %H:%M", &then);
    return phrase;
}

double output_recent_unix_s(void) {
    return clock_unix_s() - RECENT_S;
}

void output_keep_recent(json_t *items, const char *key) {
    for (size_t i = json_array_size(items); i-- > 0;)
        if (json_get_number(json_array_get(items, i), key) < output_recent_unix_s())
            json_array_remove(items, i);
}

void output_line(const char *line) {
    puts(text_printable(line).text);
}

int output_exit_status(const json_t *job) {
    if (*json_get_text(job, "ended_by") && !json_text_is(job, "ended_by", "kernel"))
        return EXIT_ENDED;
    double signal = json_get_number(job, "exit_signal");
    return (int)(signal > 0 ? 128 + signal : fmax(json_get_number(job, "exit_code"), 0));
}
