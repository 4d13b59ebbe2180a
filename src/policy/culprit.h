/* Who brought a machine or cgroup to its reserve. Pure. */
#pragma once

#include "base/supply.h"
#include "detect/history.h"

typedef struct Suspect {
    void *job; /* NULL for everything that is not a registered job */
    Rise rise;
    double used;
    bool nested;    /* its memory is also counted in another suspect's */
    bool encloses;  /* another suspect */
    bool is_guilty; /* set by culprit_choose */
} Suspect;

/* The memory that is kept free: a twentieth, within bounds. */
double culprit_default_reserve(double total_bytes);

/* Free swap puts this off only until `swapped_lately` shows that the machine is being pushed out to it. */
bool culprit_at_reserve(const Supply *supply, double reserve, double swapped_lately);

/* Ranks the suspects by their growth, and marks the jobs to act on: the one that caused most of the fall, or else those
 * that caused it together. Returns how many there are. */
size_t culprit_choose(Suspect *suspects, size_t count, double reserve);
