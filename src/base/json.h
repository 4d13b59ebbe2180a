/* jansson, with NAN and infinity standing for null. */
#pragma once

#include <jansson.h>

#include "base/macros.h"

json_t *json_whole(double value);
json_t *json_figure(double value);

/* A string from any bytes: what is not UTF-8 becomes '?'. */
json_t *json_text(const char *text);

/* NAN, "" and false where the key is missing or of another type. */
double json_get_number(const json_t *object, const char *key);
const char *json_get_text(const json_t *object, const char *key);
bool json_get_flag(const json_t *object, const char *key);
bool json_text_is(const json_t *object, const char *key, const char *text);

bool json_any_text_is(const json_t *array, const char *key, const char *text);

/* Appends to a list that keeps only its newest `max_count` items. Takes over `item`. */
void json_push_bounded(json_t *array, json_t *item, size_t max_count);

/* Enough digits for a time since 1970 to the millisecond, and few enough to hide binary fractions. */
#define JSON_DIGITS JSON_REAL_PRECISION(14)
