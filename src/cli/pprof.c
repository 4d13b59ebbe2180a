#include "cli/pprof.h"

#include <math.h>
#include <string.h>

#include "base/paths.h"
#include "record/cause.h"

/* The numbers of the fields that are used. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9
};
enum { TYPE_NAME = 1, TYPE_UNIT = 2 };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2 };
enum { LOCATION_ID = 1, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

/* A message of a few numbers. */
typedef struct Buffer {
    size_t size;
    unsigned char bytes[128];
} Buffer;

typedef struct Profile {
    FILE *out;
    uint64_t strings, frames; /* written so far */
} Profile;

static void put_varint(Buffer *buffer, uint64_t value) {
    for (; value >= 128; value >>= 7)
        buffer->bytes[buffer->size++] = (unsigned char)(value | 128);
    buffer->bytes[buffer->size++] = (unsigned char)value;
}

static void put_number(Buffer *buffer, unsigned field, uint64_t value) {
    put_varint(buffer, field << 3);
    put_varint(buffer, value);
}

static void put_length(Buffer *buffer, unsigned field, size_t size) {
    put_varint(buffer, field << 3 | 2);
    put_varint(buffer, size);
}

static void write_field(Profile *profile, unsigned field, const void *bytes, size_t size) {
    Buffer head = {0};
    put_length(&head, field, size);
    fwrite(head.bytes, 1, head.size, profile->out);
    fwrite(bytes, 1, size, profile->out);
}

static uint64_t write_string(Profile *profile, const char *text) {
    write_field(profile, PROFILE_STRING, text, strlen(text));
    return profile->strings++;
}

/* Of Python, the recorder knows lines and no functions, so each line is a function of its own. */
static void add_frame(Profile *profile, Buffer *sample, const char *name, const char *file, uint64_t line_number) {
    uint64_t id = ++profile->frames;
    Buffer function = {0}, line = {0}, location = {0};
    put_number(&function, FUNCTION_ID, id);
    put_number(&function, FUNCTION_NAME, write_string(profile, name));
    put_number(&function, FUNCTION_FILE, write_string(profile, file));
    write_field(profile, PROFILE_FUNCTION, function.bytes, function.size);
    put_number(&line, LINE_FUNCTION, id);
    put_number(&line, LINE_NUMBER, line_number);
    put_number(&location, LOCATION_ID, id);
    put_length(&location, LOCATION_LINE, line.size);
    memcpy(location.bytes + location.size, line.bytes, line.size);
    write_field(profile, PROFILE_LOCATION, location.bytes, location.size + line.size);
    put_number(sample, SAMPLE_LOCATION, id);
}

static void write_sample(Profile *profile, Buffer *sample, double bytes) {
    put_number(sample, SAMPLE_VALUE, (uint64_t)fmax(bytes, 0));
    write_field(profile, PROFILE_SAMPLE, sample->bytes, sample->size);
}

static void write_site(Profile *profile, const json_t *site) {
    const json_t *locations = json_object_get(site, "locations");
    Buffer sample = {0};
    const json_t *frames = json_object_get(site, "native_frames");
    for (size_t i = 0; i < json_array_size(frames) && i < NATIVE_MAX_FRAMES; i++) {
        const json_t *frame = json_array_get(frames, i);
        add_frame(profile, &sample, json_get_text(frame, "function"), json_get_text(frame, "file"),
                  (uint64_t)fmax(json_get_number(frame, "line"), 0));
    }
    bool is_python = !*json_get_text(site, "function");
    for (size_t i = 0; is_python && i < json_array_size(locations) && i < CAUSE_MAX_LOCATIONS; i++) {
        const char *file = json_get_text(json_array_get(locations, i), "file");
        double line = fmax(json_get_number(json_array_get(locations, i), "line"), 0);
        add_frame(profile, &sample, path_format("%s:%.0f", basename(file), line).text, file, (uint64_t)line);
    }
    if (sample.size == 0)
        add_frame(profile, &sample,
                  json_string_value(json_object_get(site, "library"))
                      ?: json_text_is(site, "kind", "live") ? "Python"
                                                            : json_get_text(site, "kind"),
                  "", 0);
    write_sample(profile, &sample, json_get_number(site, "bytes"));
}

void pprof_write(FILE *out, const json_t *top) {
    Profile profile = {out, 0, 0};
    Buffer type = {0}, remainder = {0}, time = {0};
    write_string(&profile, "");
    put_number(&type, TYPE_NAME, write_string(&profile, "inuse_space"));
    put_number(&type, TYPE_UNIT, write_string(&profile, "bytes"));
    write_field(&profile, PROFILE_SAMPLE_TYPE, type.bytes, type.size);
    size_t index;
    json_t *site;
    json_array_foreach (json_object_get(top, "sites"), index, site)
        write_site(&profile, site);
    add_frame(&profile, &remainder, "unattributed", "", 0);
    write_sample(&profile, &remainder, json_get_number(top, "unattributed_bytes"));
    put_number(&time, PROFILE_TIME, (uint64_t)(1e9 * fmax(json_get_number(top, "taken_unix_s"), 0)));
    fwrite(time.bytes, 1, time.size, out);
}
