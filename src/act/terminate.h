/* Who gets SIGTERM, and when. A program that handles it needs its helpers to save its work: PyTorch raises in the
 * middle of the save if a loader's worker dies. So those are spared for as long as that program runs. */
#pragma once

#include "proc/tree.h"

/* Marks every process that the job has now as due for SIGTERM. Those that it starts in order to save are left alone. */
void terminate_begin(Tree *tree);

/* Sends SIGTERM to the marked processes that nobody needs any more, and to those that have grown by more than
 * `max_growth` since: they would use up the room that the rest has for saving. `share_of_grace` has passed. */
void terminate_continue(Tree *tree, uid_t owner, double share_of_grace, double max_growth);
