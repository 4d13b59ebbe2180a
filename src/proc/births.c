#include "proc/births.h"

#include "proc/machine.h"

#define MAX_PARENTS 1024
#define MAX_AT_ONCE 256
#define MIN_GAP_S 0.005
#define ANYBODY 0

static struct {
    pid_t parents[MAX_PARENTS];
    uint64_t count;
    long last_pid;
    pid_t unseen[MAX_AT_ONCE];
    size_t unseen_count;
    double looked_s;
} births = {.count = MAX_PARENTS + 1};

static void note(pid_t parent) {
    births.parents[births.count++ % MAX_PARENTS] = parent;
}

static void look(void) {
    ProcessStat stat;
    /* A PID is handed out a moment before its process can be seen, so it gets a second look. */
    for (size_t i = 0; i < births.unseen_count; i++)
        if (process_peek(births.unseen[i], &stat) >= 0)
            note(stat.parent);
    births.unseen_count = 0;
    long last_pid = machine_last_pid();
    bool is_countable = last_pid > 0 && last_pid >= births.last_pid && last_pid - births.last_pid <= MAX_AT_ONCE;
    for (pid_t pid = (pid_t)births.last_pid + 1; is_countable && pid <= last_pid; pid++) {
        if (process_peek(pid, &stat) >= 0)
            note(stat.parent);
        else
            births.unseen[births.unseen_count++] = pid;
    }
    if (!is_countable)
        note(ANYBODY);
    births.last_pid = last_pid;
}

Births births_since(uint64_t *cursor, const Tree *tree, double now_s) {
    if (now_s - births.looked_s >= MIN_GAP_S) {
        births.looked_s = now_s;
        look();
    }
    uint64_t from = *cursor;
    *cursor = births.count;
    if (births.count - from > MAX_PARENTS)
        return BIRTHS_MAYBE_HERE;
    for (uint64_t i = from; i < births.count; i++) {
        pid_t parent = births.parents[i % MAX_PARENTS];
        if (parent == ANYBODY || parent == tree->keeper.pid || tree_find(tree, parent))
            return BIRTHS_MAYBE_HERE;
    }
    return from < births.count ? BIRTHS_ELSEWHERE : BIRTHS_NONE;
}
