#include "gpu/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/confine.h"
#include "base/file.h"
#include "base/log.h"
#include "base/spawn.h"
#include "gpu/drm.h"
#include "gpu/nvml.h"

/* Without persistence mode, starting NVML wakes each GPU in turn, for a second or more. */
#define FIRST_DEADLINE_S 60.0
#define DEADLINE_S 10.0
#define EXPIRY_S 5.0
#define FIRST_RETRY_S 2.0
#define MAX_RETRY_S 300.0

/* A survey travels as its head and its GPUs, followed at once by its uses. */
static size_t size_of_head(const Survey *survey) {
    return offsetof(Survey, gpus) + survey->gpu_count * sizeof(Gpu);
}

int gpu_helper_main(void) {
    static pid_t question[GPU_HELPER_MAX_PIDS + 1]; /* the first is unused, so that no message is empty */
    static Survey survey;
    CLEANUP(drm_cache_finish) DrmCache cache = {0};
    /* It lists and reads other users' fdinfo, and signals nobody. */
    if (confine_capabilities(CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CAP_DAC_OVERRIDE), NAME_GPU_HELPER) < 0)
        return EXIT_FAILURE;
    prctl(PR_SET_NAME, NAME_GPU_HELPER);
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

void gpu_helper_dismiss(GpuHelper *gpu_helper) {
    pid_t pid;
    if (gpu_helper->child && sd_event_source_get_child_pid(gpu_helper->child, &pid) >= 0)
        kill(pid, SIGKILL);
    gpu_helper->socket = sd_event_source_unref(gpu_helper->socket);
    gpu_helper->asked_s = 0;
}

static void back_off(GpuHelper *gpu_helper) {
    gpu_helper_dismiss(gpu_helper);
    gpu_helper->retry_s = clock_now_s() + fmin(ldexp(FIRST_RETRY_S, (int)gpu_helper->failures++), MAX_RETRY_S);
}

static void fail(GpuHelper *gpu_helper, const char *reason) {
    if (!gpu_helper->failure[0])
        log_line("GPUs cannot be read for now, but host memory is still guarded: %s", reason);
    snprintf(gpu_helper->failure, sizeof gpu_helper->failure, "%s", reason);
    back_off(gpu_helper);
}

static void announce(const GpuHelper *gpu_helper, const Survey *before, const Survey *now) {
    if (before && !gpu_helper->failure[0] && before->gpu_count == now->gpu_count &&
        strcmp(before->nvidia_trouble, now->nvidia_trouble) == 0)
        return;
    if (now->gpu_count > 0)
        log_line("watching %zu GPU%s", now->gpu_count, now->gpu_count > 1 ? "s" : "");
    else
        log_line("no GPU is watched: %s", now->nvidia_trouble[0] ? now->nvidia_trouble : "the driver lists none");
}

static int on_answer(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context) {
    GpuHelper *gpu_helper = context;
    AUTO_FREE Survey *survey = must(malloc(sizeof *survey));
    ssize_t length = recv(fd, survey, sizeof *survey, MSG_DONTWAIT);
    if (length < (ssize_t)offsetof(Survey, gpus) || survey->gpu_count > SURVEY_MAX_GPUS ||
        survey->use_count > SURVEY_MAX_USES ||
        (size_t)length != size_of_head(survey) + survey->use_count * sizeof(GpuUse)) {
        fail(gpu_helper, "the process that reads them has crashed");
        return 0;
    }
    memmove(survey->uses, (char *)survey + size_of_head(survey), survey->use_count * sizeof(GpuUse));
    announce(gpu_helper, gpu_helper->latest, survey);
    Survey *before = gpu_helper->latest;
    gpu_helper->latest = survey;
    survey = before;

    const Survey *latest = gpu_helper->latest;
    gpu_helper->generation++;
    gpu_helper->answered_s = clock_now_s();
    gpu_helper->cost_s = gpu_helper->deadline_s - gpu_helper->asked_s > DEADLINE_S + 1
                             ? 0
                             : gpu_helper->answered_s - gpu_helper->asked_s;
    gpu_helper->asked_s = 0;
    gpu_helper->failure[0] = '\0';
    gpu_helper->is_pointless = latest->gpu_count == 0 && !latest->has_library;
    if (latest->gpu_count == 0)
        back_off(gpu_helper); /* a new process also loads a library that has since been replaced */
    else
        gpu_helper->failures = 0;
    gpu_helper->on_survey(gpu_helper->context);
    return 0;
}

static int on_exit_of_child(UNUSED sd_event_source *source, UNUSED const siginfo_t *info, void *context) {
    GpuHelper *gpu_helper = context;
    gpu_helper->child = sd_event_source_unref(gpu_helper->child);
    return 0;
}

static int start(GpuHelper *gpu_helper) {
    AUTO_CLOSE int fd = -1;
    pid_t pid = spawn_helper(NAME_GPU_HELPER, &fd);
    int r = pid < 0
                ? pid
                : sd_event_add_child(gpu_helper->loop, &gpu_helper->child, pid, WEXITED, on_exit_of_child, gpu_helper);
    if (r >= 0)
        r = sd_event_add_io(gpu_helper->loop, &gpu_helper->socket, fd, EPOLLIN, on_answer, gpu_helper);
    if (r < 0)
        return r;
    sd_event_source_set_io_fd_own(gpu_helper->socket, true);
    fd = -1;
    return 0;
}

void gpu_helper_ask(GpuHelper *gpu_helper, const pid_t *pids, size_t count) {
    double now_s = clock_now_s();
    bool is_first = !gpu_helper->socket;
    if (gpu_helper->asked_s > 0)
        return;
    if (is_first && gpu_helper->child) { /* one that is stuck in the kernel gets no successor to be stuck beside it */
        gpu_helper->retry_s = now_s + FIRST_RETRY_S;
        return;
    }
    pid_t unused = 0;
    struct iovec parts[] = {{&unused, sizeof unused}, {(void *)pids, count * sizeof *pids}};
    if ((is_first && start(gpu_helper) < 0) ||
        sendmsg(sd_event_source_get_io_fd(gpu_helper->socket),
                &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)}, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        fail(gpu_helper, "the process that reads them cannot be started");
        return;
    }
    gpu_helper->asked_s = now_s;
    gpu_helper->deadline_s = now_s + (is_first ? FIRST_DEADLINE_S : DEADLINE_S);
}

void gpu_helper_check_deadline(GpuHelper *gpu_helper, double now_s) {
    if (gpu_helper->asked_s > 0 && now_s >= gpu_helper->deadline_s)
        fail(gpu_helper, "the driver does not answer");
}

void gpu_helper_finish(GpuHelper *gpu_helper) {
    gpu_helper_dismiss(gpu_helper);
    sd_event_source_unref(gpu_helper->child);
    free(gpu_helper->latest);
}

const Survey *gpu_helper_fresh(const GpuHelper *gpu_helper, double now_s) {
    const Survey *latest = gpu_helper->latest;
    return latest && (latest->gpu_count == 0 || now_s - gpu_helper->answered_s < fmax(EXPIRY_S, 4 * gpu_helper->cost_s))
               ? latest
               : NULL;
}

const char *gpu_helper_absence(const GpuHelper *gpu_helper, double now_s) {
    const Survey *survey = gpu_helper_fresh(gpu_helper, now_s);
    if (survey)
        return survey->gpu_count > 0       ? NULL
               : survey->nvidia_trouble[0] ? survey->nvidia_trouble
                                           : "the driver lists no GPU";
    return gpu_helper->failure[0] ? gpu_helper->failure : "the driver has not answered yet";
}
