#include "cli/attach/attach.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/names.h"
#include "cli/attach/attacher.h"
#include "proc/process.h"

#define PATIENCE_S 30.0
#define OTHERS_PATIENCE_S 2.0
#define SWITCH_OFF_PATIENCE_S 3.0
#define MAX_REFUSALS_TOLD 4

static void print_word(const char *word) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+:,@%";
    bool is_plain = *word && !word[strspn(word, plain)];
    fputs(is_plain ? " " : " '", stderr);
    for (; *word; word++)
        fputs(*word == '\'' ? "'\\''" : (char[]){*word, '\0'}, stderr);
    fputs(is_plain ? "" : "'", stderr);
}

/* With our whole path, since sudo has a PATH of its own. */
static void print_sudo_line(char *const *words) {
    log_line("nothing was changed. To go on, run:");
    fputs("  sudo", stderr);
    print_word(path_format("%s/" NAME_CLIENT, path_of_programs().text).text);
    for (; *words; words++)
        print_word(*words);
    fputc('\n', stderr);
}

bool attach_is_for_root(pid_t pid, char *const *words) {
    CLEANUP(process_close) Process process = PROCESS_NONE;
    if (process_open(pid, &process) < 0 || process_belongs_to(&process, process_own_rights()))
        return false;
    log_line("process %d belongs to another user, so only root can look into it", pid);
    print_sudo_line(words);
    return true;
}

/* False if there is none. */
static bool take_report(Attachment *attachment, double seconds) {
    AttachReport report;
    if (attachment->channel < 0 ||
        poll(&(struct pollfd){attachment->channel, POLLIN, 0}, 1, (int)(1000 * seconds)) <= 0)
        return false;
    if (recv(attachment->channel, &report, sizeof report, 0) != sizeof report) {
        file_close(&attachment->channel);
        return false;
    }
    attachment->entered += report.news == ATTACH_ENTERED;
    attachment->is_settled |= report.news == ATTACH_SETTLED;
    bool is_repeated = report.news == ATTACH_NEEDS_ROOT && attachment->needs_root;
    attachment->needs_root |= report.news == ATTACH_NEEDS_ROOT;
    if ((report.news == ATTACH_REFUSED || report.news == ATTACH_NEEDS_ROOT) && !is_repeated &&
        attachment->refused++ < MAX_REFUSALS_TOLD)
        log_line("process %d %s", report.pid, report.reason.text);
    return true;
}

void attach_take_reports(Attachment *attachment) {
    while (take_report(attachment, 0))
        ;
}

static void explain_failure(const Attachment *attachment, pid_t pid, char *const *words) {
    ProcessStat stat;
    if (attachment->needs_root)
        print_sudo_line(words);
    else if (process_peek(pid, &stat) < 0 || stat.state == 'Z')
        log_line("process %d has ended", pid);
    else if (!attachment->is_settled)
        log_line("process %d could not be entered: " NAME_ATTACHER " did not answer", pid);
    else if (attachment->refused == 0)
        log_line(
            "process %d has no Python in it or below it, and only Python can be entered. For C, C++ or Rust, start "
            "it again under `leakbrake run --native`",
            pid);
}

bool attach_start(const Follower *follower, pid_t pid, bool stays, char *const *words, Attachment *ret) {
    int pair[2];
    *ret = ATTACHMENT_NONE;
    int r = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ? -errno : detach(pair[1]);
    if (r == 0)
        attacher_main(&follower->socket, follower->job, pid, pair[1], stays);
    if (r < 0) {
        log_line("cannot start " NAME_ATTACHER ": %s", strerror(-r));
        return false;
    }
    close(pair[1]);
    ret->channel = pair[0];
    for (double end_s = clock_now_s() + PATIENCE_S;
         !ret->is_settled && take_report(ret, fmax(end_s - clock_now_s(), 0));)
        end_s = ret->entered > 0 ? fmin(end_s, clock_now_s() + OTHERS_PATIENCE_S) : end_s;
    if (ret->entered == 0)
        explain_failure(ret, pid, words);
    if (stays)
        file_close(&ret->channel);
    return ret->entered > 0;
}

void attach_finish(Attachment *attachment) {
    shutdown(attachment->channel, SHUT_WR);
    attachment->refused = MAX_REFUSALS_TOLD;
    while (take_report(attachment, SWITCH_OFF_PATIENCE_S))
        ;
    file_close(&attachment->channel);
}
