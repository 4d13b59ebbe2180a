#include "diagnose/step_count.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/paths.h"
#include "proc/process.h"
#include "record/options.h"

#define PREFIX "1 step"
#define SENDER_PATIENCE_S 10.0

struct StepCount {
    bool is_from_job;
    pid_t sender;
    double number, heard_s; /* the sender's last */
};

StepCount *step_count_create(void) {
    return must(calloc(1, sizeof(StepCount)));
}

/* Ranks count the same steps, so the one that is ahead is followed for as long as it goes on. */
static double take_number(StepCount *count, double steps, pid_t sender, double number) {
    double now_s = clock_now_s();
    bool is_far_off = number <= count->number / 2 || number > 2 * count->number + 1;
    ProcessStat followed;
    if (is_far_off && sender != count->sender && now_s - count->heard_s < SENDER_PATIENCE_S &&
        process_peek(count->sender, &followed) >= 0 && followed.state != 'Z')
        return steps;
    /* A number that is a little behind is another rank's. One far behind begins a new epoch, or the next script. */
    if (number <= count->number && number > count->number / 2)
        return steps;
    steps = count->heard_s == 0 ? number : steps + number - (number > count->number ? count->number : 0);
    *count = (StepCount){count->is_from_job, sender, number, now_s};
    return steps;
}

double step_count_from_job(StepCount *count, double steps, pid_t sender, double number) {
    if (!count->is_from_job)
        *count = (StepCount){.is_from_job = true};
    return take_number(count, steps, sender, isnan(number) ? count->number + 1 : number);
}

double step_count_from_probe(StepCount *count, double steps, pid_t sender, double number) {
    return !count->is_from_job && number >= 1 && number <= (double)JOB_LAST_STEP
               ? take_number(count, steps, sender, floor(number))
               : steps;
}

static bool parse(char *text, double *ret_number) {
    if (!text_starts_with(text, PREFIX))
        return false;
    const char *digits = text_trim(text + strlen(PREFIX));
    int64_t number = -1;
    Error ignored;
    if (*digits && integer_parse(digits, 0, JOB_LAST_STEP, &number, &ignored) < 0)
        return false;
    *ret_number = number < 0 ? NAN : (double)number;
    return true;
}

int step_receive(int fd, struct ucred *ret_sender, double *ret_number, int *ret_passed) {
    char text[64];
    /* The kernel drops any descriptors for which there is no room. */
    const size_t of_sender = CMSG_SPACE(sizeof(struct ucred));
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof text - 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = of_sender + (ret_passed ? CMSG_LEN(sizeof(int)) : 0)};
    ssize_t length = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return -errno;
    bool has_sender = false;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        has_sender = has_sender || part->cmsg_type == SCM_CREDENTIALS;
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(ret_sender, CMSG_DATA(part), sizeof *ret_sender);
        else if (part->cmsg_type == SCM_RIGHTS && ret_passed)
            memcpy(ret_passed, CMSG_DATA(part), sizeof *ret_passed);
    }
    if (!has_sender || (message.msg_flags & MSG_TRUNC))
        return DATAGRAM_OTHER;
    text[length] = '\0';
    return strcmp(text, PROBE_HANDOVER) == 0 ? DATAGRAM_PROBE
           : parse(text, ret_number)         ? DATAGRAM_STEP
                                             : DATAGRAM_OTHER;
}
