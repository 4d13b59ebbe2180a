#include "cli/breakdown.h"

#include <math.h>

#include "cli/cause.h"
#include "cli/output.h"
#include "cli/source.h"

/* Less growth than this share of a site is not worth a mention. */
#define MIN_GROWN_SHARE 0.05
#define MIN_GROWN_BYTES (2 * MIB)
#define MAX_FRAMES 3

static void print_row(void (*print)(const char *line), double bytes, const char *text) {
    print(path_format("%10s  %s", size_phrase(bytes).text, text).text);
}

static Text *next_note(Text *notes) {
    text_append(notes, "%s", notes->text[0] ? ", " : "");
    return notes;
}

static Text describe_site(const json_t *site, const json_t *source_lines, double grown_s) {
    const json_t *location = json_array_get(json_object_get(site, "locations"), 0);
    const char *library = json_get_text(site, "library"), *function = json_get_text(site, "function");
    const json_t *frames = json_object_get(site, "native_frames");
    bool is_shared = json_text_is(site, "kind", "shared_memory");
    double grown = json_get_number(site, "grown_bytes");
    Text text = {""}, notes = {""};
    if (location)
        text = source_describe(location, source_lines, INFINITY);
    else if (*function)
        text = native_frames_describe(frames, MAX_FRAMES);
    else if (json_text_is(site, "kind", "freed_heap"))
        text_append(&text, "freed, but kept by malloc");
    else if (is_shared)
        text_append(&text, "shared memory");
    else
        text_append(&text, "in %s, outside your code", *library ? library : "Python");
    if (*json_get_text(site, "holder"))
        text_append(next_note(&notes), "held by %s", json_get_text(site, "holder"));
    if (location && is_shared)
        text_append(next_note(&notes), "shared memory");
    else if (*function)
        text_append(next_note(&notes), "in %s", location ? function : library);
    else if (location && *library)
        text_append(next_note(&notes), "through %s", library);
    if (!*function && json_array_size(frames) > 0)
        text_append(next_note(&notes), "by %s", native_frames_describe(frames, 1).text);
    if (json_get_number(site, "processes") > 1)
        text_append(next_note(&notes), "in %.0f processes", json_get_number(site, "processes"));
    if (grown > fmax(MIN_GROWN_BYTES, MIN_GROWN_SHARE * json_get_number(site, "bytes")))
        text_append(next_note(&notes), "up %s in %s", size_phrase(grown).text, duration_phrase(grown_s).text);
    if (notes.text[0])
        text_append(&text, "   (%s)", notes.text);
    return text;
}

static void print_remainder(const json_t *top, void (*print)(const char *line)) {
    double earlier = fmax(json_get_number(top, "before_attach_bytes"), 0);
    if (earlier > 0)
        print_row(print, earlier, "from before the attach, so its lines are not known");
    double unattributed = json_get_number(top, "unattributed_bytes") - earlier,
           unrecorded = json_get_number(top, "unrecorded_bytes");
    Text text = {"not attributed"};
    if (unrecorded >= json_get_number(top, "total_bytes"))
        text_append(&text, ": it has no recorder, which comes with `run` for Python, `run --native` or `--attach`");
    else if (unrecorded > unattributed / 2 && unrecorded > MIB)
        text_append(&text, "; %s of it is in processes without the recorder", size_phrase(unrecorded).text);
    print_row(print, unattributed, text.text);
}

void breakdown_print(const json_t *top, const json_t *source_lines, size_t max_sites, void (*print)(const char *line)) {
    const char *when = json_text_is(top, "at", "now")    ? "now"
                       : json_text_is(top, "at", "peak") ? "at its peak"
                                                         : "at the end";
    if (!(json_get_number(top, "total_bytes") > 0)) {
        print(path_format("Its memory %s was not measured.", when).text);
        return;
    }
    print(path_format("Its memory %s, %s:", when, output_size(top, "total_bytes").text).text);
    size_t index;
    json_t *item, *sites = json_object_get(top, "sites");
    double smaller = 0;
    json_array_foreach (sites, index, item) {
        if (index < max_sites || json_array_size(sites) == max_sites + 1)
            print_row(print, json_get_number(item, "bytes"),
                      describe_site(item, source_lines, json_get_number(top, "grown_s")).text);
        else
            smaller += json_get_number(item, "bytes");
    }
    if (smaller > 0)
        print_row(print, smaller, path_format("%zu smaller sites", json_array_size(sites) - max_sites).text);
    print_remainder(top, print);
    json_array_foreach (json_object_get(top, "holders"), index, item) {
        if (index == 0)
            print("Its largest variables:");
        if (index < max_sites)
            print_row(print, json_get_number(item, "bytes"), json_get_text(item, "name"));
    }
}
