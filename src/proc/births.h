/* Who has had children lately. Looking at each new PID once spares every job a walk whenever anything forks.
 * For one thread only. */
#pragma once

#include "proc/tree.h"

typedef enum Births { BIRTHS_NONE, BIRTHS_ELSEWHERE, BIRTHS_MAYBE_HERE } Births;

/* Since `*cursor`, which starts at 0 and is moved on. */
Births births_since(uint64_t *cursor, const Tree *tree, double now_s);
