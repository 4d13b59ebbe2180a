/* How much more memory a job can get before one of its pools is at the reserve. */
#pragma once

#include "guard/registry.h"

/* Where others in a pool grow too, the job gets only its part of what is left. Infinite if unknown. */
double room_of_job(const Registry *registry, const Job *job);
