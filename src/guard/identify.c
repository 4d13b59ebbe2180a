#include "guard/identify.h"

#include <fcntl.h>
#include <string.h>

#include "base/background.h"
#include "base/file.h"
#include "base/index.h"
#include "proc/roots.h"

/* Most jobs are over before anybody could care. */
#define MIN_AGE_S 1.0
#define MAX_AT_ONCE 64
#define LAST_RANK 10000000

typedef struct Identity {
    pid_t pid;
    uint64_t start_ticks;
    int rank;
    char run[128];
    Role role;
    bool is_python;
} Identity;

typedef struct IdentityTask {
    uint64_t key;
    Guard *guard;
    size_t count;
    Identity identities[MAX_AT_ONCE];
} IdentityTask;

static void *in_flight; /* by their job's key: one task for each at a time */

static void read_identity(Identity *identity) {
    enum { RANK, LOCAL_RANK, MPI_RANK, RUN_ID, ADDRESS, PORT, VARIABLES };
    static const char *const names[] = {
        "RANK=", "LOCAL_RANK=", "OMPI_COMM_WORLD_RANK=", "TORCHELASTIC_RUN_ID=", "MASTER_ADDR=", "MASTER_PORT="};
    char values[VARIABLES][64] = {""};
    AUTO_FCLOSE FILE *file = file_stream_at(AT_FDCWD, path_format("%s/%d/environ", proc_root, identity->pid).text);
    AUTO_FREE char *entry = NULL;
    for (size_t size = 0; file && getdelim(&entry, &size, '\0', file) > 0;)
        for (size_t i = 0; i < VARIABLES; i++)
            if (text_starts_with(entry, names[i]))
                text_copy_utf8(values[i], sizeof values[i], entry + strlen(names[i]));
    /* Some schedulers give a launcher its node's number as RANK. Only a real rank has a local one too. */
    int64_t rank = -1;
    Error ignored;
    integer_parse(*values[RANK] && *values[LOCAL_RANK] ? values[RANK] : values[MPI_RANK], 0, LAST_RANK, &rank,
                  &ignored);
    identity->rank = (int)rank;
    bool is_local = strcmp(values[ADDRESS], "localhost") == 0 || text_starts_with(values[ADDRESS], "127.");
    if (*values[RUN_ID] && strcmp(values[RUN_ID], "none") != 0)
        snprintf(identity->run, sizeof identity->run, "%s", values[RUN_ID]);
    else if (*values[ADDRESS] && !is_local)
        snprintf(identity->run, sizeof identity->run, "%s:%s", values[ADDRESS], values[PORT]);
}

/* A worker that multiprocessing or joblib spawns is another Python, with one of their modules among its arguments. */
static Role read_role(pid_t pid, bool *ret_is_python) {
    static const char *const marks[] = {"from multiprocessing.", "loky.backend"};
    char arguments[1024];
    ssize_t length =
        file_read_at(AT_FDCWD, path_format("%s/%d/cmdline", proc_root, pid).text, arguments, sizeof arguments);
    *ret_is_python = length > 0 && strstr(basename(arguments), "python"); /* also of a script that starts with #! */
    for (size_t i = 0; length > 0 && i < COUNT_OF(marks); i++)
        if (memmem(arguments, (size_t)length, marks[i], strlen(marks[i])))
            return ROLE_PYTHON_WORKER;
    return ROLE_PROGRAM;
}

static void read_identities(void *context) {
    IdentityTask *task = context;
    for (Identity *identity = task->identities; identity < task->identities + task->count; identity++) {
        read_identity(identity);
        identity->role = read_role(identity->pid, &identity->is_python);
    }
}

static void take_identities(void *context) {
    AUTO_FREE IdentityTask *task = context;
    Job *job = registry_find_key(&task->guard->registry, task->key);
    Live *live = job ? job->live : NULL;
    for (Identity *identity = task->identities; identity < task->identities + task->count; identity++) {
        Member *member = live ? tree_find(&live->tree, identity->pid) : NULL;
        if (!member || member->process.stat.start_ticks != identity->start_ticks)
            continue;
        member->role = identity->role;
        job->record->has_python |= identity->is_python || text_starts_with(member->process.stat.name, "python");
        if (identity->rank < 0)
            continue;
        tree_set_rank(&live->tree, member, identity->rank);
        if (identity->run[0] && !job->record->run) {
            field_set_text(&job->record->run, identity->run);
            job_touch(job);
        }
    }
    index_remove(&in_flight, task, index_by_number);
}

void identify_members(Guard *guard, Job *job) {
    Live *live = job->live;
    IdentityTask *task = NULL;
    bool is_young = live->row.t < MIN_AGE_S && job->record->state != JOB_ENDING;
    if (is_young || index_find(&in_flight, &job->key, index_by_number))
        return;
    FOR_EACH_MEMBER (member, &live->tree) {
        const Process *process = &member->process;
        bool is_copy = process->stat.forked && process->pid != live->tree.main_pid;
        if (member->is_identified || is_copy || (task && task->count == MAX_AT_ONCE))
            continue;
        member->is_identified = true;
        if (!process_belongs_to(process, job->record->owner_uid))
            continue;
        task = task ?: must(calloc(1, sizeof *task));
        task->identities[task->count++] =
            (Identity){.pid = process->pid, .start_ticks = process->stat.start_ticks, .rank = -1};
    }
    if (!task)
        return;
    task->guard = guard;
    task->key = job->key;
    index_add(&in_flight, task, index_by_number);
    if (background_run(read_identities, take_identities, task) < 0)
        take_identities(task);
}

void identify_sample_ranks(Job *job, double t) {
    Ranks *ranks = &job->live->ranks;
    for (size_t i = 0; i < ranks->count; i++) {
        ranks->all[i].pid = 0;
        ranks->all[i].bytes[SIDE_HOST] = ranks->all[i].bytes[SIDE_GPU] = 0;
    }
    FOR_EACH_MEMBER (member, &job->live->tree) {
        Rank *rank = member->rank >= 0 && member->process.status.has_memory ? ranks_place(ranks, member->rank) : NULL;
        if (!rank)
            continue;
        rank->pid = rank->pid ?: member->process.pid;
        rank->bytes[SIDE_HOST] += footprint_of_member(member);
        rank->bytes[SIDE_GPU] += job_member_gpu_bytes(job, member);
    }
    ranks_sample(ranks, t);
}
