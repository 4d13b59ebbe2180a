/* The daemon's record of events: journal entries with fields under systemd, and lines on standard error elsewhere. */
#pragma once

#include "base/json.h"
#include "record/record.h"

/* Whether standard error is the journal. */
bool journal_is_ours(void);

json_t *journal_entry_of_event(const Record *record, const Event *event);

/* For a notice about one of the machine's own alerts. */
json_t *journal_entry_of_notice(const json_t *notice);

/* It may block, and may run in any thread. */
void journal_send(const json_t *entries);
