#include "recorder/reports.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "recorder/clock.h"
#include "recorder/link.h"
#include "recorder/upkeep.h"

#define UPKEEP_INTERVAL_S 0.5
#define RECONNECT_S 2.0
/* Most forked children are gone, or have called exec, before this. */
#define FIRST_CONNECT_S 0.25
/* The daemon hears of freed heap when that has changed by this much. */
#define FREED_HEAP_STEP (4 << 20)

static struct {
    bool is_busy;
    double connect_s, upkeep_s; /* when each is due */
    double told_freed_heap, inherited_freed_heap;
    uint32_t told_failures;
} reports;

static void connect_with(const char *greeting) {
    reports.told_freed_heap = 0;
    reports.told_failures = 0;
    reports.connect_s = now_s() + RECONNECT_S;
    link_connect(greeting);
}

void reports_connect(void) {
    if (link_is_open()) /* it was preloaded, and now Python has started */
        link_send(LINK_GREETING);
    else
        connect_with(LINK_GREETING);
}

static void keep_up(bool has_thread) {
    char text[80];
    upkeep_samples(has_thread);
    double freed = upkeep_heap();
    freed = freed < 0 ? freed : freed > reports.inherited_freed_heap ? freed - reports.inherited_freed_heap : 0;
    snprintf(text, sizeof text, "{\"version\": 1, \"freed_heap_bytes\": %lld}", (long long)freed);
    if (freed >= 0 && __builtin_fabs(freed - reports.told_freed_heap) > FREED_HEAP_STEP && link_send(text))
        reports.told_freed_heap = freed;
    uint32_t failures = upkeep_failures();
    if (failures > reports.told_failures && link_send("{\"version\": 1, \"allocation_failed\": true}"))
        reports.told_failures = failures;
    reports.upkeep_s = now_s() + UPKEEP_INTERVAL_S;
}

bool reports_are_due(void) {
    return seconds_of(CLOCK_MONOTONIC_COARSE) >= reports.upkeep_s;
}

void reports_send(bool has_thread, bool is_urgent) {
    if (__atomic_exchange_n(&reports.is_busy, true, __ATOMIC_ACQUIRE))
        return;
    if (!has_thread) /* to learn that the daemon has hung up */
        link_receive((char[2]){0}, 2);
    if (!link_is_open() && (is_urgent || now_s() >= reports.connect_s))
        connect_with(has_thread ? LINK_GREETING : LINK_GREETING_OF_TABLE);
    if (is_urgent || reports_are_due())
        keep_up(has_thread);
    __atomic_store_n(&reports.is_busy, false, __ATOMIC_RELEASE);
}

double reports_own_bytes(void) {
    char text[128] = "", *at = text;
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    (void)!read(fd, text, sizeof text - 1);
    close(fd);
    long pages[3]; /* in all, resident, and of those not anonymous */
    for (size_t i = 0; i < sizeof pages / sizeof *pages; i++)
        pages[i] = strtol(at, &at, 10);
    return (double)((pages[1] - pages[2]) * sysconf(_SC_PAGESIZE));
}

void reports_send_exit(void) {
    char text[80];
    double bytes = reports_own_bytes();
    snprintf(text, sizeof text, "{\"version\": 1, \"exit_bytes\": %lld}", (long long)bytes);
    if (bytes > 0)
        link_send(text);
}

void reports_forget(void) {
    reports = (typeof(reports)){.connect_s = now_s() + FIRST_CONNECT_S,
                                .inherited_freed_heap = reports.inherited_freed_heap + reports.told_freed_heap};
    link_close();
}
