#include "guard/users.h"

#include <pwd.h>
#include <string.h>

#include "base/background.h"

typedef struct Lookup {
    Guard *guard;
    uid_t uid;
    char name[sizeof((Account *)NULL)->name];
} Lookup;

static void look_up(void *context) {
    Lookup *lookup = context;
    char buffer[16384];
    struct passwd user, *found = NULL;
    if (getpwuid_r(lookup->uid, &user, buffer, sizeof buffer, &found) == 0 && found)
        text_copy_utf8(lookup->name, sizeof lookup->name, user.pw_name);
}

static void take_name(void *context) {
    AUTO_FREE Lookup *lookup = context;
    Account *account = registry_account(&lookup->guard->registry, lookup->uid);
    snprintf(account->name, sizeof account->name, "%s", lookup->name);
    FOR_EACH_JOB (job, &lookup->guard->registry)
        if (job->account == account)
            users_name_owner(lookup->guard, job);
}

void users_look_up(Guard *guard, Account *account) {
    if (account->is_looked_up)
        return;
    Lookup *lookup = must(malloc(sizeof *lookup));
    *lookup = (Lookup){.guard = guard, .uid = account->uid};
    account->is_looked_up = background_run(look_up, take_name, lookup) >= 0;
    if (!account->is_looked_up)
        free(lookup);
}

void users_name_owner(Guard *guard, Job *job) {
    users_look_up(guard, job->account);
    if (job->account->name[0] && strcmp(job->record->user ?: "", job->account->name) != 0) {
        field_set_text(&job->record->user, job->account->name);
        job_touch(job);
    }
}
