/* A breakdown in pprof's format: the protocol buffer of its profile.proto. */
#pragma once

#include <stdio.h>

#include "base/json.h"

void pprof_write(FILE *out, const json_t *top);
