/* The routes that answer from several jobs: size, compare and usage. */
#pragma once

#include "control/call.h"

int route_size_job(Call *call);
int route_compare_jobs(Call *call);
int route_get_usage(Call *call);
