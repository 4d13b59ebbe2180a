#include "daemon/background.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"

#define STACK_BYTES (512 << 10)

typedef struct Task {
    void (*work)(void *), (*done)(void *);
    void *context;
} Task;

/* A thread for each task, so that a read that is stuck on one process holds up no other. */
static int finished[2] = {-1, -1};
static unsigned in_flight;

static void *run_task(void *task) {
    ((Task *)task)->work(((Task *)task)->context);
    UNUSED ssize_t written = write(finished[1], &task, sizeof task);
    return NULL;
}

static int on_finished(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, UNUSED void *context) {
    void *pointer;
    if (read(fd, &pointer, sizeof pointer) != sizeof pointer)
        return 0;
    AUTO_FREE Task *task = pointer;
    in_flight--;
    task->done(task->context);
    return 0;
}

int background_init(sd_event *loop) {
    if (pipe2(finished, O_CLOEXEC) < 0)
        return -errno;
    return sd_event_add_io(loop, NULL, finished[0], EPOLLIN, on_finished, NULL);
}

static int start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int r = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return -r;
}

static void *run_lane(void *context) {
    const Lane *lane = context;
    for (void *task; read(lane->tasks[0], &task, sizeof task) == sizeof task;)
        run_task(task);
    return NULL;
}

static int enter_lane(Lane *lane, void *task) {
    if (!lane->is_started && pipe2(lane->tasks, O_CLOEXEC) < 0)
        return -errno;
    int r = lane->is_started ? 0 : start_thread(run_lane, lane);
    if (r < 0) {
        close(lane->tasks[0]);
        close(lane->tasks[1]);
        return r;
    }
    lane->is_started = true;
    return write(lane->tasks[1], &task, sizeof task) < 0 ? -errno : 0;
}

int background_run_in(Lane *lane, void (*work)(void *), void (*done)(void *), void *context) {
    Task *task = must(malloc(sizeof *task));
    *task = (Task){.work = work, .done = done, .context = context};
    int r = lane ? enter_lane(lane, task) : start_thread(run_task, task);
    if (r < 0)
        free(task);
    in_flight += r >= 0;
    return r;
}

int background_run(void (*work)(void *), void (*done)(void *), void *context) {
    return background_run_in(NULL, work, done, context);
}

unsigned background_drain(double seconds) {
    for (double end_s = clock_now_s() + seconds; in_flight > 0 && clock_now_s() < end_s;)
        if (poll(&(struct pollfd){.fd = finished[0], .events = POLLIN}, 1, 100) > 0)
            on_finished(NULL, finished[0], 0, NULL);
    return in_flight;
}
