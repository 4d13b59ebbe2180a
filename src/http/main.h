/* The process that speaks HTTP. It has no privileges, and decides nothing: see docs/security.md. */
#pragma once

/* Its socket to the daemon is standard input. */
int http_main(void);
