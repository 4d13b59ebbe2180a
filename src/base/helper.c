#include "base/helper.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/spawn.h"
#include "base/timer.h"

/* Pings are counted and not timed, so that a daemon which was itself held up does not blame its helper. */
#define PING_INTERVAL_S 2.0
#define MAX_UNANSWERED_PINGS 3
#define FIRST_RESTART_S 0.05
#define MAX_RESTART_S 5.0
#define MAX_BACKLOG_BYTES (4 << 20)

struct Helper {
    const HelperKind *kind;
    void *context;
    sd_event *loop;
    sd_event_source *timer, *io;
    Channel *channel;
    pid_t pid; /* 0 once it has been reaped */
    unsigned unanswered_pings;
    bool is_pinging;
    double started_s, restart_delay_s;
};

static void set_timer(Helper *helper, double real_seconds) {
    timer_set(helper->timer, clock_now_s() + real_seconds * clock_speed);
}

static void stop(Helper *helper) {
    if (helper->pid > 0)
        kill(helper->pid, SIGKILL);
    if (helper->channel)
        helper->kind->on_gone(helper->context);
    helper->io = sd_event_source_unref(helper->io);
    channel_destroy(&helper->channel);
}

static void restart_later(Helper *helper, const char *why) {
    log_line("%s %s, and is started again; jobs are guarded meanwhile", helper->kind->name, why);
    stop(helper);
    if (clock_now_s() - helper->started_s > MAX_RESTART_S * clock_speed)
        helper->restart_delay_s = FIRST_RESTART_S;
    set_timer(helper, helper->restart_delay_s);
    helper->restart_delay_s = fmin(2 * helper->restart_delay_s, MAX_RESTART_S);
}

static bool keeps_up(const Helper *helper) {
    return channel_backlog_bytes(helper->channel) < MAX_BACKLOG_BYTES;
}

/* One message at each turn of the loop, so that more urgent events come between them. */
static int on_io(UNUSED sd_event_source *source, UNUSED int fd, uint32_t events, void *context) {
    Helper *helper = context;
    Message message;
    channel_flush(helper->channel);
    int r = events & ~EPOLLOUT ? channel_receive(helper->channel, &message, NULL) : 0;
    if (r > 0) {
        helper->unanswered_pings = 0;
        r = helper->kind->on_message(&message, helper->context);
    }
    if (r < 0)
        restart_later(helper, r == -EPROTO ? "has sent something wrong" : "has exited");
    return 0;
}

static int on_prepare(sd_event_source *source, void *context) {
    Helper *helper = context;
    if (!helper->is_pinging && (helper->unanswered_pings > 0 || helper->kind->has_work(helper->context))) {
        helper->is_pinging = true;
        set_timer(helper, PING_INTERVAL_S);
    }
    return sd_event_source_set_io_events(source, (keeps_up(helper) ? EPOLLIN : 0) |
                                                     (channel_backlog_bytes(helper->channel) > 0 ? EPOLLOUT : 0));
}

static int start(Helper *helper) {
    int fd;
    helper->started_s = clock_now_s();
    pid_t pid = spawn_helper(helper->kind->name, &fd);
    if (pid < 0)
        return pid;
    helper->pid = pid;
    helper->channel = channel_create(fd, helper->kind->max_message);
    helper->unanswered_pings = 0;
    helper->is_pinging = false;
    int r = sd_event_add_io(helper->loop, &helper->io, fd, EPOLLIN, on_io, helper);
    return r < 0 ? r : sd_event_source_set_prepare(helper->io, on_prepare);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context) {
    Helper *helper = context;
    if (helper->channel && helper->unanswered_pings++ == MAX_UNANSWERED_PINGS) {
        restart_later(helper, "does not answer");
    } else if (helper->channel) {
        channel_send(helper->channel, (Message){.type = helper->kind->ping_type});
        helper->is_pinging = false;
    } else if (helper->pid > 0 && waitpid(helper->pid, NULL, WNOHANG) == 0) {
        set_timer(helper, FIRST_RESTART_S);
    } else {
        helper->pid = 0;
        if (start(helper) < 0)
            restart_later(helper, "could not be started");
    }
    return 0;
}

Helper *helper_create(sd_event *loop, const HelperKind *kind, void *context) {
    Helper *helper = must(malloc(sizeof *helper));
    *helper = (Helper){.kind = kind, .context = context, .loop = loop, .restart_delay_s = FIRST_RESTART_S};
    if (sd_event_add_time(loop, &helper->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer, helper) >= 0 &&
        start(helper) >= 0)
        return helper;
    helper_destroy(helper);
    return NULL;
}

void helper_destroy(Helper *helper) {
    if (!helper)
        return;
    stop(helper);
    if (helper->pid > 0)
        waitpid(helper->pid, NULL, 0);
    sd_event_source_unref(helper->timer);
    free(helper);
}

Channel *helper_channel(const Helper *helper) {
    return helper->channel;
}

bool helper_is_ready(const Helper *helper) {
    return helper->channel && keeps_up(helper);
}
