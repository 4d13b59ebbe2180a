/* Works out a job's outcome from its exit status and what happened shortly before. Pure. */
#pragma once

#include "record/record.h"

/* An incident explains an end that comes within this time. A launcher may take that long to stop its other ranks. */
#define POST_MORTEM_WINDOW_S 60.0

/* `last` has the job's last figures. */
Outcome *post_mortem(const Record *record, const Figures *last, double at_unix_s);

/* Gives the record of an earlier release its outcome, if it has ended. `record` may be NULL, and is returned. */
Record *post_mortem_complete(Record *record);

/* For a job that was running when it was last stored. */
void post_mortem_of_unwatched(Record *record);
