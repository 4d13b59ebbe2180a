#include "cli/attach/attacher.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/names.h"
#include "base/rights.h"
#include "cli/attach/entry.h"
#include "cli/run/launch.h"
#include "proc/features.h"
#include "proc/tree.h"

/* A forked child brings its own probe, and a short command is gone by then. */
#define NEWCOMER_DELAY_S 1.5
#define BUSY_POLL_S 0.02
#define IDLE_POLL_S 0.5
#define SWITCH_OFF_PATIENCE_S 2.0
#define LOST_DAEMON_PATIENCE_S 3600.0

typedef struct Attacher {
    Follower follower;
    Tree tree;
    List entries, stagings;
    size_t listened; /* how many of the stagings `listeners` has */
    int listeners;   /* an epoll */
    int channel, signals;
    double first_round_s; /* entries from before it are those of the start */
    bool is_settled;
} Attacher;

static void report(const Attacher *attacher, AttachNews news, const Entry *entry) {
    AttachReport report = {news, entry ? entry->pid : 0, entry ? entry->reason : (Error){""}};
    send(attacher->channel, &report, sizeof report, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static Entry *find_entry(const Attacher *attacher, pid_t pid) {
    FOR_EACH_ITEM (Entry, entry, &attacher->entries)
        if (entry->pid == pid)
            return entry;
    return NULL;
}

static void follow_processes(Attacher *attacher, double delay_s) {
    Tree *tree = &attacher->tree;
    tree_refresh(tree);
    tree_discover(tree);
    for (size_t i = attacher->entries.count; i-- > 0;) {
        const Entry *entry = attacher->entries.items[i];
        const Member *member = tree_find(tree, entry->pid);
        if (!member || member->process.stat.stack_address != entry->stack_address)
            entry_destroy(list_remove(&attacher->entries, i));
    }
    FOR_EACH_MEMBER (member, tree)
        if (member->process.status.has_memory && !member_is_ours(member) && !find_entry(attacher, member->process.pid))
            list_append(&attacher->entries, entry_create(&member->process, delay_s));
}

/* Returns whether any is still open. */
static bool advance_entries(Attacher *attacher) {
    bool is_busy = false, is_settled = true;
    FOR_EACH_ITEM (Entry, entry, &attacher->entries) {
        if (entry->state != ENTRY_OPEN)
            continue;
        entry_advance(entry, &tree_find(&attacher->tree, entry->pid)->process, &attacher->stagings);
        if (entry->state == ENTRY_REFUSED)
            report(attacher, entry->code == -EACCES ? ATTACH_NEEDS_ROOT : ATTACH_REFUSED, entry);
        is_busy = is_busy || (entry->state == ENTRY_OPEN && entry->start_s <= clock_now_s());
        is_settled = is_settled && (entry->state != ENTRY_OPEN || entry->start_s > attacher->first_round_s);
    }
    if (is_settled && !attacher->is_settled)
        report(attacher, ATTACH_SETTLED, NULL);
    attacher->is_settled = is_settled;
    while (attacher->listened < attacher->stagings.count)
        epoll_ctl(attacher->listeners, EPOLL_CTL_ADD, staging_listener(attacher->stagings.items[attacher->listened++]),
                  &(struct epoll_event){.events = EPOLLIN});
    return is_busy;
}

static void hand_over(const Path *daemon_socket, int connection) {
    struct sockaddr_un address;
    Error ignored;
    Rights rights;
    rights_init(&rights, connection);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (path_to_address(path_format("%s" STEP_SOCKET_SUFFIX, daemon_socket->text).text, &address, &ignored) >= 0)
        sendmsg(fd,
                &(struct msghdr){&address, sizeof address, &(struct iovec){PROBE_HANDOVER, strlen(PROBE_HANDOVER)}, 1,
                                 &rights, sizeof rights, 0},
                MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void take_connections(Attacher *attacher) {
    FOR_EACH_ITEM (Staging, staging, &attacher->stagings) {
        for (int fd; (fd = accept4(staging_listener(staging), NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;
             close(fd)) {
            struct ucred peer = {0};
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
            hand_over(&attacher->follower.socket, fd);
            if (!find_entry(attacher, peer.pid))
                follow_processes(attacher, NEWCOMER_DELAY_S);
            Entry *entry = find_entry(attacher, peer.pid);
            if (entry && entry->state != ENTRY_DONE) {
                entry_succeed(entry);
                report(attacher, ATTACH_ENTERED, entry);
            }
        }
    }
}

static bool has_any_table(Attacher *attacher) {
    FOR_EACH_ITEM (Entry, entry, &attacher->entries) {
        CLEANUP(image_close) Image image = IMAGE_NONE;
        if (entry->state == ENTRY_DONE &&
            image_open(tree_find(&attacher->tree, entry->pid)->process.directory, false, &image) >= 0 &&
            image.has_table)
            return true;
    }
    return false;
}

/* While a request may still be served, the directory's name must not come free for somebody else. */
static _Noreturn void leave(Attacher *attacher) {
    FOR_EACH_ITEM (Staging, staging, &attacher->stagings)
        staging_withdraw(staging);
    for (double end_s = clock_now_s() + SWITCH_OFF_PATIENCE_S; has_any_table(attacher) && clock_now_s() < end_s;)
        clock_sleep(BUSY_POLL_S);
    double until_unix_s = 0;
    FOR_EACH_ITEM (Entry, entry, &attacher->entries)
        until_unix_s = fmax(until_unix_s, entry_destroy(entry));
    if (until_unix_s + 1 > clock_unix_s()) {
        file_close(&attacher->channel);
        clock_sleep(until_unix_s + 1 - clock_unix_s());
    }
    FOR_EACH_ITEM (Staging, staging, &attacher->stagings)
        staging_destroy(staging);
    _exit(EXIT_SUCCESS);
}

static void find_processes(Attacher *attacher, pid_t pid) {
    Process main;
    CgroupPath cgroup;
    const json_t *job = attacher->follower.job;
    if (process_open(pid, &main) < 0) {
        report(attacher, ATTACH_SETTLED, NULL);
        _exit(EXIT_SUCCESS);
    }
    tree_init(&attacher->tree, main, PROCESS_NONE);
    if (*json_get_text(job, "cgroup") && pid == json_get_number(job, "pid") &&
        cgroup_of_process(main.directory, &cgroup) >= 0) {
        snprintf(cgroup.path, sizeof cgroup.path, "%s", json_get_text(job, "cgroup"));
        tree_set_cgroup(&attacher->tree, &cgroup, cgroup_open(&cgroup));
    }
    AUTO_FREE ProcessList *all = feature_is_there(FEATURE_CHILDREN) ? NULL : process_list_take();
    if (all) {
        process_list_sort_by_parent(all);
        tree_discover_in(&attacher->tree, all);
    }
    follow_processes(attacher, 0);
    attacher->first_round_s = clock_now_s();
}

static int take_signals(void) {
    sigset_t ends;
    sigemptyset(&ends);
    sigaddset(&ends, SIGTERM);
    sigprocmask(SIG_SETMASK, &ends, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGALRM, SIG_DFL);
    return signalfd(-1, &ends, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool is_wanted(const Attacher *attacher, bool stays) {
    const Follower *follower = &attacher->follower;
    struct signalfd_siginfo signal;
    return !follower_is_done(follower) && tree_count_alive(&attacher->tree) > 0 &&
           !(follower->lost && clock_now_s() - follower->lost_s > LOST_DAEMON_PATIENCE_S) &&
           read(attacher->signals, &signal, sizeof signal) < 0 &&
           (stays || (recv(attacher->channel, &(char){0}, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN));
}

void attacher_main(const Path *socket, json_t *job, pid_t pid, int channel, bool stays) {
    launch_become_helper(NAME_ATTACHER, channel);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        file_silence(fd);
    umask(077);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    Attacher attacher = {.follower = {.socket = *socket, .job = json_incref(job)},
                         .listeners = epoll_create1(EPOLL_CLOEXEC),
                         .channel = channel,
                         .signals = take_signals()};
    find_processes(&attacher, pid);
    while (is_wanted(&attacher, stays)) {
        bool is_busy = advance_entries(&attacher);
        follower_wait(&attacher.follower, (int[]){attacher.listeners, attacher.signals, channel}, stays ? 2 : 3,
                      is_busy ? BUSY_POLL_S : IDLE_POLL_S);
        take_connections(&attacher);
        follow_processes(&attacher, NEWCOMER_DELAY_S);
    }
    leave(&attacher);
}
