#include "control/fetch.h"

#include <stdatomic.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/file.h"
#include "record/naming.h"
#include "store/home.h"

/* Queries take turns in one thread, whose queue must never fill. Each read of arguments has a thread of its own, since
 * it can be stuck for as long as its process is. */
#define MAX_QUERIES 4096
#define MAX_COMMANDS 64

struct Fetch {
    uint64_t number; /* 0 for a command */
    bool is_in_flight, is_done;
    atomic_bool is_released;
    double cost_s;

    Store *store;
    Query query;
    char *left_out;
    StoredJobs jobs;

    int directory;
    json_t *command;
};

static List unreleased; /* queries, oldest first */
static uint64_t last_number;
static unsigned queries_in_flight, commands_in_flight;

static void destroy(Fetch *fetch) {
    stored_jobs_finish(&fetch->jobs);
    free(fetch->left_out);
    file_close(&fetch->directory);
    json_decref(fetch->command);
    free(fetch);
}

static void work(void *context) {
    Fetch *fetch = context;
    double start_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    if (fetch->is_released)
        return;
    if (fetch->number > 0) {
        Error trouble = {""};
        home_read_back(&trouble);
        query_run(fetch->store, &fetch->query, fetch->left_out, &fetch->jobs);
        fetch->jobs.failure = fetch->jobs.failure.text[0] ? fetch->jobs.failure : trouble;
    } else {
        char arguments[NAMING_MAX_COMMAND];
        ssize_t length = file_read_at(fetch->directory, "cmdline", arguments, sizeof arguments);
        fetch->command = naming_split_command(arguments, length > 0 ? (size_t)length : 0);
    }
    fetch->cost_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start_s;
}

static void finish(void *context) {
    Fetch *fetch = context;
    --*(fetch->number > 0 ? &queries_in_flight : &commands_in_flight);
    fetch->is_in_flight = false;
    fetch->is_done = true;
    if (fetch->is_released)
        destroy(fetch);
}

Fetch *fetch_jobs(Store *store, const Query *query, char *left_out) {
    static Lane lane;
    Fetch *fetch = must(malloc(sizeof *fetch));
    *fetch = (Fetch){.number = ++last_number, .store = store, .query = *query, .left_out = left_out, .directory = -1};
    list_append(&unreleased, fetch);
    fetch->is_in_flight = queries_in_flight < MAX_QUERIES && background_run_in(&lane, work, finish, fetch) >= 0;
    queries_in_flight += fetch->is_in_flight;
    return fetch;
}

Fetch *fetch_command(int directory) {
    Fetch *fetch = must(malloc(sizeof *fetch));
    *fetch = (Fetch){.directory = directory};
    fetch->is_in_flight = commands_in_flight < MAX_COMMANDS && background_run(work, finish, fetch) >= 0;
    commands_in_flight += fetch->is_in_flight;
    return fetch;
}

bool fetch_is_done(const Fetch *fetch) {
    return !fetch->is_in_flight;
}

double fetch_cost_s(const Fetch *fetch) {
    return fetch->is_done ? fetch->cost_s : 0;
}

StoredJobs fetch_take_jobs(Fetch *fetch) {
    if (!fetch->is_done)
        return (StoredJobs){.kind = fetch->query.kind, .failure = {"the database does not answer in time"}};
    StoredJobs jobs = fetch->jobs;
    fetch->jobs = (StoredJobs){0};
    return jobs;
}

json_t *fetch_take_command(Fetch *fetch) {
    return fetch->is_done ? json_incref(fetch->command) : json_array();
}

void fetch_release(Fetch **fetch) {
    if (!*fetch)
        return;
    list_remove_item(&unreleased, *fetch);
    if ((*fetch)->is_in_flight)
        (*fetch)->is_released = true;
    else
        destroy(*fetch);
    *fetch = NULL;
}

uint64_t fetch_last_number(void) {
    return last_number;
}

bool fetch_all_released_up_to(uint64_t number) {
    return unreleased.count == 0 || ((const Fetch *)unreleased.items[0])->number > number;
}
