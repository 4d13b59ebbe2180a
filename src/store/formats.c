#include "store/formats.h"

#include "base/macros.h"

// clang-format off
#define HAD_EVENT(condition) \
    "json(CASE WHEN EXISTS (SELECT * FROM json_each(document, '$.job.events') WHERE " condition ") " \
    "THEN 'true' ELSE 'false' END)"

/* Format 2 had these enums as numbers, and left three facts to be searched for among the events. Only a job that runs,
 * or whose `run` has yet to report its exit, still needs them. */
#define TYPE_RUNNING_JOBS \
    "UPDATE jobs SET document = json_set(document, '$.job.settings', json(json_extract(document, '$.settings')))" \
    " WHERE CASE WHEN json_valid(document) THEN json_type(document, '$.job.settings') IS NULL END;" \
    "UPDATE jobs SET document = json_remove(json_set(document," \
    " '$.stage', json_extract('[\"free\", \"throttled\", \"paused\", \"terminated\", \"killed\"]'," \
    "  printf('$[%d]', json_extract(document, '$.stage')))," \
    " '$.end_reason', json_extract('[\"none\", \"leak\", \"time_left\", \"limit\", \"reserve\", \"request\"," \
    "  \"grace_over\", \"overdraft\", \"recovered\", \"throttle_over\", \"gpu_pause\"]'," \
    "  printf('$[%d]', json_extract(document, '$.cause')))," \
    " '$.terminate_after_checkpoint', json(CASE WHEN json_extract(document, '$.doom') THEN 'true' ELSE 'false' END)," \
    " '$.job.was_signalled', " HAD_EVENT("json_extract(value, '$.kind') IN ('terminate', 'kill')") "," \
    " '$.job.had_kernel_kill', " HAD_EVENT("json_extract(value, '$.kind') = 'kernel_kill'") "," \
    " '$.job.paused_unix_s', (SELECT max(json_extract(value, '$.at_unix_s')) FROM json_each(document, '$.job.events')" \
    "  WHERE json_extract(value, '$.kind') = 'pause' AND json_extract(document, '$.job.state') = 'paused'))," \
    " '$.cause', '$.doom')" \
    " WHERE CASE WHEN json_valid(document) THEN json_extract(document, '$.job.state') != 'finished' OR" \
    "  (json_extract(document, '$.job.mode') = 'run' AND" \
    "   coalesce(json_extract(document, '$.job.exit_code'), json_extract(document, '$.job.exit_signal')) IS NULL) END;"

/* Triggers keep the summaries in step with the documents, so that the two cannot disagree. */
#define ADD_SUMMARIES(more_values, of_jobs) \
    "INSERT INTO summaries SELECT CAST(round(1000 * ifnull(json_extract(document, '$.job.started_unix_s'), 0)) AS INTEGER)," \
    " id, json_extract(document, '$.job.owner_uid'), json_extract(document, '$.job.name')," \
    " json_extract(document, '$.job.labels'), json_extract(document, '$.job.finished_unix_s')," \
    " json_extract(document, '$.job.peak_bytes'), json_extract(document, '$.job.limit_bytes')," \
    " json_extract(document, '$.job.byte_seconds'), json_extract(document, '$.job.ended_by')" more_values \
    " FROM jobs WHERE " of_jobs " AND json_valid(document);"

#define SUMMARIES \
    "CREATE TABLE summaries (started_ms INTEGER, id TEXT UNIQUE, owner_uid INTEGER, name TEXT, labels TEXT," \
    " finished_unix_s REAL, peak_bytes INTEGER, limit_bytes INTEGER, byte_seconds INTEGER, ended_by TEXT," \
    " PRIMARY KEY (started_ms, id)) WITHOUT ROWID;" \
    "CREATE INDEX summaries_by_name ON summaries (name);" \
    "CREATE INDEX summaries_by_end ON summaries (finished_unix_s, owner_uid);" \
    "CREATE TABLE owners (uid INTEGER PRIMARY KEY, finished_jobs INTEGER NOT NULL);" \
    "CREATE TABLE alert_times (raised_ms INTEGER, id TEXT, job_id TEXT, owner_uid INTEGER, closed_unix_s REAL," \
    " PRIMARY KEY (raised_ms, id, job_id)) WITHOUT ROWID;" \
    "CREATE INDEX alert_times_by_id ON alert_times (id);" \
    "CREATE INDEX alert_times_by_job ON alert_times (job_id);" \
    "CREATE TRIGGER job_finished AFTER INSERT ON summaries" \
    " WHEN NEW.finished_unix_s NOT NULL AND typeof(NEW.owner_uid) = 'integer' BEGIN" \
    " INSERT INTO owners SELECT NEW.owner_uid, 0 WHERE NOT EXISTS (SELECT * FROM owners WHERE uid = NEW.owner_uid);" \
    " UPDATE owners SET finished_jobs = finished_jobs + 1 WHERE uid = NEW.owner_uid;" \
    " INSERT INTO alert_times SELECT CAST(round(1000 * ifnull(json_extract(value, '$.raised_unix_s'), 0)) AS INTEGER)," \
    "  ifnull(json_extract(value, '$.id'), ''), NEW.id, NEW.owner_uid, json_extract(value, '$.closed_unix_s')" \
    "  FROM jobs, json_each(document, '$.job.alerts') WHERE jobs.id = NEW.id AND type = 'object' GROUP BY 1, 2; END;" \
    "CREATE TRIGGER summary_deleted AFTER DELETE ON summaries WHEN OLD.finished_unix_s NOT NULL BEGIN" \
    " UPDATE owners SET finished_jobs = finished_jobs - 1 WHERE uid = OLD.owner_uid;" \
    " DELETE FROM alert_times WHERE job_id = OLD.id; END;" \
    "CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN " ADD_SUMMARIES("", "id = NEW.id") " END;" \
    "CREATE TRIGGER job_changed AFTER UPDATE ON jobs BEGIN" \
    " DELETE FROM summaries WHERE id = OLD.id;" ADD_SUMMARIES("", "id = NEW.id") " END;" \
    "CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN DELETE FROM summaries WHERE id = OLD.id; END;" \
    ADD_SUMMARIES("", "id NOT NULL")

/* The table keeps the latest million jobs. */
#define ADD_USAGE(of_jobs) \
    "INSERT INTO usage SELECT " USAGE_OF_DOCUMENT " FROM jobs WHERE " of_jobs " AND json_valid(document)" \
    " ON CONFLICT (id) DO UPDATE SET (" USAGE_COLUMNS ") = (SELECT " USAGE_OF_DOCUMENT " FROM jobs" \
    " WHERE jobs.id = excluded.id);" \
    "DELETE FROM usage WHERE rowid <= (SELECT max(rowid) FROM usage) - 1000000;"

#define TAKE_NEW_JOB ADD_SUMMARIES(", " OF_JOB("command"), "id = NEW.id") ADD_USAGE("id = NEW.id")

#define USAGE_AND_COMMANDS \
    "CREATE TABLE usage (" USAGE_COLUMNS ", UNIQUE (id));" ADD_USAGE("id NOT NULL") \
    "DROP TRIGGER job_added; DROP TRIGGER job_changed;" \
    "ALTER TABLE summaries ADD COLUMN command TEXT;" \
    "UPDATE summaries SET command = (SELECT " OF_JOB("command") " FROM jobs WHERE jobs.id = summaries.id);" \
    "CREATE INDEX summaries_by_command ON summaries (command, owner_uid);" \
    "CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN " TAKE_NEW_JOB " END;" \
    "CREATE TRIGGER job_changed AFTER UPDATE ON jobs BEGIN DELETE FROM summaries WHERE id = OLD.id;" TAKE_NEW_JOB " END;"
// clang-format on

const char *const migrations[] = {
    "CREATE TABLE jobs (id TEXT PRIMARY KEY, document TEXT NOT NULL, series TEXT);",

    "CREATE TABLE machine (id TEXT PRIMARY KEY, document TEXT NOT NULL);"
    "CREATE VIEW alerts AS SELECT jobs.id AS job_id, json_extract(value, '$.raised_unix_s') AS raised_unix_s,"
    " json_extract(value, '$.kind') AS kind, json_extract(value, '$.state') AS state,"
    " json_extract(value, '$.message') AS message FROM jobs, json_each(document, '$.job.alerts');"
    "CREATE VIEW events AS SELECT jobs.id AS job_id, json_extract(value, '$.at_unix_s') AS at_unix_s,"
    " json_extract(value, '$.kind') AS kind, json_extract(value, '$.dry_run') AS dry_run,"
    " json_extract(value, '$.message') AS message FROM jobs, json_each(document, '$.job.events');",

    TYPE_RUNNING_JOBS SUMMARIES,

    USAGE_AND_COMMANDS,
};

const int latest_format = (int)COUNT_OF(migrations);
