#include "guard/probes.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "guard/cause.h"
#include "guard/inquiry.h"
#include "guard/phases.h"
#include "guard/steps.h"

#define MAX_MESSAGE (32 << 10)
#define MAX_MESSAGES_PER_S 500
#define ADDRESS_PREFIX "leakbrake-probe-"

static void take_surroundings(Probe *probe, const json_t *message) {
    Tree *tree = &probe->job->live->tree;
    if (json_get_flag(message, "importing"))
        phases_note_import(probe->job, probe->pid);
    const json_t *inodes = json_object_get(message, "shm_inodes"), *signals = json_object_get(message, "signals");
    for (size_t i = 0; i < json_array_size(inodes); i++)
        shm_owner_add(&tree->shm_owner, (ino_t)json_integer_value(json_array_get(inodes, i)));
    tree->last_scan.must_seek_files |= json_array_size(inodes) > 0;
    Member *member = json_is_array(signals) ? tree_find(tree, probe->pid) : NULL;
    if (member)
        member->has_own_term_handler = json_get_flag(message, "own_term_handler");
    if (json_is_array(signals))
        probe->handlers = 0;
    for (size_t i = 0; i < json_array_size(signals); i++) {
        json_int_t signal = json_integer_value(json_array_get(signals, i));
        probe->handlers |= signal >= 1 && signal <= 64 ? UINT64_C(1) << (signal - 1) : 0;
    }
}

static void take_message(Probe *probe, const json_t *message) {
    Job *job = probe->job;
    if (json_get_number(message, "version") != 1)
        return;
    steps_from_probe(job, probe->pid, json_get_number(message, "step"));
    take_surroundings(probe, message);
    double rank = json_get_number(message, "rank");
    Member *member = rank >= 0 && rank < INT32_MAX ? tree_find(&job->live->tree, probe->pid) : NULL;
    if (member)
        tree_set_rank(&job->live->tree, member, (int)rank);
    if (json_is_array(json_object_get(message, "gpus")))
        cause_take_gpus(probe, json_object_get(message, "gpus"));
    if (json_object_get(message, "cause"))
        inquiry_take_answer(probe, message);
}

static int on_message(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context) {
    static char text[MAX_MESSAGE];
    Probe *probe = context;
    ssize_t length = recv(fd, text, sizeof text, MSG_DONTWAIT | MSG_TRUNC);
    if (length < 0 && errno == EAGAIN)
        return 0;
    double second = floor(clock_now_s());
    probe->messages = second == probe->counted_second ? probe->messages + 1 : 1;
    probe->counted_second = second;
    if (length <= 0 || length > (ssize_t)sizeof text || probe->messages > MAX_MESSAGES_PER_S ||
        !account_takes_message(probe->job->account, clock_now_s())) {
        job_drop_probe(probe);
        return 0;
    }
    json_auto_t *message = json_loadb(text, (size_t)length, 0, NULL);
    take_message(probe, message);
    return 0;
}

static int wake_listener(sd_event_source *timer, UNUSED uint64_t usec, void *listener) {
    sd_event_source_unref(timer);
    return sd_event_source_set_enabled(listener, SD_EVENT_ON);
}

/* A connection that cannot be accepted stays pending, and would keep the loop spinning. */
static void rest_listener(const Guard *guard, sd_event_source *listener) {
    sd_event_source *timer;
    if (sd_event_add_time(guard->loop, &timer, CLOCK_MONOTONIC, clock_to_timer_us(clock_now_s() + 1), 0, wake_listener,
                          listener) >= 0)
        sd_event_source_set_enabled(listener, SD_EVENT_OFF);
}

/* gVisor gives our own credentials as the peer's, so there the probe's word is taken: it has its PID in its address.
 * Only a private daemon may do that, since only its own user can reach its socket. */
static pid_t pid_in_address(int fd) {
    struct sockaddr_un address = {0};
    getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address - 1});
    const char *name = address.sun_path + 1;
    return text_starts_with(name, ADDRESS_PREFIX) ? (pid_t)strtol(name + strlen(ADDRESS_PREFIX), NULL, 10) : 0;
}

static int on_connection(sd_event_source *source, int listener, UNUSED uint32_t events, void *context) {
    Guard *guard = context;
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        rest_listener(guard, source);
    if (fd < 0 || process_fd_is_scarce(fd) ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return 0;
    if (!account_takes_message(registry_account(&guard->registry, peer.uid), clock_now_s()))
        return 0;
    if (peer.pid == getpid() && guard->private)
        peer.pid = pid_in_address(fd);
    Job *job = registry_find_process(&guard->registry, peer.pid, NULL);
    Probe *probe =
        job && (int64_t)job->account->probes < guard->config->processes_per_user ? job_add_probe(job, peer.pid) : NULL;
    if (!probe)
        return 0;

    if (sd_event_add_io(guard->loop, &probe->source, fd, EPOLLIN, on_message, probe) < 0) {
        job_drop_probe(probe);
        return 0;
    }
    sd_event_source_set_io_fd_own(probe->source, true);
    fd = -1;
    return 0;
}

int probes_listen(Guard *guard, int fd) {
    return sd_event_add_io(guard->loop, NULL, fd, EPOLLIN, on_connection, guard);
}
