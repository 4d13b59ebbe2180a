/* `why` for a process that nobody has watched, or has only just been entered: it must be watched for a while first. */
#pragma once

#include "base/text.h"
#include "cli/attach/attach.h"

/* Registers the process with a daemon of our own, which touches nothing, stores nothing and ends with us. */
int inspect_register(Follower *follower, pid_t pid, Error *error);

/* Waits, with progress on standard error, until there is enough to ask about. Returns what it saw, as a continuation of
 * the job's name. `attachment` may be one that never started. */
Text inspect_observe(Follower *follower, Attachment *attachment);
