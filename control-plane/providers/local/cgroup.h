/* A memory cgroup for each cell, beneath the control plane's own, in either version of cgroups. */
#pragma once

#include "shared/result.h"

struct cgroups {
    char *parent; /* NULL if we may make none */
    int version;
    bool has_moved; /* we left the parent for a leaf, as version 2 demands */
};

void cgroups_open(struct cgroups *cgroups);
void cgroups_close(struct cgroups *cgroups);

/* Notes the cgroup in the cell's folder, then makes it. A process joins by writing 0 to *door. */
RESULT cgroup_make(const struct cgroups *cgroups, const char *folder, const char *cell_id,
                   int64_t bytes, char **door);

/* These go by the note in the cell's folder, and a cell with none has no cgroup. */
bool cgroup_saw_oom_kill(const char *folder);
RESULT cgroup_remove(const char *folder);
