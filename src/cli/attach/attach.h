/* `--attach`, as the command sees it. */
#pragma once

#include "cli/follow.h"

typedef struct Attachment {
    int channel; /* to lb-attach */
    size_t entered, refused;
    bool is_settled, needs_root;
} Attachment;

#define ATTACHMENT_NONE ((Attachment){.channel = -1})

/* Enters that process of the job, and those below it. It returns when all have been tried, or a moment after the first
 * success. If none could be entered, it has printed why, and returns false. `words` are for a sudo line. */
bool attach_start(const Follower *follower, pid_t pid, bool stays, char *const *words, Attachment *ret);

/* Prints what has been refused since. */
void attach_take_reports(Attachment *attachment);

/* Switches the hooks off, unless they are to stay. */
void attach_finish(Attachment *attachment);

/* True, with the advice printed, if that is another user's process. */
bool attach_is_for_root(pid_t pid, char *const *words);
