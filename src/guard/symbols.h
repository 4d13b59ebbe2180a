/* Puts names to the native stacks in the reader's answers, and then passes those on. The daemon opens no file of a
 * user's, so the owner's lb-symbols looks the names up, and an answer waits a moment for it. */
#pragma once

#include "diagnose/held.h"
#include "diagnose/table.h"
#include "guard/job.h"

void symbols_start(Job *job);
void symbols_finish(Job *job);

void symbols_take_growth(Job *job, const TableGrowth *growth);
void symbols_take_held(Job *job, int64_t number, const Held *held);

/* At each look. Returns how soon the next is needed; it may be infinite. */
double symbols_update(Job *job);

/* An array of the stacks that have no names yet. */
json_t *symbols_list_unknown(const Job *job);

/* `names` has an array of frames for each stack. */
void symbols_take_names(Job *job, json_t *names);
