// NOLINTBEGIN(misc-no-recursion): schemas nest to a fixed depth, whatever the input
#include "record/fields.h"

#include <math.h>
#include <string.h>
#include <sys/types.h>

#include "base/text.h"

static json_t *write_value(const Field *field, const void *at, Detail detail) {
    switch (field->type) {
    case FIELD_WHOLE:
        return json_whole(*(const double *)at);
    case FIELD_FIGURE:
        return json_figure(*(const double *)at);
    case FIELD_INT:
        return json_integer(*(const int *)at);
    case FIELD_UID:
        return json_integer(*(const uid_t *)at);
    case FIELD_COUNT:
        return json_integer((json_int_t) * (const uint64_t *)at);
    case FIELD_FLAG:
        return json_boolean(*(const bool *)at);
    case FIELD_ENUM:
        return *(const int *)at == ENUM_NONE ? json_null() : json_string(field->names[*(const int *)at]);
    case FIELD_CHARS:
        return *(const char *)at ? json_text(at) : json_null();
    case FIELD_TEXT:
        return *(char *const *)at ? json_text(*(char *const *)at) : json_null();
    case FIELD_JSON:
        return json_incref(*(json_t *const *)at) ?: json_null();
    case FIELD_OBJECT:
        return fields_to_json(field->schema, *(void *const *)at, detail);
    case FIELD_LIST:
        return fields_list_to_json(field->schema, at, detail);
    }
    abort();
}

json_t *fields_write(const Schema *schema, const void *value, Detail detail, json_t *object) {
    for (const Field *field = schema->fields; field < schema->fields + schema->count; field++) {
        if (field->detail > detail || (field->condition && !((const bool *)value)[field->condition - 1]))
            continue;
        json_t *written = write_value(field, (const char *)value + field->offset, detail);
        if (!field->is_optional || !(json_is_null(written) || json_is_false(written)))
            json_object_set_new_nocheck(object, field->key, written);
    }
    return object;
}

static int find_name(const char *const *names, const char *name) {
    for (int i = 0; name && names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return ENUM_NONE;
}

static void read_value(const Field *field, void *at, json_t *given) {
    const char *text = json_string_value(given);
    switch (field->type) {
    case FIELD_WHOLE:
    case FIELD_FIGURE:
        *(double *)at = json_is_number(given) ? json_number_value(given) : NAN;
        break;
    case FIELD_INT:
        *(int *)at = (int)json_integer_value(given);
        break;
    case FIELD_UID:
        *(uid_t *)at = (uid_t)json_integer_value(given);
        break;
    case FIELD_COUNT:
        *(uint64_t *)at = (uint64_t)json_integer_value(given);
        break;
    case FIELD_FLAG:
        *(bool *)at = json_is_true(given);
        break;
    case FIELD_ENUM:
        *(int *)at = find_name(field->names, text);
        break;
    case FIELD_CHARS:
        text_copy_utf8(at, field->size, text ?: "");
        break;
    case FIELD_TEXT:
        *(char **)at = text ? must(strdup(text)) : NULL;
        break;
    case FIELD_JSON:
        *(json_t **)at = json_is_null(given) ? NULL : json_incref(given);
        break;
    case FIELD_OBJECT:
        *(void **)at = fields_from_json(field->schema, given);
        break;
    case FIELD_LIST:
        *(List *)at = fields_list_from_json(field->schema, given);
        break;
    }
}

void fields_read(const Schema *schema, void *value, const json_t *object) {
    for (const Field *field = schema->fields; field < schema->fields + schema->count; field++) {
        json_t *given = json_object_get(object, field->key);
        read_value(field, (char *)value + field->offset, given);
        if (field->condition)
            ((bool *)value)[field->condition - 1] = given != NULL;
    }
}

void fields_finish(const Schema *schema, void *value) {
    for (const Field *field = schema->fields; field < schema->fields + schema->count; field++) {
        void *at = (char *)value + field->offset;
        if (field->type == FIELD_TEXT)
            free(*(char **)at);
        else if (field->type == FIELD_JSON)
            json_decref(*(json_t **)at);
        else if (field->type == FIELD_OBJECT)
            fields_destroy(field->schema, *(void **)at);
        else if (field->type == FIELD_LIST)
            fields_list_finish(field->schema, at);
        read_value(field, at, NULL);
    }
}

json_t *fields_to_json(const Schema *schema, const void *value, Detail detail) {
    return value ? fields_write(schema, value, detail, must(json_object())) : json_null();
}

void *fields_from_json(const Schema *schema, const json_t *object) {
    void *value = json_is_object(object) ? must(calloc(1, schema->size)) : NULL;
    if (value)
        fields_read(schema, value, object);
    return value;
}

void fields_destroy(const Schema *schema, void *value) {
    if (value)
        fields_finish(schema, value);
    free(value);
}

void *fields_create(const Schema *schema) {
    void *value = must(calloc(1, schema->size));
    fields_read(schema, value, NULL);
    return value;
}

void *fields_copy(const Schema *schema, const void *value) {
    json_auto_t *object = fields_to_json(schema, value, DETAIL_STORED);
    return fields_from_json(schema, object);
}

json_t *fields_list_to_json(const Schema *schema, const List *list, Detail detail) {
    json_t *array = must(json_array());
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, fields_to_json(schema, list->items[i], detail));
    return array;
}

List fields_list_from_json(const Schema *schema, const json_t *array) {
    List list = {0};
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_object(json_array_get(array, i)))
            list_append(&list, fields_from_json(schema, json_array_get(array, i)));
    return list;
}

void fields_list_finish(const Schema *schema, List *list) {
    for (size_t i = 0; i < list->count; i++)
        fields_destroy(schema, list->items[i]);
    list_finish(list);
}
// NOLINTEND(misc-no-recursion)

void field_set_text(char **field, const char *text) {
    char *copy = text ? must(strdup(text)) : NULL;
    free(*field);
    *field = copy;
}

void field_set_json(json_t **field, json_t *value) {
    json_decref(*field);
    *field = value;
}
