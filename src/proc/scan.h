/* A scan reads the smaps of a job's processes, to learn what their cheap counters count twice or wrongly.
 *
 * The job may run, fork and exit meanwhile. That can only make the result too low. */
#pragma once

#include "proc/tree.h"

typedef struct Scan Scan;

/* The scan goes by PID, so the tree may change or go while it runs. A result counts only if its process is still a
 * member afterwards, which proves that the PID was not reused. */
Scan *scan_create(const Tree *tree, const MachineCounters *machine);
void scan_destroy(Scan *scan);

/* May block. Safe in any thread. */
void scan_run(Scan *scan);

/* Whether no process came or went while it ran. If one did, another scan may find more. */
bool scan_is_complete(const Scan *scan, const Tree *tree);

/* Corrects the shares of a tree that has just been refreshed. Returns how many living members could not be read. */
size_t scan_apply(const Scan *scan, Tree *tree);

double scan_cpu_s(const Scan *scan);

/* In new files in /dev/shm that are of the job's user, but not known to be the job's. */
double scan_untied_bytes(const Scan *scan);
