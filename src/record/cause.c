#include "record/cause.h"

#include <string.h>

static const Field location_fields[] = {FIELD(Location, file, FIELD_TEXT), FIELD(Location, line, FIELD_INT)};
const Schema location_schema = SCHEMA(Location, location_fields);

static const Field excerpt_fields[] = {FIELD(Excerpt, first_line, FIELD_INT), FIELD(Excerpt, lines, FIELD_JSON)};
const Schema excerpt_schema = SCHEMA(Excerpt, excerpt_fields);

static const Field native_frame_fields[] = {
    FIELD(NativeFrame, function, FIELD_TEXT),
    FIELD(NativeFrame, library, FIELD_TEXT),
    FIELD(NativeFrame, file, FIELD_TEXT),
    FIELD(NativeFrame, line, FIELD_INT),
};
const Schema native_frame_schema = SCHEMA(NativeFrame, native_frame_fields);

static const Field cause_fields[] = {
    FIELD(Cause, kind, FIELD_CHARS),
    FIELD(Cause, summary, FIELD_TEXT),
    FIELD(Cause, advice, FIELD_TEXT),
    FIELD(Cause, locations, FIELD_LIST, .schema = &location_schema),
    FIELD(Cause, sources, FIELD_LIST, .schema = &excerpt_schema),
    FIELD(Cause, explained_share, FIELD_FIGURE),
    FIELD(Cause, holder, FIELD_TEXT),
    FIELD(Cause, library, FIELD_TEXT),
    FIELD(Cause, function, FIELD_TEXT),
    FIELD(Cause, native_frames, FIELD_LIST, .schema = &native_frame_schema),
    FIELD(Cause, taken_unix_s, FIELD_FIGURE),
    FIELD(Cause, is_past, FIELD_FLAG),
};
const Schema cause_schema = SCHEMA(Cause, cause_fields);

Cause *cause_copy(const Cause *cause) {
    return fields_copy(&cause_schema, cause);
}

void cause_destroy(Cause **cause) {
    fields_destroy(&cause_schema, *cause);
    *cause = NULL;
}

void cause_set(Cause **field, const Cause *cause) {
    Cause *copy = cause_copy(cause);
    cause_destroy(field);
    *field = copy;
}

static bool is_same(const Location *a, const Location *b) {
    return a->line == b->line && strcmp(a->file ?: "", b->file ?: "") == 0;
}

bool locations_have(const List *locations, const Location *location) {
    FOR_EACH_ITEM (Location, other, locations)
        if (is_same(other, location))
            return true;
    return false;
}

bool locations_add(List *locations, const char *file, int line) {
    json_auto_t *valid = json_text(file ?: "");
    Location location = {(char *)json_string_value(valid), line};
    if (line <= 0 || locations->count == CAUSE_MAX_LOCATIONS || locations_have(locations, &location))
        return false;
    list_append(locations, fields_copy(&location_schema, &location));
    return true;
}

void locations_add_all(List *locations, const List *more) {
    FOR_EACH_ITEM (Location, location, more)
        locations_add(locations, location->file, location->line);
}

void cause_add_location(Cause *cause, const char *file, int line) {
    if (!locations_add(&cause->locations, file, line))
        return;
    Excerpt *excerpt = fields_create(&excerpt_schema);
    *excerpt = (Excerpt){line, json_array()};
    list_append(&cause->sources, excerpt);
}

bool cause_has_same_locations(const Cause *a, const Cause *b) {
    if (!a || !b || a->locations.count != b->locations.count || strcmp(a->function ?: "", b->function ?: "") != 0)
        return false;
    for (size_t i = 0; i < a->locations.count; i++)
        if (!is_same(a->locations.items[i], b->locations.items[i]))
            return false;
    return true;
}

void cause_inherit(Cause *cause, const Cause *earlier) {
    for (size_t i = 0; i < cause->locations.count && i < cause->sources.count; i++) {
        for (size_t j = 0; j < earlier->locations.count && j < earlier->sources.count; j++) {
            if (!is_same(cause->locations.items[i], earlier->locations.items[j]))
                continue;
            fields_destroy(&excerpt_schema, cause->sources.items[i]);
            cause->sources.items[i] = fields_copy(&excerpt_schema, earlier->sources.items[j]);
            if (i == 0 && j == 0 && strcmp(cause->kind, earlier->kind) == 0)
                field_set_text(&cause->advice, earlier->advice);
        }
    }
}

void native_frames_set(List *list, const List *frames) {
    fields_list_finish(&native_frame_schema, list);
    for (size_t i = 0; frames && i < frames->count; i++)
        list_append(list, fields_copy(&native_frame_schema, frames->items[i]));
}

void cause_inherit_frames(Cause *cause, const Cause *measured) {
    bool is_same_place = cause->locations.count == 0 && measured->locations.count == 0;
    FOR_EACH_ITEM (Location, location, &measured->locations)
        is_same_place = is_same_place || locations_have(&cause->locations, location);
    if (!is_same_place)
        return;
    field_set_text(&cause->function, measured->function);
    native_frames_set(&cause->native_frames, &measured->native_frames);
}
