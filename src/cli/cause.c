#include "cli/cause.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "cli/output.h"
#include "cli/source.h"
#include "record/source_lines.h"

void locations_print(const json_t *locations, const json_t *source_lines, void (*print)(const char *line)) {
    for (size_t i = 0; i < json_array_size(locations); i++)
        print(path_format("%s%s", i > 0 ? "see also " : "",
                          source_describe(json_array_get(locations, i), source_lines, INFINITY).text)
                  .text);
}

Text native_frames_describe(const json_t *frames, size_t max_count) {
    Text text = {""};
    for (size_t i = 0; i < json_array_size(frames) && i < max_count; i++) {
        const json_t *frame = json_array_get(frames, i);
        text_append(&text, "%s%s", i > 0 ? " < " : "", json_get_text(frame, "function"));
        if (*json_get_text(frame, "file"))
            text_append(&text, " (%s:%.0f)", basename(json_get_text(frame, "file")), json_get_number(frame, "line"));
    }
    return text;
}

json_t *cause_source_lines(const json_t *given) {
    CLEANUP(cause_destroy) Cause *cause = fields_from_json(&cause_schema, given);
    json_t *lines = json_object();
    for (size_t i = 0; cause && i < cause->locations.count && i < cause->sources.count; i++) {
        const Location *location = cause->locations.items[i];
        const Excerpt *excerpt = cause->sources.items[i];
        const char *line =
            json_string_value(json_array_get(excerpt->lines, (size_t)location->line - excerpt->first_line));
        AUTO_FREE char *key = source_key(location);
        if (line)
            json_object_set_new(lines, key, json_string(line + strspn(line, " \t")));
    }
    return lines;
}

void cause_print(const json_t *cause, void (*print)(const char *line)) {
    json_auto_t *lines = cause_source_lines(cause);
    locations_print(json_object_get(cause, "locations"), lines, print);
    Text frames = native_frames_describe(json_object_get(cause, "native_frames"), SIZE_MAX);
    if (frames.text[0])
        print(path_format("native frames: %s", frames.text).text);
    if (json_get_flag(cause, "is_past"))
        print(path_format("This growth has since stopped. Its cause was found at %s.",
                          output_clock(json_get_number(cause, "taken_unix_s")).text)
                  .text);
    print(json_get_text(cause, "summary"));
    print(json_get_text(cause, "advice"));
}

void cause_print_first_line(const json_t *cause, void (*print)(const char *line)) {
    json_auto_t *lines = cause_source_lines(cause);
    const json_t *first = json_array_get(json_object_get(cause, "locations"), 0);
    print(first ? path_format("The cause: %s", source_describe(first, lines, INFINITY).text).text
                : json_get_text(cause, "summary"));
}

void cause_line_to_log(const char *line) {
    log_line("  %s", line);
}

void cause_line_to_output(const char *line) {
    printf("  %s\n", text_printable(line).text);
}
