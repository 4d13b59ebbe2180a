#include "guard/steps.h"

#include <math.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"

#define PREFIX "1 step"
#define MAX_PER_WAKE 64
#define SENDER_PATIENCE_S 10.0

/* Ranks count the same steps, so the one that is ahead is followed for as long as it goes on. */
static void take_number(Live *live, pid_t sender, double number) {
    StepCount *count = &live->steps;
    double now_s = clock_now_s();
    bool is_far_off = number <= count->number / 2 || number > 2 * count->number + 1;
    ProcessStat followed;
    if (is_far_off && sender != count->sender && now_s - count->heard_s < SENDER_PATIENCE_S &&
        process_peek(count->sender, &followed) >= 0 && followed.state != 'Z')
        return;
    /* A number that is a little behind is another rank's. One far behind begins a new epoch, or the next script. */
    if (number <= count->number && number > count->number / 2)
        return;
    live->row.step =
        count->heard_s == 0 ? number : live->row.step + number - (number > count->number ? count->number : 0);
    *count = (StepCount){count->is_its_own, sender, number, now_s};
}

void steps_count(Job *job, pid_t sender, double step) {
    Live *live = job->live;
    if (!live->steps.is_its_own)
        live->steps = (StepCount){.is_its_own = true};
    take_number(live, sender, isnan(step) ? live->steps.number + 1 : step);
    /* An outer job may hold many inner ones, each with a count of its own, so it just counts their reports. */
    for (Job *outer = live->parent; outer; outer = outer->live->parent)
        if (outer->owner == job->owner)
            outer->live->row.step++;
}

void steps_from_probe(Job *job, pid_t sender, double step) {
    if (!job->live->steps.is_its_own && step >= 1 && step <= (double)JOB_LAST_STEP)
        take_number(job->live, sender, floor(step));
}

static void take_message(Guard *guard, char *text, const struct ucred *sender) {
    if (!account_takes_message(registry_account(&guard->registry, sender->uid), clock_now_s()) ||
        !text_starts_with(text, PREFIX))
        return;
    const char *number = text_trim(text + strlen(PREFIX));
    int64_t step = -1;
    Error ignored;
    if (*number && integer_parse(number, 0, JOB_LAST_STEP, &step, &ignored) < 0)
        return;
    Job *job = registry_find_process(&guard->registry, sender->pid, NULL);
    if (job)
        steps_count(job, sender->pid, step < 0 ? NAN : (double)step);
}

static int on_datagram(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context) {
    for (int i = 0; i < MAX_PER_WAKE; i++) {
        char text[64];
        /* Room for the credentials alone, so that the kernel drops any descriptors that are sent along. */
        union {
            struct cmsghdr header;
            char space[CMSG_SPACE(sizeof(struct ucred))];
        } control;
        struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof text - 1},
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        ssize_t length = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (length < 0)
            break;
        if (message.msg_controllen == 0 || control.header.cmsg_type != SCM_CREDENTIALS ||
            (message.msg_flags & MSG_TRUNC))
            continue;
        struct ucred sender;
        memcpy(&sender, control.space + CMSG_LEN(0), sizeof sender);
        text[length] = '\0';
        take_message(context, text, &sender);
    }
    return 0;
}

int steps_listen(Guard *guard, int fd) {
    return sd_event_add_io(guard->loop, NULL, fd, EPOLLIN, on_datagram, guard);
}
