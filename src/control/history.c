#include "control/history.h"

#include "control/archive.h"
#include "control/publish.h"

bool history_is_current(const Guard *guard, const Record *record) {
    return !registry_find_id(&guard->registry, record->id) && !archive_is_deleted(record->id);
}

void history_load(Guard *guard, StoredJobs *stored) {
    while (stored->records.count > 0) {
        Record *record = list_remove(&stored->records, 0);
        if (!history_is_current(guard, record)) {
            record_destroy(&record);
            continue;
        }
        Job *job = job_create(record, registry_account(&guard->registry, record->owner_uid));
        registry_add(&guard->registry, job);
        publish_skip_job(job);
        archive_take_stored(job);
    }
}
