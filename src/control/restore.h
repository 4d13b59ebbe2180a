/* Brings back what an earlier daemon stored. */
#pragma once

#include "guard/guard.h"

/* A job whose processes are still there is watched again. The context is the guard. */
void restore_job(const char *id, const char *document, void *context);

/* `document` may be NULL. */
void restore_machine(Guard *guard, const char *document);
