#pragma once

/* Unmaps the pages that loading the libraries has touched. Those that are needed come back, and most never are: they
 * are of the TLS and compression libraries that libmicrohttpd and libsystemd bring along. */
void libraries_shed_pages(void);
