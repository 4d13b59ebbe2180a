#include "diagnose/step_count.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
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

int step_receive(int fd, struct ucred *ret_sender, double *ret_number) {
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
        return -errno;
    if (message.msg_controllen == 0 || control.header.cmsg_type != SCM_CREDENTIALS || (message.msg_flags & MSG_TRUNC))
        return 0;
    memcpy(ret_sender, control.space + CMSG_LEN(0), sizeof *ret_sender);
    text[length] = '\0';
    return parse(text, ret_number);
}
