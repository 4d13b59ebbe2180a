#pragma once

#include "guard/guard.h"

/* Measures a live job now, and enforces its policy. It may have finished afterwards: `live` is then NULL. */
void look_at_job(Guard *guard, Job *job);
