/* Reads back what `run --report`, `show --json` or `export --html` wrote. */
#pragma once

#include "base/error.h"
#include "record/record.h"

int saved_report_read(const char *path, Record **ret, Error *error);
