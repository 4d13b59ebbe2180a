/* The administrator's rules, which make jobs of processes that nobody registered. */
#pragma once

#include "guard/guard.h"

/* Infinite if there is no rule. */
double adoption_due_s(const Guard *guard);
void adoption_tend(Guard *guard, double now_s);
