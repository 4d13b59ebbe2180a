/* An assessment in words. */
#pragma once

#include "base/text.h"
#include "base/units.h"
#include "detect/monitor.h"

/* "is leaking 2.1 MiB per step (7.4 GiB/h); it reaches its limit of 16 GiB in about 1 h 40 min" */
Text evidence_headline(const Resource *resource, bool is_paused);

/* "the floor rose in each of the last 6 windows ...; steps are 31% slower" */
Text evidence_reasons(const Resource *resource);

/* "1.5 GiB", "40 descriptors" */
Phrase evidence_amount(const Resource *resource, double amount);

/* What follows an amount: " on GPU 0", or nothing for the host. */
Phrase evidence_place(const Resource *resource);

const char *evidence_shape_name(Shape shape);
