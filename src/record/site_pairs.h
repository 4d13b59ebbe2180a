/* Pairs the sites of two runs, although the code has been edited between them. Pure. */
#pragma once

#include "record/record.h"

/* What each site held at either peak, those that differ most first. A site that one run lacks has 0 bytes there. */
json_t *site_pairs_make(const Record *a, const Record *b);
