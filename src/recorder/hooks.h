/* The functions that stand in for libc's, and tell the table what they make and free. */
#pragma once

#include <stdbool.h>

/* After table_start. patch_undo_all takes them out. */
bool hooks_install(void);

/* Called at the end of a malloc that was sampled or has failed, with no lock held. It must keep errno. */
typedef void AfterSample(double bytes, bool has_failed);
void hooks_call_after_sample(AfterSample *call);
