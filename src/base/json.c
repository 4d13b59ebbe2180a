#include "base/json.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

json_t *json_whole(double value) {
    return fabs(value) < 9e18 ? json_integer(llround(value)) : json_null();
}

json_t *json_figure(double value) {
    double scale = fabs(value) < 1 ? 1e6 : 1e3;
    return isfinite(value) ? json_real(round(value * scale) / scale) : json_null();
}

json_t *json_text(const char *text) {
    size_t size = strlen(text) + 1;
    AUTO_FREE char *valid = must(malloc(size));
    text_copy_utf8(valid, size, text);
    return json_string(valid);
}

double json_get_number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *json_get_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

bool json_get_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

bool json_text_is(const json_t *object, const char *key, const char *text) {
    return strcmp(json_get_text(object, key), text) == 0;
}

bool json_any_text_is(const json_t *array, const char *key, const char *text) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_text_is(json_array_get(array, i), key, text))
            return true;
    return false;
}

void json_push_bounded(json_t *array, json_t *item, size_t max_count) {
    json_array_append_new(array, item);
    while (json_array_size(array) > max_count)
        json_array_remove(array, 0);
}
