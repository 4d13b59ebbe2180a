#pragma once

/* Brings one stored job back into the Guard `context`: as a live job if its processes are still there. */
void restore_job(const char *id, const char *document, void *context);
