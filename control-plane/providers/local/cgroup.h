/*
 * Gives each cell a cgroup beneath the control plane's own, in either version of cgroups. The
 * cgroup limits the cell's memory and gives it an equal share of the processors. Where a controller
 * is not available, the cell gets a watcher in its place.
 *
 * bwrap.c makes a cell's cgroups, and cell.c removes them. Each is recorded in the cell's folder
 * before it is made, so that no crash can leave one that cannot be found.
 */
#pragma once

#include "shared/util/result.h"

#define CGROUP_MOUNTS "/sys/fs/cgroup"
#define CGROUP_PERIOD_US 100000

/* In version 2, both controllers are in one folder. */
enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_COUNT
};

struct cgroups {
    int version;
    char *parents[CONTROLLER_COUNT]; /* where cells' cgroups go; NULL if we may make none */
    result obstacle;                 /* why memory has no parent, if it has none */
    bool has_moved;                  /* we left the parent for a leaf, as version 2 demands */
};

/* In each field, 0 means no limit. */
struct cgroup_limits {
    int64_t memory;
    int64_t cpu_millis;
};

/* An entry is NULL where the host has no parent for that controller. */
struct cell_cgroups {
    char *folders[CONTROLLER_COUNT];
    char *join_files[CONTROLLER_COUNT]; /* a process joins by writing 0 to each that is not NULL */
};

/* Asks systemd for a cgroup if ours will not do, which moves this process: see delegation.h. */
void cgroups_open(struct cgroups *cgroups, bool is_standalone);
void cgroups_close(struct cgroups *cgroups);

/*
 * The folder of this process's cgroup in version 1's hierarchy that has the controller, or in
 * version 2's for "". NULL if there is none. The caller frees it.
 */
char *cgroup_find_own(const char *controller);

/* The processor time that the limits allow in each period, in microseconds. */
int64_t cgroup_quota_us(const struct cgroup_limits *limits);

/* Records each cgroup in the cell's folder, then makes it. Drop *made even after a failure. */
RESULT cgroup_make(const struct cgroups *cgroups, const char *folder, const char *cell_id,
                   const struct cgroup_limits *limits, struct cell_cgroups *made);
void cell_cgroups_drop(struct cell_cgroups *made);

/* These go by the records in the cell's folder. A cell with no such record has no cgroup. */
bool cgroup_saw_oom_kill(const char *folder);
RESULT cgroup_remove(const char *folder);
