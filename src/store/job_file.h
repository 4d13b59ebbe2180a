/* One job as a file of its own, in a directory that daemons on several machines may share. Any call may hang. */
#pragma once

#include "base/paths.h"
#include "record/record.h"

/* A finished job is "FINISHED_MS-ID.json", and one that runs "running-ID.json". */
typedef struct JobFileName {
    int64_t finished_ms; /* 0 while it runs */
    char id[JOB_ID_SIZE];
} JobFileName;

typedef struct JobFile {
    Record *record;
    char *series;
} JobFile;

void job_file_finish(JobFile *file);

JobFileName job_file_name(const Record *record);
Path job_file_path(const char *directory, const JobFileName *name);

/* The latest to finish first. It removes the drafts of writers that died long ago. Release the array with free(). */
JobFileName *job_file_list(const char *directory, size_t *ret_count);

/* By rename, so that a reader sees all of it or nothing. Returns its descriptor, whose lock says that the writer lives,
 * or a negative errno. */
int job_file_write(const char *directory, const JobFile *file);

/* With -EBUSY, it is of a job whose daemon may still be running. */
int job_file_read(const char *directory, const JobFileName *name, JobFile *ret, Error *error);
