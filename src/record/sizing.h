/* How much memory a job needs, and what to ask for. Pure. docs/planning.md explains the method. */
#pragma once

#include "base/error.h"
#include "record/record.h"

#define SIZING_MAX_RUNS 20

/* The length of the run that is planned. Both are NAN for one like those so far. */
typedef struct Horizon {
    double steps, seconds;
} Horizon;

/* `earlier` has the records of earlier runs of the same command. docs/openapi.yaml describes the answer. */
int sizing_make(const Record *record, const List *earlier, Horizon horizon, json_t **ret, Error *error);

/* Whether they ran the same command in the same directory, for the same user. */
bool sizing_is_same_command(const Record *a, const Record *b);
