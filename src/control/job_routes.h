/* The handlers of the routes that are about one job. */
#pragma once

#include "control/call.h"

int route_create_job(Call *call);
int route_get_job(Call *call);
int route_get_series(Call *call);
int route_get_report(Call *call);
int route_change_job(Call *call);
int route_delete_job(Call *call);
int route_pause_job(Call *call);
int route_resume_job(Call *call);
int route_stop_job(Call *call);
int route_ask_why(Call *call);
int route_finish_checkpoint(Call *call);
int route_begin_segment(Call *call);
int route_report_exit(Call *call);
int route_count_step(Call *call);
int route_trim_job(Call *call);
int route_get_top(Call *call);
int route_get_sites(Call *call);
int route_take_source_lines(Call *call);
int route_list_stacks(Call *call);
int route_take_symbols(Call *call);
