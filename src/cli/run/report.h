/* A job as a file: its JSON, or its page, which needs no daemon and no network. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "base/paths.h"

/* The samples are asked of the daemon on `socket`. Without them, the page has no charts. */
void report_write_html(FILE *out, const Path *socket, json_t *job);

/* The file of `run --report`. */
typedef struct Report {
    const char *path; /* NULL if none was asked for */
    int fd;
    double written_s, written_events;
} Report;

/* Before the job starts, so that a wrong path does not show only after hours. */
int report_open(Report *report, const char *path, Error *error);

/* Keeps a regular file current and whole, in case nothing of ours is left to write it at the end. */
void report_refresh(Report *report, const Path *socket, json_t *job);

/* `job` is NULL if it could not be watched. */
void report_finish(Report *report, const Path *socket, json_t *job);
