#include "guard/probes.h"

#include <unistd.h>

#include "base/clock.h"
#include "diagnose/link.h"
#include "guard/holders.h"
#include "guard/incidents.h"
#include "guard/inquiry.h"
#include "guard/phases.h"
#include "guard/steps.h"
#include "guard/top.h"
#include "guard/trim.h"

#define MAX_PROBES_OF_A_JOB 512

static bool may_speak(void *job) {
    return account_takes_message(((Job *)job)->account, clock_now_s());
}

static void take_message(ProbeLink *link, ProbeMessage *message, void *context) {
    Job *job = context;
    Tree *tree = &job->live->tree;
    Member *member = tree_find(tree, link_pid(link));
    steps_from_probe(job, link_pid(link), message->step);
    if (message->is_importing)
        phases_note_import(job, link_pid(link));
    for (size_t i = 0; i < message->shm_inode_count; i++)
        shm_owner_add(&tree->shm_owner, message->shm_inodes[i]);
    tree->last_scan.must_seek_files |= message->shm_inode_count > 0;
    if (member && message->has_handlers)
        member->has_own_term_handler = message->has_own_term_handler;
    if (member && message->rank >= 0)
        tree_set_rank(tree, member, message->rank);
    job->record->has_python |= message->is_native;
    if (message->has_trimmed)
        trim_take_answer(job, link);
    inquiry_take_message(job, link, message);
    incidents_take_message(job, link, message);
    holders_take_message(job, message);
    top_take_message(job, link, message);
}

static void drop(ProbeLink *link, void *context) {
    Job *job = context;
    list_remove_item(&job->live->probes, link);
    job->account->probes--;
    inquiry_forget_probe(job, link);
    trim_forget_probe(job, link);
    link_destroy(link);
}

static void on_close(ProbeLink *link, void *context) {
    Job *job = context;
    top_forget_probe(job, link);
    drop(link, job);
    if (job->live->probes.count == 0) /* its end may be waiting for this */
        job_look_at(job, 0);
}

/* Takes over `fd`. `job` may be NULL. */
static void add(Guard *guard, Job *job, int fd, pid_t pid) {
    static const LinkHandlers handlers = {may_speak, take_message, on_close};
    if (!job || (int64_t)job->account->probes >= guard->config->processes_per_user ||
        job->live->probes.count == MAX_PROBES_OF_A_JOB) {
        close(fd);
        return;
    }
    ProbeLink *link = link_create(guard->loop, fd, pid, &handlers, job);
    if (link) {
        list_append(&job->live->probes, link);
        job->account->probes++;
        inquiry_add_probe(job);
        top_add_probe(job, link);
    }
}

static int on_connection(sd_event_source *source, UNUSED int listening, UNUSED uint32_t events, void *context) {
    Guard *guard = context;
    struct ucred peer;
    int fd = link_accept(source, guard->private, &peer);
    if (fd < 0)
        return 0;
    bool is_taken = account_takes_message(registry_account(&guard->registry, peer.uid), clock_now_s());
    add(guard, is_taken ? registry_find_process(&guard->registry, peer.pid, NULL) : NULL, fd, peer.pid);
    return 0;
}

void probes_take_over(Guard *guard, int fd, uid_t sender) {
    struct ucred peer;
    Job *job = link_check_passed(fd, &peer) ? registry_find_process(&guard->registry, peer.pid, NULL) : NULL;
    if (job && (sender == 0 || sender == job->record->owner_uid))
        add(guard, job, fd, peer.pid);
    else
        link_close_stray(fd);
}

int probes_listen(Guard *guard, int fd) {
    return sd_event_add_io(guard->loop, NULL, fd, EPOLLIN, on_connection, guard);
}

void probes_take_from_parent(Job *job) {
    Job *parent = job->live->parent;
    for (size_t i = parent ? parent->live->probes.count : 0; i-- > 0;)
        if (tree_find(&job->live->tree, link_pid(parent->live->probes.items[i])))
            drop(parent->live->probes.items[i], parent);
}

void probes_finish(Job *job) {
    for (ProbeLink *link; (link = list_last(&job->live->probes));)
        drop(link, job);
    list_finish(&job->live->probes);
}
