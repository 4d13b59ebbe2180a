#include "recorder/recording.h"

#include <pthread.h>

#include "recorder/hooks.h"
#include "recorder/large_requests.h"
#include "recorder/link.h"
#include "recorder/patch.h"
#include "recorder/reports.h"
#include "recorder/table.h"
#include "recorder/upkeep.h"

static bool is_recording;

static void on_fork_in_child(void) {
    if (is_recording)
        table_start(0);
}

bool recording_start(double earlier_bytes) {
    static bool has_fork_handler;
    has_fork_handler = has_fork_handler || pthread_atfork(NULL, NULL, on_fork_in_child) == 0;
    if (is_recording && table_is_frozen()) { /* the program that embeds Python has started it again */
        link_close();
        table_start(0);
    }
    if (is_recording)
        return true;
    large_requests_start();
    is_recording = table_start(earlier_bytes);
    return is_recording && hooks_install();
}

void recording_finish(bool has_thread) {
    bool is_first = is_recording && !table_is_frozen();
    for (int i = 0; is_first && i < 2; i++) /* a block is settled by its second check */
        upkeep_samples(has_thread);
    table_freeze();
    if (is_first)
        reports_send_exit();
}

void recording_halt(void) {
    is_recording = false;
    table_freeze();
}

void recording_stop(void) {
    recording_halt();
    patch_undo_all();
    table_empty();
}
