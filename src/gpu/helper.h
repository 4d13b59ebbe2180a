/* The GPUs are read by a process of its own. A call into a driver can hang for good or crash, and a thread that was
 * stuck in one would keep the daemon from exiting. */
#pragma once

#include <systemd/sd-event.h>

#include "gpu/survey.h"

typedef struct GpuHelper {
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
} GpuHelper;

/* Asks, unless a question is in flight. `pids` are in rising order. */
void gpu_helper_ask(GpuHelper *gpu_helper, const pid_t *pids, size_t count);

/* Gives up on a question whose deadline has passed. */
void gpu_helper_check_deadline(GpuHelper *gpu_helper, double now_s);

/* Ends the process, which lets go of the driver. The next question starts another. */
void gpu_helper_dismiss(GpuHelper *gpu_helper);
void gpu_helper_finish(GpuHelper *gpu_helper);

/* The latest survey, or NULL if there is none or it has expired. */
const Survey *gpu_helper_fresh(const GpuHelper *gpu_helper, double now_s);

/* Why no GPU can be read, or NULL if one can. */
const char *gpu_helper_absence(const GpuHelper *gpu_helper, double now_s);

#define GPU_HELPER_MAX_PIDS 32768

/* The main function of that process. Its socket is standard input. */
int gpu_helper_main(void);
