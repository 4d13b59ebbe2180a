#include "base/background.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"

#define STACK_BYTES (512 << 10)
#define MAX_IDLE 4

typedef struct Task {
    void (*work)(void *), (*done)(void *);
    void *context;
    Lane *lane;
} Task;

/* It has a thread for each task in flight, so that a read that is stuck on one process holds up no other. */
static Lane common;
static int finished[2] = {-1, -1};
static unsigned in_flight;

/* A NULL tells one thread to leave. */
static int hand_over(const Lane *lane, void *task) {
    return write(lane->tasks[1], &task, sizeof task) < 0 ? -errno : 0;
}

static void *run_lane(void *context) {
    const Lane *lane = context;
    for (void *task; read(lane->tasks[0], &task, sizeof task) == sizeof task && task;) {
        ((Task *)task)->work(((Task *)task)->context);
        UNUSED ssize_t written = write(finished[1], &task, sizeof task);
    }
    return NULL;
}

static int on_finished(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, UNUSED void *context) {
    void *pointer;
    if (read(fd, &pointer, sizeof pointer) != sizeof pointer)
        return 0;
    AUTO_FREE Task *task = pointer;
    Lane *lane = task->lane;
    in_flight--;
    if (--lane->busy + MAX_IDLE < lane->threads && hand_over(lane, NULL) >= 0)
        lane->threads--;
    task->done(task->context);
    return 0;
}

int background_init(sd_event *loop) {
    if (pipe2(finished, O_CLOEXEC) < 0)
        return -errno;
    return sd_event_add_io(loop, NULL, finished[0], EPOLLIN, on_finished, NULL);
}

static int add_thread(Lane *lane) {
    if (!lane->is_open && pipe2(lane->tasks, O_CLOEXEC) < 0)
        return -errno;
    lane->is_open = true;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int r = pthread_create(&thread, &attributes, run_lane, lane);
    pthread_attr_destroy(&attributes);
    lane->threads += r == 0;
    return -r;
}

int background_run_in(Lane *lane, void (*work)(void *), void (*done)(void *), void *context) {
    Task *task = must(malloc(sizeof *task));
    *task = (Task){work, done, context, lane};
    int r = lane->threads == (lane == &common ? lane->busy : 0) ? add_thread(lane) : 0;
    if (r >= 0)
        r = hand_over(lane, task);
    if (r < 0) {
        free(task);
        return r;
    }
    lane->busy++;
    in_flight++;
    return 0; // NOLINT(clang-analyzer-unix.Malloc): the task has gone through the pipe
}

int background_run(void (*work)(void *), void (*done)(void *), void *context) {
    return background_run_in(&common, work, done, context);
}

unsigned background_drain(double seconds) {
    for (double end_s = clock_now_s() + seconds; in_flight > 0 && clock_now_s() < end_s;)
        if (poll(&(struct pollfd){.fd = finished[0], .events = POLLIN}, 1, 100) > 0)
            on_finished(NULL, finished[0], 0, NULL);
    return in_flight;
}
