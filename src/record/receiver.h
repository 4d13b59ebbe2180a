/* Where notices go. A receiver is {kind, target}; its kind is "webhook", "slack", "command" or "shell". */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

#define MAX_RECEIVERS 16

/* An error never repeats an address, since that is a secret. */
int receiver_add(json_t *receivers, const char *kind, const char *target, Error *error);

/* What may be shown of it: "webhook to example.org", "command mail". */
Text receiver_label(const json_t *receiver);

/* The words of a command, as a shell would split them, but with nothing expanded. NULL if a quote is left open. */
json_t *receiver_split_command(const char *text);
