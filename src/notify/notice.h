/* A notice tells of one change in one alert. docs/alerts.md has its fields. */
#pragma once

#include "record/alert.h"

/* Appends to `notices` what has not yet been told of `alerts`, and notes in the object `told` that it has. */
void notices_collect(json_t *notices, json_t *told, const List *alerts, const char *user);

json_t *notice_for_test(void);
