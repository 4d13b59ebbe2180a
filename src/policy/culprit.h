/* Who brought a machine or cgroup to its reserve. Pure. */
#pragma once

#include "base/supply.h"
#include "detect/history.h"

typedef struct Suspect {
    void *job; /* NULL for everything that is not a registered job */
    Rise rise;
    double used;
    bool nested; /* its memory is also counted in another suspect's */
} Suspect;

/* The memory that is kept free: a twentieth, within bounds. */
double culprit_default_reserve(double total_bytes);

/* Free swap puts this off only until `swapped_lately` shows that the machine is being pushed out to it. */
bool culprit_at_reserve(const Supply *supply, double reserve, double swapped_lately);

/* Ranks the suspects by their growth, and returns the one to act on, or NULL if no job is to blame. */
const Suspect *culprit_choose(Suspect *suspects, size_t count, double reserve);
