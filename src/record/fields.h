/* A table that describes a struct, so that each member is named once for writing JSON, reading it and freeing. */
#pragma once

#include "base/json.h"
#include "base/list.h"

/* Each has all the fields of those before it. */
typedef enum Detail {
    DETAIL_PUBLIC, /* for anybody: no arguments, labels or paths */
    DETAIL_BRIEF,  /* for the owner, in a list */
    DETAIL_FULL,
    DETAIL_STORED,
} Detail;

/* In brackets: the value that stands for null. */
typedef enum FieldType {
    FIELD_WHOLE,  /* double, as an integer (NAN) */
    FIELD_FIGURE, /* double (NAN) */
    FIELD_INT,    /* int */
    FIELD_UID,    /* uid_t */
    FIELD_COUNT,  /* uint64_t */
    FIELD_FLAG,   /* bool */
    FIELD_ENUM,   /* an enum, by name (ENUM_NONE) */
    FIELD_CHARS,  /* char[] (empty) */
    FIELD_TEXT,   /* char *, owned (NULL) */
    FIELD_JSON,   /* json_t *, owned: a user's own keys and values, or plain text and numbers (NULL) */
    FIELD_OBJECT, /* a pointer to a struct, owned (NULL) */
    FIELD_LIST,   /* a List of such */
} FieldType;

#define ENUM_NONE (-1)

typedef struct Field {
    const char *key;
    size_t offset, size;
    FieldType type;
    Detail detail;
    bool is_optional;            /* left out while it is null or false */
    size_t condition;            /* from FIELD_IF, or 0 */
    const char *const *names;    /* of an enum; ends with NULL */
    const struct Schema *schema; /* of an object, or a list's items */
} Field;

typedef struct Schema {
    size_t size;
    const Field *fields;
    size_t count;
} Schema;

/* The key is the member's name. */
#define FIELD(Struct, member, ...)                                                                                     \
    { #member, offsetof(Struct, member), sizeof(typeof(((Struct *)NULL)->member)), .type = __VA_ARGS__ }

/* The field is there only while this bool is true. Reading sets the bool. */
#define FIELD_IF(Struct, member) .condition = (offsetof(Struct, member) + 1)

#define SCHEMA(Struct, fields)                                                                                         \
    { sizeof(Struct), fields, COUNT_OF(fields) }

/* Adds to `object`, and returns it. */
json_t *fields_write(const Schema *schema, const void *value, Detail detail, json_t *object);

/* `value` must own nothing. What `object` lacks, or has in another type, becomes null. `object` may be NULL. */
void fields_read(const Schema *schema, void *value, const json_t *object);

/* Frees what the fields own, and makes them null. */
void fields_finish(const Schema *schema, void *value);

/* The same three, of a struct on the heap. NULL stands for JSON's null. */
json_t *fields_to_json(const Schema *schema, const void *value, Detail detail);
void *fields_from_json(const Schema *schema, const json_t *object);
void fields_destroy(const Schema *schema, void *value);

/* With every field null. */
void *fields_create(const Schema *schema);
void *fields_copy(const Schema *schema, const void *value);

json_t *fields_list_to_json(const Schema *schema, const List *list, Detail detail);
List fields_list_from_json(const Schema *schema, const json_t *array);
void fields_list_finish(const Schema *schema, List *list);

/* For a FIELD_TEXT. `text` may be NULL. */
void field_set_text(char **field, const char *text);

/* For a FIELD_JSON. Takes over `value`. */
void field_set_json(json_t **field, json_t *value);
