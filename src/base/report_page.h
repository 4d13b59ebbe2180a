/* A job's page as one file, which needs no daemon and no network. */
#pragma once

#include <stdio.h>

#include "base/json.h"

/* `sites` may be NULL, and `series` empty. */
void report_page_write(FILE *out, json_t *job, const char *series, json_t *sites);
