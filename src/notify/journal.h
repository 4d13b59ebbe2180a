/* The daemon's record of events: journal entries with fields under systemd, and lines on standard error elsewhere. */
#pragma once

#include "base/json.h"

/* Whether standard error is the journal. */
bool journal_is_ours(void);

/* The entry for a job's event or, with no job, for a notice of the machine's own. */
json_t *journal_entry(const json_t *job_facts, const json_t *event);

/* It may block, and may run in any thread. */
void journal_send(const json_t *entries);
