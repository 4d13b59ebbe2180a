/* What a helper process is made of: its channel, and its confinement. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/confine.h"
#include "base/file.h"
#include "units.h"

#define LARGE (3 << 20)

TEST(a_channel_keeps_order_and_bounds_its_peer) {
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    CLEANUP(channel_destroy) Channel *from = channel_create(pair[0], 0), *to = channel_create(pair[1], LARGE);
    AUTO_FREE char *data = must(malloc(LARGE + 1));
    for (size_t i = 0; i <= LARGE; i++)
        data[i] = (char)(i % 251);
    channel_send(from, (Message){1, 2, -3, data, LARGE});
    assert_int_equal(channel_send_fd(from, (Message){.type = 4}, pair[0]), 0);
    channel_send(from, (Message){5, 0, 0, data, LARGE + 1});
    assert_true(channel_backlog_bytes(from) > LARGE);

    Message message;
    AUTO_CLOSE int fd = -1;
    int r;
    while ((r = channel_receive(to, &message, &fd)) == 0)
        channel_flush(from);
    assert_true(r == 1 && fd < 0 && message.type == 1 && message.id == 2 && message.number == -3 &&
                message.size == LARGE);
    assert_memory_equal(message.data, data, LARGE);
    while ((r = channel_receive(to, &message, &fd)) == 0)
        channel_flush(from);
    assert_true(r == 1 && fd >= 0 && message.type == 4 && message.size == 0);
    while ((r = channel_receive(to, &message, NULL)) == 0)
        channel_flush(from);
    assert_int_equal(r, -EPROTO);
}

static bool is_refused(long result) {
    return result < 0 && errno == EPERM;
}

/* Returns the number of the first check that fails, or 0. */
static int try_confined(int fd) {
    pid_t self = getpid();
    if (confine_to_descriptors() < 0)
        return 1;
    const bool checks[] = {
        is_refused(syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY)),
        is_refused(syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0)),
        is_refused(syscall(SYS_kill, self, 0)),
        is_refused(syscall(SYS_process_vm_writev, self, NULL, 0, NULL, 0, 0)),
        is_refused(syscall(SYS_execve, "/nonexistent", NULL, NULL)),
        is_refused(fcntl(fd, F_SETOWN, self)),
        is_refused(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 1}, sizeof(struct linger))),
        fcntl(fd, F_SETFL, O_NONBLOCK) == 0,
        send(fd, "x", 1, 0) == 1,
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (!checks[i])
            return 2 + (int)i;
    return 0;
}

TEST(a_confined_process_has_only_its_descriptors) {
    int pair[2], status;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    pid_t pid = fork();
    if (pid == 0)
        syscall(SYS_exit_group, try_confined(pair[0]));
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
    close(pair[0]);
    close(pair[1]);
}

int test_helper(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_channel_keeps_order_and_bounds_its_peer),
        cmocka_unit_test(a_confined_process_has_only_its_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
