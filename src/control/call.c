#include "control/call.h"

#include <errno.h>
#include <string.h>

#include "control/history.h"
#include "guard/look.h"

bool call_has_stored(const Call *call, Query query) {
    if (call->request->stored.kind != query.kind)
        *call->reply = (Reply){.need = NEED_STORED, .query = query};
    return call->request->stored.kind == query.kind;
}

bool call_has_had_look(const Call *call) {
    if (call->request->has_had_look || !call->job->live)
        return true;
    call->request->has_had_look = true;
    look_request(call->job);
    *call->reply = (Reply){.need = NEED_LOOK, .job_key = call->job->key};
    return false;
}

Query call_query(QueryKind kind, int64_t owner, const char *text) {
    Query query = {.kind = kind, .owner = owner};
    snprintf(query.text, sizeof query.text, "%s", text);
    return query;
}

int call_check_stored(const Call *call) {
    const char *failure = call->request->stored.failure.text;
    return *failure ? error_set(call->error, -EIO, "finished jobs cannot be read: %s", failure) : 0;
}

int call_find_job(Call *call, const char *reference, bool takes_summary) {
    Request *request = call->request;
    const Caller *caller = &request->caller;
    Registry *registry = &call->guard->registry;
    bool sees_all = takes_summary && access_gives_summary(call->guard, caller);
    if (request->job_id[0]) /* a name may have come to mean another job meanwhile */
        reference = request->job_id;
    history_load(call->guard, &request->stored);
    Job *job = NULL;
    int r = caller->known ? registry_find(registry, reference, caller->uid, &job, call->error) : -EPERM;
    if (r == -EPERM && sees_all)
        r = registry_find(registry, reference, 0, &job, call->error);
    bool may_be_stored = r == -ENOENT || (job && !job->live && strcmp(job->record->id, reference) != 0);
    if (may_be_stored && request->stored.kind == QUERY_NONE) {
        call_has_stored(call, call_query(QUERY_JOB,
                                         caller->known && caller->uid != 0 ? (int64_t)caller->uid : QUERY_ANY_OWNER,
                                         reference));
        return 0;
    }
    if (r < 0)
        return r == -ENOENT && call_check_stored(call) < 0 ? -EIO : r;
    call->job = must(job);
    memcpy(request->job_id, call->job->record->id, sizeof request->job_id);
    return 0;
}
