/* The subcommands. Each returns an exit status, or a negative errno with `error`; -EINVAL means a wrong call. */
#pragma once

#include "cli/arguments.h"

int command_run(Arguments *arguments, Error *error);
int command_watch(Arguments *arguments, Error *error);
int command_list(Arguments *arguments, Error *error);
int command_show(Arguments *arguments, Error *error);
int command_top(Arguments *arguments, Error *error);
int command_size(Arguments *arguments, Error *error);
int command_compare(Arguments *arguments, Error *error);
int command_usage(Arguments *arguments, Error *error);
int command_trim(Arguments *arguments, Error *error);
int command_why(Arguments *arguments, Error *error);
int command_alerts(Arguments *arguments, Error *error);
int command_wait(Arguments *arguments, Error *error);
int command_export(Arguments *arguments, Error *error);
int command_set(Arguments *arguments, Error *error);
int command_pause(Arguments *arguments, Error *error);
int command_resume(Arguments *arguments, Error *error);
int command_stop(Arguments *arguments, Error *error);
int command_forget(Arguments *arguments, Error *error);
int command_step(Arguments *arguments, Error *error);
int command_replay(Arguments *arguments, Error *error);
int command_doctor(Arguments *arguments, Error *error);
int command_dashboard(Arguments *arguments, Error *error);
int command_env(Arguments *arguments, Error *error);
