#include "mock_daemon.h"

#include <errno.h>
#include <math.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/background.h"
#include "control/exchange.h"
#include "control/publish.h"
#include "control/restore.h"
#include "daemon/loop.h"
#include "fixture.h"
#include "proc/roots.h"

#define DRAIN_S 60
#define TURN_US 1000

Api mock_api;
uid_t mock_ann, mock_bob;
static Guard guard;

pid_t __wrap_spawn_helper(const char *name, int *ret_socket);                // NOLINT(bugprone-reserved-identifier)
pid_t __wrap_spawn_helper(UNUSED const char *name, UNUSED int *ret_socket) { // NOLINT(bugprone-reserved-identifier)
    return -ENOSYS;
}

static void put_process(pid_t pid, int mib) {
    put(path_format("%d/stat", pid).text,
        path_format("%d (train) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 77 0 %d 0 0 0 %d\n", pid, mib, pid).text);
    put(path_format("%d/status", pid).text,
        path_format("Tgid:\t%d\nUid:\t%u\t%u\t%u\t%u\nVmRSS:\t1 kB\nRssAnon:\t%d kB\nRssShmem:\t0 kB\n", pid, mock_ann,
                    mock_ann, mock_ann, mock_ann, mib << 10)
            .text);
    put(path_format("%d/cmdline", pid).text, "/home/ann/train.py");
}

void mock_start(const char *database) {
    mock_ann = geteuid() ?: 1000;
    mock_bob = mock_ann + 1;
    put("meminfo", "MemTotal: 16777216 kB\nMemAvailable: 8388608 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\n");
    put("sys/kernel/random/boot_id", "mock\n");
    for (pid_t pid = MOCK_PID; pid < MOCK_PID + 3; pid++)
        put_process(pid, 100);
    mock_restart(database);
}

void mock_restart(const char *database) {
    static sd_event *loop;
    Error error;
    if (!loop && (sd_event_new(&loop) < 0 || background_init(loop) < 0))
        abort();
    guard = (Guard){.loop = loop};
    mock_api = (Api){.guard = &guard, .url = {"http://127.0.0.1:9740/"}};
    config_load("", false, &guard.config, &error);
    guard.config->requests_per_s = 1000000;
    registry_init(&guard.registry);
    publish_start();
    if (loop_start(&mock_api, 0) < 0)
        abort();
    restore_all(&guard, database, path_format("%s/socket", proc_root).text);
    mock_settle();
}

void mock_stop(void) {
    loop_finish(&guard);
    tokens_finish(&mock_api.tokens);
}

static int do_nothing(UNUSED sd_event_source *source, UNUSED void *context) {
    return 0;
}

/* Only an event makes the loop pass on what a test has changed. */
static void wake_loop(void) {
    static sd_event_source *source;
    if (!source)
        sd_event_add_defer(guard.loop, &source, do_nothing, NULL);
    sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

void mock_settle(void) {
    do {
        background_drain(DRAIN_S);
        wake_loop();
        while (sd_event_run(guard.loop, 0) > 0)
            ;
    } while (background_drain(0) > 0);
}

MockClient mock_connect(uid_t uid) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        abort();
    bool is_tcp = uid == UID_ANONYMOUS;
    Caller caller = {!is_tcp, is_tcp, uid, is_tcp ? 0 : MOCK_PID, pair[0], INFINITY};
    MockClient client = {NULL, channel_create(pair[0], 0), channel_create(pair[1], SIZE_MAX)};
    client.exchange = exchange_create(&mock_api, &caller, client.daemon_end, 1);
    return client;
}

void mock_disconnect(MockClient *client) {
    exchange_destroy(client->exchange);
    channel_destroy(&client->daemon_end);
    channel_destroy(&client->our_end);
}

int mock_send(MockClient *client, Message message) {
    int r = exchange_take_message(client->exchange, &message);
    wake_loop();
    return r;
}

bool mock_receive(MockClient *client, int turns, Message *ret) {
    for (int turn = 0; turn < turns; turn++) {
        channel_flush(client->daemon_end);
        if (channel_receive(client->our_end, ret, NULL) > 0)
            return true;
        sd_event_run(guard.loop, TURN_US);
    }
    return false;
}
