/* The command line of every subcommand. */
#pragma once

#include "cli/replay/reader.h"
#include "record/options.h"
#include "series/gate.h"

#define EXIT_USAGE 2
/* As in timeout(1) and env(1). */
#define EXIT_ENDED 124
#define EXIT_WRONG_CALL 125
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

typedef enum FlagGroup {
    FLAGS_JSON = 1 << 0,
    FLAGS_JOB = 1 << 1,
    FLAGS_RUN = 1 << 2,
    FLAGS_TABLE = 1 << 3,
    FLAGS_ALL = 1 << 4,
    FLAGS_STEP = 1 << 5,
    FLAGS_TIMEOUT = 1 << 6,
    FLAGS_WATCH = 1 << 7,
    FLAGS_NOTIFY = 1 << 8,
    FLAGS_LIST = 1 << 9,
    FLAGS_EXPORT = 1 << 10,
    FLAGS_DOCTOR = 1 << 11,
    FLAGS_GATE = 1 << 12,
    FLAGS_ENV = 1 << 13,
    FLAGS_TOP = 1 << 14,
    FLAGS_AT = 1 << 15,
    FLAGS_ATTACH = 1 << 16,
    FLAGS_SIZE = 1 << 17,
    FLAGS_USAGE = 1 << 18,
    FLAGS_SINCE = 1 << 19,
} FlagGroup;

typedef struct Arguments {
    json_t *settings; /* the job options that were given */
    JobOptions options;
    const char *checkpoint_command;
    json_t *receivers;
    bool json, all, quiet, help, no_probe, explain_peak, live, html, pprof, test_notify, tell, recorder, native, attach,
        csv;
    Gate gate;
    const char *report, *job, *unit, *cgroup, *at, *baseline, *steps, *duration, *by, *user, *sort;
    int64_t restarts, requeues;
    double timeout_s;
    double since_unix_s, margin; /* NAN unless given */
    ReaderOptions table;
    char **words; /* what is not an option; ends with NULL */
    int word_count;
    char **typed; /* a copy of the whole call, from the subcommand on; ends with NULL */
} Arguments;

/* `argv[0]` is the subcommand. With FLAGS_RUN, the first word ends the options. */
int arguments_parse(int argc, char **argv, unsigned groups, Arguments *ret, Error *error);

/* Adds what the user's own configuration has, where the command line is silent. */
int arguments_add_defaults(Arguments *arguments, Error *error);
void arguments_finish(Arguments *arguments);

void arguments_print_help(unsigned groups);
