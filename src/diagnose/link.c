#include "diagnose/link.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/table_layout.h"
#include "base/text.h"
#include "proc/process.h"

#define MAX_MESSAGE (32 << 10)
#define MAX_MESSAGES_PER_S 500
#define ADDRESS_PREFIX "leakbrake-probe-"
#define MAX_STRAYS 8
#define MAX_ROOM_BYTES 1e18

struct ProbeLink {
    pid_t pid;
    sd_event_source *source; /* owns the socket */
    const LinkHandlers *handlers;
    void *context;
    double counted_second;
    unsigned messages; /* in that second */
    LinkFacts facts;
    LinkProcess process;
    uint64_t signal_handlers;
    FrameworkGpu *gpus;
    size_t gpu_count;
};

static int wake_listener(sd_event_source *timer, UNUSED uint64_t usec, void *listener) {
    sd_event_source_unref(timer);
    return sd_event_source_set_enabled(listener, SD_EVENT_ON);
}

/* A connection that cannot be accepted stays pending, and would keep the loop spinning. */
static void rest_listener(sd_event_source *listener) {
    sd_event_source *timer;
    if (sd_event_add_time(sd_event_source_get_event(listener), &timer, CLOCK_MONOTONIC,
                          clock_to_timer_us(clock_now_s() + 1), 0, wake_listener, listener) >= 0)
        sd_event_source_set_enabled(listener, SD_EVENT_OFF);
}

/* gVisor gives our own credentials as the peer's, so there the probe gives its PID in its address.
 * Only a private daemon may do that, since only its own user can reach its socket. */
static pid_t pid_in_address(int fd) {
    struct sockaddr_un address = {0};
    getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address - 1});
    const char *name = address.sun_path + 1;
    return text_starts_with(name, ADDRESS_PREFIX) ? (pid_t)strtol(name + strlen(ADDRESS_PREFIX), NULL, 10) : 0;
}

int link_accept(sd_event_source *listener, bool trusts_peer, struct ucred *ret_peer) {
    int fd = accept4(sd_event_source_get_io_fd(listener), NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        int r = -errno;
        if (r == -EMFILE || r == -ENFILE)
            rest_listener(listener);
        return r;
    }
    if (process_fd_is_scarce(fd) ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, ret_peer, &(socklen_t){sizeof *ret_peer}) < 0) {
        close(fd);
        return -EMFILE;
    }
    if (ret_peer->pid == getpid() && trusts_peer)
        ret_peer->pid = pid_in_address(fd);
    return fd;
}

static void remember(ProbeLink *link, const ProbeMessage *message) {
    link->facts.is_native |= message->is_native;
    link->facts.is_table_only = (link->facts.is_table_only || message->is_table_only) && !link->facts.is_native;
    if (!isnan(message->freed_heap_bytes))
        link->facts.freed_heap_bytes = message->freed_heap_bytes;
    if (!isnan(message->own_bytes))
        link->facts.own_bytes = message->own_bytes;
    if (message->has_handlers)
        link->signal_handlers = message->handlers;
    if (!message->has_gpus)
        return;
    link->gpu_count = message->gpu_count;
    link->gpus = must(reallocarray(link->gpus, link->gpu_count + 1, sizeof *link->gpus));
    memcpy(link->gpus, message->gpus, link->gpu_count * sizeof *link->gpus);
    link->facts.gpu_failures = 0;
    for (size_t i = 0; i < link->gpu_count; i++)
        link->facts.gpu_failures += fmax(link->gpus[i].failures, 0);
}

static void close_stray(void *fd) {
    close((int)(intptr_t)fd);
}

static unsigned strays; /* that are being closed */

static void count_stray(UNUSED void *context) {
    strays--;
}

bool link_has_room_for_strays(void) {
    return strays < MAX_STRAYS;
}

void link_close_stray(int fd) {
    if (background_run(close_stray, count_stray, (void *)(intptr_t)fd) < 0) // NOLINT(performance-no-int-to-ptr)
        close(fd);
    else
        strays++;
}

bool link_check_passed(int fd, struct ucred *ret_peer) {
    int domain = 0, type = 0;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return domain == AF_UNIX && type == SOCK_SEQPACKET && !process_fd_is_scarce(fd) &&
           getsockopt(fd, SOL_SOCKET, SO_PEERCRED, ret_peer, &(socklen_t){sizeof *ret_peer}) == 0;
}

/* Only a memfd has seals, so nothing that is done with it can wait. Closing anything else might. */
static bool take_table(ProbeLink *link, int fd) {
    const int fixed_size = F_SEAL_SHRINK | F_SEAL_GROW;
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat status;
    if (seals < 0) {
        link_close_stray(fd);
        return false;
    }
    if ((seals & fixed_size) != fixed_size || fstat(fd, &status) < 0 || status.st_size != sizeof(Table) ||
        link->facts.table >= 0 || process_fd_is_scarce(fd)) {
        close(fd);
        return true;
    }
    link->facts.table = fd;
    link->facts.table_inode = status.st_ino;
    return true;
}

static ssize_t receive(ProbeLink *link, int fd, char *text, size_t size) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } rights;
    struct msghdr message = {.msg_iov = &(struct iovec){text, size},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t length = recvmsg(fd, &message, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    int passed;
    if (length < 0 || message.msg_controllen < CMSG_LEN(sizeof(int)) || rights.header.cmsg_type != SCM_RIGHTS)
        return length;
    memcpy(&passed, rights.space + CMSG_LEN(0), sizeof passed);
    return take_table(link, passed) ? length : 0;
}

static int on_readable(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context) {
    static char text[MAX_MESSAGE];
    ProbeLink *link = context;
    ssize_t length = receive(link, fd, text, sizeof text);
    if (length < 0 && errno == EAGAIN)
        return 0;
    double second = floor(clock_now_s());
    link->messages = second == link->counted_second ? link->messages + 1 : 1;
    link->counted_second = second;
    ProbeMessage message;
    if (length <= 0 || length > (ssize_t)sizeof text || link->messages > MAX_MESSAGES_PER_S ||
        !link->handlers->may_speak(link->context)) {
        link->handlers->on_close(link, link->context);
    } else if (probe_message_parse(text, (size_t)length, &message)) {
        remember(link, &message);
        link->handlers->on_message(link, &message, link->context);
        probe_message_finish(&message);
    }
    return 0;
}

ProbeLink *link_create(sd_event *loop, int fd, pid_t pid, const LinkHandlers *handlers, void *context) {
    ProbeLink *link = must(malloc(sizeof *link));
    *link = (ProbeLink){.pid = pid, .handlers = handlers, .context = context, .facts.table = -1};
    if (sd_event_add_io(loop, &link->source, fd, EPOLLIN, on_readable, link) < 0) {
        close(fd);
        free(link);
        return NULL;
    }
    sd_event_source_set_io_fd_own(link->source, true);
    return link;
}

void link_destroy(ProbeLink *link) {
    sd_event_source_unref(link->source);
    file_close(&link->facts.table);
    free(link->gpus);
    free(link);
}

static int send_text(const ProbeLink *link, const char *text) {
    return send(sd_event_source_get_io_fd(link->source), text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno
                                                                                                              : 0;
}

int link_ask(const ProbeLink *link, const Question *question) {
    AUTO_FREE char *measured = question->measured
                                   ? json_dumps(question->measured, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_DIGITS)
                                   : NULL,
                   *text = NULL;
    if (asprintf(&text, "1 why %.2f %.0f %.0f %.0f %s%s%s", question->seconds / clock_speed,
                 question->rate_per_s * clock_speed, question->grown_bytes, fmin(question->room_bytes, MAX_ROOM_BYTES),
                 question->is_about_gpu ? "gpu" : "host", measured ? " " : "", measured ?: "") < 0)
        return -ENOMEM;
    return send_text(link, text);
}

int link_trim(const ProbeLink *link) {
    return link->facts.is_native ? send_text(link, "1 trim") : -EOPNOTSUPP;
}

int link_ask_holders(const ProbeLink *link) {
    return link->facts.is_native ? send_text(link, "1 holders") : -EOPNOTSUPP;
}

LinkProcess *link_process(ProbeLink *link) {
    return &link->process;
}

const LinkFacts *link_facts(const ProbeLink *link) {
    return &link->facts;
}

pid_t link_pid(const ProbeLink *link) {
    return link->pid;
}

uint64_t link_signal_handlers(const ProbeLink *link) {
    return link->signal_handlers;
}

const FrameworkGpu *link_gpus(const ProbeLink *link, size_t *ret_count) {
    *ret_count = link->gpu_count;
    return link->gpus;
}
