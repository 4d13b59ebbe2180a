#include "guard/guard.h"

#include "base/clock.h"
#include "proc/machine.h"

/* Freeing a large victim's memory takes seconds, and only then is its exit seen. */
#define OOM_KILL_ECHO_S 10.0

bool guard_saw_oom_kill(Guard *guard) {
    double kills = machine_oom_kills(), now_s = clock_now_s();
    if (kills > guard->oom_kills)
        guard->oom_killed_s = now_s;
    guard->oom_kills = kills;
    return now_s - guard->oom_killed_s < OOM_KILL_ECHO_S;
}
