/*
 * Reads the memory figures of the cell's cgroup, of either version, or of the watcher's stand-in
 * for one. A cell may have neither.
 */
#pragma once

#include "shared/util/base.h"

void cgroup_setup(void);

/* How many processes the limit has killed, or -1 if the cell does not count them. */
int64_t cgroup_count_kills(void);

/* What one who asks about the limit saw the last time. It begins as zeros. */
struct cgroup_look {
    int64_t held_bytes; /* which the kernel cannot take back */
    int64_t faults;
};

/* `details` is the text of memory.stat. */
struct cgroup_look cgroup_parse_look(int64_t usage, const char *details);

/* What the cell would hold if it took as much again as it has between those looks. */
int64_t cgroup_foresee(struct cgroup_look last, struct cgroup_look now);

/* Whether what is foreseen now is near the limit. Looking takes none of the cell's memory. */
bool cgroup_nears_limit(struct cgroup_look *last);
