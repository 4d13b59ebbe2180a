/* The logs of mprof, psrecord, pidstat, sar and vmstat, which are not quite tables. */
#pragma once

#include "cli/replay/options.h"

typedef enum Tool { TOOL_NONE, TOOL_MPROF, TOOL_PSRECORD, TOOL_SYSSTAT, TOOL_VMSTAT } Tool;

/* All zero at the start. */
typedef struct ToolLog {
    Tool tool;
    double unit_bytes; /* 0 if the log does not say */
    /* Among the words of a row, or -1. There is no memory under one of sysstat's other headers. */
    int memory_at, where_at, process_at, words;
    size_t children; /* lines of mprof's that were left out */
} ToolLog;

/* Returns 1 if the line shows which tool wrote the log. It may be changed. */
int tool_log_recognise(ToolLog *log, char *line, const ReaderOptions *options, Error *error);

/* They point into the line. */
typedef struct ToolRow {
    const char *time, *memory;   /* no time if the line was cut off */
    const char *where, *process; /* or NULL */
} ToolRow;

/* For that line and each one after it. Returns 0 if it holds no sample. */
int tool_log_split(ToolLog *log, char *line, const ReaderOptions *options, ToolRow *ret, Error *error);
