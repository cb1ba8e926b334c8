/*
 * Decides what a cell finds at /sys/fs/cgroup, where runtimes look up their limits and the launcher
 * counts memory kills. bwrap.c calls it as it lays a cell out.
 *
 * A cell sees its own cgroup. A cell that has none sees a stand-in: plain files with the same
 * names, which lie in the cell's folder and which the watcher keeps current. Both are always read-
 * only.
 */
#pragma once

#include "control-plane/providers/local/cgroup.h"
#include "control-plane/providers/local/layout.h"

/* Writes the stand-in, if one is needed, and adds the view's mounts. Call it before layout_plan. */
RESULT cgroup_view_make(int version, const struct cell_cgroups *made,
                        const struct cgroup_limits *limits, const char *folder,
                        struct layout *layout);

/* Each opens a file of the stand-in for the watcher to write, or returns -1. */
int cgroup_view_open_kills(int version, const char *folder);
int cgroup_view_open_usage(int version, const char *folder);

/* Tells whether the watcher has killed a process to keep the memory limit. */
bool cgroup_view_saw_kill(const char *folder);
