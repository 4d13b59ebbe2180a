#pragma once

#include "base/json.h"

/* 0 for warning, 1 for urgent, 2 for critical. */
int alert_level(const json_t *alert);
const char *alert_level_name(int level);
