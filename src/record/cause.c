#include "record/cause.h"

#include <string.h>

static const Field location_fields[] = {FIELD(Location, file, FIELD_TEXT), FIELD(Location, line, FIELD_INT)};
const Schema location_schema = SCHEMA(Location, location_fields);

static const Field excerpt_fields[] = {FIELD(Excerpt, first_line, FIELD_INT), FIELD(Excerpt, lines, FIELD_JSON)};
const Schema excerpt_schema = SCHEMA(Excerpt, excerpt_fields);

static const Field cause_fields[] = {
    FIELD(Cause, kind, FIELD_CHARS),
    FIELD(Cause, summary, FIELD_TEXT),
    FIELD(Cause, advice, FIELD_TEXT),
    FIELD(Cause, locations, FIELD_LIST, .schema = &location_schema),
    FIELD(Cause, sources, FIELD_LIST, .schema = &excerpt_schema),
    FIELD(Cause, taken_unix_s, FIELD_FIGURE),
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

bool cause_has_same_locations(const Cause *a, const Cause *b) {
    if (!a || !b || a->locations.count != b->locations.count)
        return false;
    for (size_t i = 0; i < a->locations.count; i++) {
        const Location *left = a->locations.items[i], *right = b->locations.items[i];
        if (left->line != right->line || strcmp(left->file ?: "", right->file ?: "") != 0)
            return false;
    }
    return true;
}
