#include "diagnose/message.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define VERSION 1
#define MAX_KEY 80
#define MAX_SOURCE_LINES 7
#define MAX_SOURCE_LINE 200
#define MAX_NOTES 8
#define MAX_COUNTERS 64
#define MAX_BYTES 1e18
#define MAX_HOLDERS 12
#define MAX_PATH 512
#define LAST_SIGNAL 64

static Text bounded(const json_t *string) {
    Text text;
    text_copy_utf8(text.text, sizeof text.text, json_string_value(string) ?: "");
    return text;
}

static Excerpt *parse_excerpt(const json_t *given) {
    const json_t *lines = json_object_get(given, "lines");
    Excerpt *excerpt = fields_create(&excerpt_schema);
    excerpt->first_line = (int)fmin(fmax(json_get_number(given, "first_line"), 1), INT32_MAX);
    excerpt->lines = json_array();
    for (size_t i = 0; i < MAX_SOURCE_LINES && json_is_string(json_array_get(lines, i)); i++) {
        char line[MAX_SOURCE_LINE];
        text_copy_utf8(line, sizeof line, json_string_value(json_array_get(lines, i)));
        json_array_append_new(excerpt->lines, json_string(line));
    }
    return excerpt;
}

static Cause *parse_cause(const json_t *given) {
    const char *kind = json_get_text(given, "kind");
    if (!*kind || strlen(kind) > CAUSE_MAX_KIND || kind[strspn(kind, "abcdefghijklmnopqrstuvwxyz_")] ||
        !*json_get_text(given, "summary"))
        return NULL;
    Cause *cause = fields_create(&cause_schema);
    snprintf(cause->kind, sizeof cause->kind, "%s", kind);
    field_set_text(&cause->summary, bounded(json_object_get(given, "summary")).text);
    field_set_text(&cause->advice, bounded(json_object_get(given, "advice")).text);
    cause->taken_unix_s = clock_unix_s();
    double share = json_get_number(given, "explained_share");
    cause->explained_share = share >= 0 ? fmin(share, 1) : NAN;
    if (*json_get_text(given, "holder"))
        field_set_text(&cause->holder, bounded(json_object_get(given, "holder")).text);
    if (*json_get_text(given, "library"))
        field_set_text(&cause->library, bounded(json_object_get(given, "library")).text);
    for (size_t i = 0; i < CAUSE_MAX_LOCATIONS; i++) {
        const json_t *place = json_array_get(json_object_get(given, "locations"), i);
        json_int_t line = json_integer_value(json_object_get(place, "line"));
        if (line <= 0 || line > INT32_MAX || !*json_get_text(place, "file"))
            continue;
        Location *location = fields_create(&location_schema);
        field_set_text(&location->file, bounded(json_object_get(place, "file")).text);
        location->line = (int)line;
        list_append(&cause->locations, location);
        list_append(&cause->sources, parse_excerpt(place));
    }
    return cause;
}

static Answer parse_answer(const json_t *given) {
    const json_t *cause = json_object_get(given, "cause"), *notes = json_object_get(given, "notes");
    Answer answer = {parse_cause(cause), json_array(), json_object(), json_get_number(cause, "remaining_bytes"),
                     json_get_number(given, "peak_bytes")};
    for (size_t i = 0; i < MAX_NOTES && json_is_string(json_array_get(notes, i)); i++)
        json_array_append_new(answer.notes, json_string(bounded(json_array_get(notes, i)).text));
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(given, "counters"), key, value)
        if (json_object_size(answer.counters) < MAX_COUNTERS && strlen(key) <= MAX_KEY && json_is_integer(value))
            json_object_set(answer.counters, key, value);
    return answer;
}

static double bytes_under(const json_t *object, const char *key) {
    double bytes = json_get_number(object, key);
    return bytes >= 0 && bytes < MAX_BYTES ? bytes : NAN;
}

static void parse_gpus(ProbeMessage *message, const json_t *given) {
    message->has_gpus = json_is_array(given);
    for (size_t i = 0; i < json_array_size(given) && i < PROBE_MAX_GPUS; i++) {
        const json_t *item = json_array_get(given, i);
        const char *name = json_get_text(item, "name");
        FrameworkGpu gpu = {.allocated = bytes_under(item, "allocated_bytes"),
                            .reserved = bytes_under(item, "reserved_bytes"),
                            .capacity = bytes_under(item, "capacity_bytes"),
                            .failures = bytes_under(item, "failures")};
        if (!*name || name[strspn(name, DEVICE_NAME_LETTERS)] || isnan(gpu.allocated))
            continue;
        snprintf(gpu.name.text, sizeof gpu.name.text, "%s", name);
        snprintf(gpu.hint, sizeof gpu.hint, "%s", json_get_text(item, "hint"));
        message->gpus[message->gpu_count++] = gpu;
    }
}

static void parse_handlers(ProbeMessage *message, const json_t *signals) {
    message->has_handlers = json_is_array(signals);
    for (size_t i = 0; i < json_array_size(signals); i++) {
        json_int_t signal = json_integer_value(json_array_get(signals, i));
        message->handlers |= signal >= 1 && signal <= LAST_SIGNAL ? UINT64_C(1) << (signal - 1) : 0;
    }
}

static bool add_location(List *locations, const json_t *place) {
    char file[MAX_PATH];
    double line = json_get_number(place, "line");
    text_copy_utf8(file, sizeof file, json_get_text(place, "file"));
    return *file && line > 0 && line <= INT32_MAX && locations_add(locations, file, (int)line);
}

static void parse_error(UncaughtError *error, const json_t *given) {
    static const char *const lacks[] = {NULL, "host", "gpu", "shared"};
    int lack = text_find(json_get_text(given, "lacks"), lacks, COUNT_OF(lacks));
    *error = (UncaughtError){.lack = lack < 0 ? LACKS_NOTHING : (Lack)lack,
                             .requested = bytes_under(given, "requested_bytes"),
                             .capacity = bytes_under(given, "capacity_bytes"),
                             .free = bytes_under(given, "free_bytes"),
                             .own = bytes_under(given, "process_bytes"),
                             .allocated = bytes_under(given, "allocated_bytes"),
                             .cached = bytes_under(given, "cached_bytes"),
                             .parameters = bytes_under(given, "parameter_bytes"),
                             .gradients = bytes_under(given, "gradient_bytes"),
                             .optimizer = bytes_under(given, "optimizer_bytes")};
    text_copy_utf8(error->type, sizeof error->type, json_get_text(given, "type"));
    text_copy_utf8(error->shape, sizeof error->shape, json_get_text(given, "shape"));
    for (size_t i = 0; i < CAUSE_MAX_LOCATIONS; i++)
        add_location(&error->locations, json_array_get(json_object_get(given, "locations"), i));
}

static void parse_holders(ProbeMessage *message, const json_t *given) {
    message->has_holders = json_is_array(given);
    for (size_t i = 0; i < json_array_size(given) && i < MAX_HOLDERS; i++) {
        const json_t *item = json_array_get(given, i);
        FoundHolder *holder = must(calloc(1, sizeof *holder));
        text_copy_utf8(holder->name, sizeof holder->name, json_get_text(item, "name"));
        holder->bytes = fmax(bytes_under(item, "bytes"), 0);
        for (size_t j = 0; j < CAUSE_MAX_LOCATIONS; j++) {
            const json_t *place = json_array_get(json_object_get(item, "locations"), j);
            if (add_location(&holder->locations, place))
                holder->bytes_at[holder->locations.count - 1] = bytes_under(place, "bytes");
        }
        list_append(&message->holders, holder);
    }
}

void found_holders_finish(List *holders) {
    FOR_EACH_ITEM (FoundHolder, holder, holders) {
        fields_list_finish(&location_schema, &holder->locations);
        free(holder);
    }
    list_finish(holders);
}

static void parse_end(ProbeMessage *message, const json_t *given) {
    double child = json_get_number(given, "dead_child"), signal = json_get_number(given, "signal");
    bool has_child = child >= 1 && child <= INT32_MAX && signal >= 1 && signal <= LAST_SIGNAL;
    message->dead_child = has_child ? (pid_t)child : 0;
    message->child_signal = has_child ? (int)signal : 0;
    message->has_failed_allocation = json_get_flag(given, "allocation_failed");
    message->exit_bytes = bytes_under(given, "exit_bytes");
    parse_error(&message->error, json_object_get(given, "error"));
}

bool probe_message_parse(const char *text, size_t size, ProbeMessage *ret) {
    json_auto_t *given = json_loadb(text, size, 0, NULL);
    if (json_get_number(given, "version") != VERSION)
        return false;
    const json_t *inodes = json_object_get(given, "shm_inodes");
    double rank = json_get_number(given, "rank");
    *ret = (ProbeMessage){.step = json_get_number(given, "step"),
                          .rank = rank >= 0 && rank < INT32_MAX ? (int)rank : -1,
                          .is_importing = json_get_flag(given, "importing"),
                          .shm_inodes = must(calloc(json_array_size(inodes) + 1, sizeof(ino_t))),
                          .shm_inode_count = json_array_size(inodes),
                          .has_own_term_handler = json_get_flag(given, "own_term_handler"),
                          .has_answer = json_object_get(given, "cause") != NULL};
    ret->is_native = json_get_flag(given, "native");
    ret->is_table_only = json_get_flag(given, "table_only");
    ret->has_trimmed = json_get_flag(given, "trimmed");
    ret->is_searching = json_get_flag(given, "searching");
    ret->freed_heap_bytes = bytes_under(given, "freed_heap_bytes");
    ret->own_bytes = bytes_under(given, "own_bytes");
    text_copy_utf8(ret->no_recorder, sizeof ret->no_recorder, json_get_text(given, "no_recorder"));
    for (size_t i = 0; i < ret->shm_inode_count; i++)
        ret->shm_inodes[i] = (ino_t)json_integer_value(json_array_get(inodes, i));
    parse_handlers(ret, json_object_get(given, "signals"));
    parse_gpus(ret, json_object_get(given, "gpus"));
    parse_end(ret, given);
    parse_holders(ret, json_object_get(given, "holders"));
    ret->wants_peak_explained = json_get_flag(given, "explain_peak");
    if (ret->has_answer)
        ret->answer = parse_answer(given);
    return true;
}

void probe_message_finish(ProbeMessage *message) {
    free(message->shm_inodes);
    fields_list_finish(&location_schema, &message->error.locations);
    found_holders_finish(&message->holders);
    cause_destroy(&message->answer.cause);
    json_decref(message->answer.notes);
    json_decref(message->answer.counters);
}
