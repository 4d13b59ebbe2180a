#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/names.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/deliver.h"
#include "config.h"

typedef struct Command {
    const char *name, *operands;
    int min_words, max_words;
    unsigned flags;
    int (*run)(Arguments *arguments, Error *error);
    const char *summary;
} Command;

static const Command commands[] = {
    {"run", "-- COMMAND...", 1, INT_MAX, FLAGS_JOB | FLAGS_NOTIFY | FLAGS_RUN | FLAGS_GATE | FLAGS_JSON, command_run,
     "Run a command and watch its memory"},
    {"watch", "PID | --unit NAME | --cgroup PATH", 0, 1,
     FLAGS_JOB | FLAGS_NOTIFY | FLAGS_WATCH | FLAGS_ATTACH | FLAGS_JSON, command_watch,
     "Watch a running process, unit or cgroup, and print its job's id"},
    {"list", "", 0, 0, FLAGS_LIST | FLAGS_SINCE | FLAGS_ALL | FLAGS_JSON, command_list, "List your jobs"},
    {"show", "[JOB]", 0, 1, FLAGS_JSON, command_show, "Show a job's figures, evidence and events"},
    {"why", "[JOB | PID]", 0, 1, FLAGS_ATTACH | FLAGS_JSON, command_why,
     "Ask what grows in a job or a process and on which line, or how it ended"},
    {"top", "[JOB]", 0, 1, FLAGS_TOP | FLAGS_AT | FLAGS_JSON, command_top,
     "Show which lines and variables hold a job's memory"},
    {"size", "[JOB]", 0, 1, FLAGS_SIZE | FLAGS_JSON, command_size,
     "Say how much memory a job needs, and what to ask for"},
    {"compare", "BEFORE AFTER", 2, 2, FLAGS_JSON, command_compare, "Put two jobs or saved reports side by side"},
    {"usage", "", 0, 0, FLAGS_USAGE | FLAGS_SINCE | FLAGS_JSON, command_usage,
     "Add up the memory that jobs have used and asked for"},
    {"trim", "JOB", 1, 1, FLAGS_JSON, command_trim, "Have a job give its freed heap back to the system"},
    {"alerts", "", 0, 0, FLAGS_ALL | FLAGS_JSON, command_alerts, "List your alerts"},
    {"wait", "JOB", 1, 1, FLAGS_TIMEOUT | FLAGS_JSON, command_wait, "Wait for a job to end, and exit as `run` would"},
    {"set", "JOB", 1, 1, FLAGS_JOB | FLAGS_JSON, command_set, "Change a running job's options"},
    {"pause", "JOB", 1, 1, FLAGS_JSON, command_pause, "Hold a job until it is resumed"},
    {"resume", "JOB", 1, 1, FLAGS_JSON, command_resume, "Let a paused job go on"},
    {"stop", "JOB", 1, 1, FLAGS_JSON, command_stop, "End a job and all its processes: TERM, grace, KILL"},
    {"forget", "JOB", 1, 1, FLAGS_JSON, command_forget, "Stop watching a job, leave it running, and delete its record"},
    {"step", "[N]", 0, 1, FLAGS_STEP, command_step, "Count one training step, or say that step N is done"},
    {"export", "JOB", 1, 1, FLAGS_EXPORT | FLAGS_AT | FLAGS_JSON, command_export,
     "Print a job's samples as CSV, its page as HTML, or its memory for pprof"},
    {"replay", "TRACE", 1, 1, FLAGS_JOB | FLAGS_GATE | FLAGS_TABLE | FLAGS_JSON, command_replay,
     "Run the detector and the policy over a table of samples"},
    {"dashboard", "[JOB]", 0, 1, FLAGS_JSON, command_dashboard, "Print a link to the dashboard, with your rights"},
    {"env", "", 0, 0, FLAGS_ENV | FLAGS_JSON, command_env,
     "Print the variables with which a Python that `run` did not start loads the probe"},
    {"doctor", "", 0, 0, FLAGS_DOCTOR | FLAGS_NOTIFY | FLAGS_JSON, command_doctor,
     "Say what can be read and done on this machine, and why not the rest"},
};

static void print_overview(FILE *out) {
    fputs("Usage: leakbrake COMMAND [OPTIONS]\n\n"
          "Catches memory leaks in training jobs early, and ends the guilty job alone.\n\n"
          "  leakbrake run --limit 16G -- python train.py\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\nA JOB is an id, a name or a PID. `leakbrake COMMAND --help` lists a command's options.\n", out);
}

static int call(const Command *command, int argc, char **argv, Error *error) {
    CLEANUP(arguments_finish) Arguments arguments;
    int r = arguments_parse(argc, argv, command->flags, &arguments, error);
    if (r >= 0 && arguments.help) {
        printf("Usage: leakbrake %s [OPTIONS] %s\n\n%s.\n\n", command->name, command->operands, command->summary);
        arguments_print_help(command->flags);
        return EXIT_SUCCESS;
    }
    if (r >= 0 && (command->run == command_run || command->run == command_watch))
        r = arguments_add_defaults(&arguments, error);
    /* What `set` is given may make sense only together with what the job already has. */
    if (r >= 0 && command->run != command_set)
        r = job_options_parse(arguments.settings, &arguments.options, error);
    if (r < 0)
        return r;
    if (arguments.word_count < command->min_words)
        return error_set(error, -EINVAL, "something is missing: leakbrake %s [OPTIONS] %s", command->name,
                         command->operands);
    if (arguments.word_count > command->max_words)
        return error_set(error, -EINVAL, "unexpected argument '%.60s'", arguments.words[command->max_words]);
    Path id;
    char *words[] = {id.text, NULL};
    if (arguments.word_count == 0 && text_starts_with(command->operands, "[JOB") && command->run != command_dashboard) {
        if ((r = client_find_obvious_job(&id, error)) < 0)
            return r;
        arguments.words = words;
        arguments.word_count = 1;
    }
    r = command->run(&arguments, error);
    if (r >= 0 && command->run != command_run && (fflush(stdout) != 0 || ferror(stdout)))
        return error_set(error, -EIO, "cannot write the output: %s", strerror(errno));
    return r;
}

int main(int argc, char **argv) {
    if (argc == 1 && strcmp(argv[0], NAME_DELIVER) == 0)
        return deliver_main();
    const char *name = argc > 1 ? argv[1] : "";
    if (!strcmp(name, "--version") || !strcmp(name, "-V")) {
        puts("leakbrake " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    if (argc < 2 || !strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
        print_overview(argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_USAGE : EXIT_SUCCESS;
    }
    for (const Command *command = commands; command < commands + COUNT_OF(commands); command++) {
        if (strcmp(name, command->name) != 0)
            continue;
        Error error;
        int r = call(command, argc - 1, argv + 1, &error);
        if (r >= 0)
            return r;
        log_line("%s", error.text);
        bool passes_status_on = command->run == command_run || command->run == command_wait;
        return passes_status_on ? EXIT_WRONG_CALL : r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
    }
    log_line("unknown command '%.60s'; try `leakbrake --help`, or `leakbrake run -- %.60s ...`", name, name);
    return EXIT_USAGE;
}
