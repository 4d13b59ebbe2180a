/* A notice tells of one change in one alert. docs/alerts.md has its fields. */
#pragma once

#include "base/json.h"

/* Appends to `notices` what has not yet been told of `alerts`, and notes in the object `told` that it has. */
void notices_collect(json_t *notices, json_t *told, const json_t *alerts, const char *user);

json_t *notice_for_test(void);
