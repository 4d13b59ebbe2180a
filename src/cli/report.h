/* A job's page as one file that needs no daemon and no network. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "base/paths.h"

/* The samples are asked of the daemon on `socket`. Without them, the page has no charts. */
void report_write_html(FILE *out, const Path *socket, json_t *job);
