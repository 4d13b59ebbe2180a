/* Users' names. A directory service may be slow or down, so they are looked up beside the loop. */
#pragma once

#include "guard/guard.h"

void users_look_up(Guard *guard, Account *account);

/* Sets the job's "user", now or when the name is known. */
void users_name_owner(Guard *guard, Job *job);
