/* The GPUs are read by a process of its own. A call into a driver can hang for good or crash, and a thread that was
 * stuck in one would keep the daemon from exiting. */
#pragma once

#include <systemd/sd-event.h>

#include "sample/survey.h"

typedef struct Surveyor {
    sd_event *loop;
    void (*on_survey)(void *context);
    void *context;

    Survey *latest;      /* NULL until the first answer */
    uint64_t generation; /* counts the answers */
    bool is_pointless;   /* there is neither a GPU nor NVIDIA's library */
    char failure[96];    /* why the last question got no answer, or empty */

    sd_event_source *socket, *child;
    double asked_s; /* 0 unless a question is in flight */
    double deadline_s, answered_s, cost_s, retry_s;
    unsigned failures;
} Surveyor;

/* Asks, unless a question is in flight. `pids` are in rising order. */
void surveyor_ask(Surveyor *surveyor, const pid_t *pids, size_t count);

/* Gives up on a question whose deadline has passed. */
void surveyor_check_deadline(Surveyor *surveyor, double now_s);

/* Ends the process, which lets go of the driver. The next question starts another. */
void surveyor_dismiss(Surveyor *surveyor);
void surveyor_finish(Surveyor *surveyor);

/* The latest survey, or NULL if there is none or it has expired. */
const Survey *surveyor_fresh(const Surveyor *surveyor, double now_s);

/* Why no GPU can be read, or NULL if one can. */
const char *surveyor_absence(const Surveyor *surveyor, double now_s);

#define SURVEYOR_MOST_PIDS 32768

/* The main function of that process. Its socket is standard input. */
int surveyor_main(void);
