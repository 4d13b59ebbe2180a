#include "guard/cause.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

#define MAX_KIND 32
#define MAX_KEY 80
#define MAX_LOCATIONS 3
#define MAX_SOURCE_LINES 7
#define MAX_SOURCE_LINE 200
#define MAX_NOTES 8
#define MAX_COUNTERS 64

static json_t *bounded(const json_t *string) {
    Text text;
    text_copy_utf8(text.text, sizeof text.text, json_string_value(string) ?: "");
    return json_string(text.text);
}

static json_t *source_from_probe(const json_t *given) {
    json_t *lines = json_array();
    for (size_t i = 0; i < MAX_SOURCE_LINES && json_is_string(json_array_get(json_object_get(given, "lines"), i));
         i++) {
        char line[MAX_SOURCE_LINE];
        text_copy_utf8(line, sizeof line, json_string_value(json_array_get(json_object_get(given, "lines"), i)));
        json_array_append_new(lines, json_string(line));
    }
    return json_pack("{s:o, s:o}", "first_line",
                     json_whole(fmin(fmax(json_get_number(given, "first_line"), 1), INT32_MAX)), "lines", lines);
}

json_t *cause_from_probe(const json_t *given) {
    const char *kind = json_get_text(given, "kind");
    if (!*kind || strlen(kind) > MAX_KIND || kind[strspn(kind, "abcdefghijklmnopqrstuvwxyz_")] ||
        !*json_get_text(given, "summary"))
        return NULL;
    json_t *locations = json_array(), *sources = json_array(), *location;
    size_t index;
    json_array_foreach (json_object_get(given, "locations"), index, location) {
        json_int_t line = json_integer_value(json_object_get(location, "line"));
        if (index >= MAX_LOCATIONS || line <= 0 || line > INT32_MAX || !*json_get_text(location, "file"))
            continue;
        json_array_append_new(sources, source_from_probe(location));
        json_array_append_new(
            locations, json_pack("{s:o, s:I}", "file", bounded(json_object_get(location, "file")), "line", line));
    }
    return json_pack("{s:s, s:o, s:o, s:o, s:o}", "kind", kind, "summary", bounded(json_object_get(given, "summary")),
                     "advice", bounded(json_object_get(given, "advice")), "locations", locations, "sources", sources);
}

json_t *cause_notes_from_probe(const json_t *given) {
    json_t *notes = json_array();
    for (size_t i = 0; i < MAX_NOTES && json_is_string(json_array_get(given, i)); i++)
        json_array_append_new(notes, bounded(json_array_get(given, i)));
    return notes;
}

json_t *cause_counters_from_probe(json_t *given) {
    json_t *counters = json_object(), *value;
    const char *key;
    json_object_foreach (given, key, value)
        if (json_object_size(counters) < MAX_COUNTERS && strlen(key) <= MAX_KEY && json_is_integer(value))
            json_object_set(counters, key, value);
    return counters;
}

static double bytes_under(const json_t *object, const char *key) {
    double bytes = json_get_number(object, key);
    return bytes >= 0 && bytes < 1e16 ? bytes : NAN;
}

void cause_take_gpus(Probe *probe, const json_t *given) {
    size_t count = json_array_size(given) < MONITOR_MAX_GPUS ? json_array_size(given) : MONITOR_MAX_GPUS;
    probe->gpus = must(reallocarray(probe->gpus, count + 1, sizeof *probe->gpus));
    probe->gpu_count = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(given, i);
        const char *name = json_get_text(item, "name");
        FrameworkGpu gpu = {.allocated = bytes_under(item, "allocated_bytes"),
                            .reserved = bytes_under(item, "reserved_bytes"),
                            .capacity = bytes_under(item, "capacity_bytes")};
        if (!*name || name[strspn(name, DEVICE_NAME_LETTERS)] || isnan(gpu.allocated))
            continue;
        snprintf(gpu.name.text, sizeof gpu.name.text, "%s", name);
        snprintf(gpu.hint, sizeof gpu.hint, "%s", json_get_text(item, "hint"));
        probe->gpus[probe->gpu_count++] = gpu;
    }
}
