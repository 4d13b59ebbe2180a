/* What a request needs and the loop must not wait for: stored jobs, and a process's arguments. */
#pragma once

#include "store/query.h"

typedef struct Fetch Fetch;

/* Takes over `left_out`. */
Fetch *fetch_jobs(Store *store, const Query *query, char *left_out);

/* Of the process whose /proc directory this is. Takes that over. */
Fetch *fetch_command(int directory);

bool fetch_is_done(const Fetch *fetch);

/* The CPU time that it took; 0 unless it is done. */
double fetch_cost_s(const Fetch *fetch);

/* Each hands its result to the caller. Before it is done, that is a failure, or an empty command. */
StoredJobs fetch_take_jobs(Fetch *fetch);
json_t *fetch_take_command(Fetch *fetch);

/* At any time. */
void fetch_release(Fetch **fetch);

/* Fetches of jobs are numbered. One that began before a job was stored may lack it, so the job must stay in memory
 * until all up to the last number at that time are released. */
uint64_t fetch_last_number(void);
bool fetch_all_released_up_to(uint64_t number);
