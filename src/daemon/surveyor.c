#include "daemon/surveyor.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/spawn.h"
#include "sample/drm.h"
#include "sample/nvml.h"

/* Without persistence mode, starting NVML wakes each GPU in turn, for a second or more. */
#define FIRST_DEADLINE_S 60.0
#define DEADLINE_S 10.0
#define EXPIRY_S 5.0
#define FIRST_RETRY_S 2.0
#define LONGEST_RETRY_S 300.0

/* A survey travels as its head and its GPUs, followed at once by its uses. */
static size_t size_of_head(const Survey *survey) {
    return offsetof(Survey, gpus) + survey->gpu_count * sizeof(Gpu);
}

int surveyor_main(void) {
    static pid_t question[SURVEYOR_MOST_PIDS + 1]; /* the first is unused, so that no message is empty */
    static Survey survey;
    CLEANUP(drm_cache_finish) DrmCache cache = {0};
    prctl(PR_SET_NAME, NAME_SURVEYOR);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    file_silence(STDOUT_FILENO);
    for (ssize_t length; (length = recv(STDIN_FILENO, question, sizeof question, 0)) >= (ssize_t)sizeof(pid_t);) {
        memset(&survey, 0, offsetof(Survey, gpus));
        nvml_survey(&survey);
        drm_survey(&survey, &cache, question + 1, (size_t)length / sizeof(pid_t) - 1, clock_now_s());
        survey_settle(&survey);
        struct iovec parts[] = {{&survey, size_of_head(&survey)}, {survey.uses, survey.use_count * sizeof(GpuUse)}};
        sendmsg(STDIN_FILENO, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)}, MSG_NOSIGNAL);
    }
    return 0;
}

void surveyor_dismiss(Surveyor *surveyor) {
    pid_t pid;
    if (surveyor->child && sd_event_source_get_child_pid(surveyor->child, &pid) >= 0)
        kill(pid, SIGKILL);
    surveyor->socket = sd_event_source_unref(surveyor->socket);
    surveyor->asked_s = 0;
}

static void back_off(Surveyor *surveyor) {
    surveyor_dismiss(surveyor);
    surveyor->retry_s = clock_now_s() + fmin(ldexp(FIRST_RETRY_S, (int)surveyor->failures++), LONGEST_RETRY_S);
}

static void fail(Surveyor *surveyor, const char *cause) {
    if (!surveyor->failure[0])
        log_line("GPUs cannot be read for now, but host memory is still guarded: %s", cause);
    snprintf(surveyor->failure, sizeof surveyor->failure, "%s", cause);
    back_off(surveyor);
}

static void announce(const Surveyor *surveyor, const Survey *before, const Survey *now) {
    if (before && !surveyor->failure[0] && before->gpu_count == now->gpu_count &&
        strcmp(before->nvidia_trouble, now->nvidia_trouble) == 0)
        return;
    if (now->gpu_count > 0)
        log_line("watching %zu GPU%s", now->gpu_count, now->gpu_count > 1 ? "s" : "");
    else
        log_line("no GPU is watched: %s", now->nvidia_trouble[0] ? now->nvidia_trouble : "the driver lists none");
}

static int on_answer(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context) {
    Surveyor *surveyor = context;
    AUTO_FREE Survey *survey = must(malloc(sizeof *survey));
    ssize_t length = recv(fd, survey, sizeof *survey, MSG_DONTWAIT);
    if (length < (ssize_t)offsetof(Survey, gpus) || survey->gpu_count > SURVEY_MOST_GPUS ||
        survey->use_count > SURVEY_MOST_USES ||
        (size_t)length != size_of_head(survey) + survey->use_count * sizeof(GpuUse)) {
        fail(surveyor, "the process that reads them has crashed");
        return 0;
    }
    memmove(survey->uses, (char *)survey + size_of_head(survey), survey->use_count * sizeof(GpuUse));
    announce(surveyor, surveyor->latest, survey);
    Survey *before = surveyor->latest;
    surveyor->latest = survey;
    survey = before;

    const Survey *latest = surveyor->latest;
    surveyor->generation++;
    surveyor->answered_s = clock_now_s();
    surveyor->cost_s =
        surveyor->deadline_s - surveyor->asked_s > DEADLINE_S + 1 ? 0 : surveyor->answered_s - surveyor->asked_s;
    surveyor->asked_s = 0;
    surveyor->failure[0] = '\0';
    surveyor->is_pointless = latest->gpu_count == 0 && !latest->has_library;
    if (latest->gpu_count == 0)
        back_off(surveyor); /* a new process also loads a library that has since been replaced */
    else
        surveyor->failures = 0;
    surveyor->on_survey(surveyor->context);
    return 0;
}

static int on_exit_of_child(UNUSED sd_event_source *source, UNUSED const siginfo_t *info, void *context) {
    Surveyor *surveyor = context;
    surveyor->child = sd_event_source_unref(surveyor->child);
    return 0;
}

static int start(Surveyor *surveyor) {
    AUTO_CLOSE int fd = -1;
    pid_t pid = spawn_helper(NAME_SURVEYOR, &fd);
    int r =
        pid < 0 ? pid : sd_event_add_child(surveyor->loop, &surveyor->child, pid, WEXITED, on_exit_of_child, surveyor);
    if (r >= 0)
        r = sd_event_add_io(surveyor->loop, &surveyor->socket, fd, EPOLLIN, on_answer, surveyor);
    if (r < 0)
        return r;
    sd_event_source_set_io_fd_own(surveyor->socket, true);
    fd = -1;
    return 0;
}

void surveyor_ask(Surveyor *surveyor, const pid_t *pids, size_t count) {
    double now_s = clock_now_s();
    bool is_first = !surveyor->socket;
    if (surveyor->asked_s > 0)
        return;
    if (is_first && surveyor->child) { /* one that is stuck in the kernel gets no successor to be stuck beside it */
        surveyor->retry_s = now_s + FIRST_RETRY_S;
        return;
    }
    pid_t unused = 0;
    struct iovec parts[] = {{&unused, sizeof unused}, {(void *)pids, count * sizeof *pids}};
    if ((is_first && start(surveyor) < 0) ||
        sendmsg(sd_event_source_get_io_fd(surveyor->socket),
                &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)}, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        fail(surveyor, "the process that reads them cannot be started");
        return;
    }
    surveyor->asked_s = now_s;
    surveyor->deadline_s = now_s + (is_first ? FIRST_DEADLINE_S : DEADLINE_S);
}

void surveyor_check_deadline(Surveyor *surveyor, double now_s) {
    if (surveyor->asked_s > 0 && now_s >= surveyor->deadline_s)
        fail(surveyor, "the driver does not answer");
}

void surveyor_finish(Surveyor *surveyor) {
    surveyor_dismiss(surveyor);
    sd_event_source_unref(surveyor->child);
    free(surveyor->latest);
}

const Survey *surveyor_fresh(const Surveyor *surveyor, double now_s) {
    const Survey *latest = surveyor->latest;
    return latest && (latest->gpu_count == 0 || now_s - surveyor->answered_s < fmax(EXPIRY_S, 4 * surveyor->cost_s))
               ? latest
               : NULL;
}

const char *surveyor_absence(const Surveyor *surveyor, double now_s) {
    const Survey *survey = surveyor_fresh(surveyor, now_s);
    if (survey)
        return survey->gpu_count > 0       ? NULL
               : survey->nvidia_trouble[0] ? survey->nvidia_trouble
                                           : "the driver lists no GPU";
    return surveyor->failure[0] ? surveyor->failure : "the driver has not answered yet";
}
