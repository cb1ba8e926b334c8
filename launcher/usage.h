/*
 * Measures what one command has used, for command.c: time, processor time and memory, and whether
 * the cell's memory limit killed anything meanwhile. A process counts for the command whose mark or
 * session it has, so a command is charged for its orphans and never for the command beside it.
 */
#pragma once

#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "launcher/cgroup.h"
#include "shared/util/json.h"

/* It lives inside its owner. */
struct usage {
    LIST_ENTRY(usage) entry;
    pid_t leader;
    rlim_t mark;
    int64_t started_at;
    int64_t duration;
    int64_t kills_before; /* -1 if the cell does not count them */
    int64_t reaped_cpu_us;
    int64_t peak_bytes;
    int64_t next_sample_at;
    struct cgroup_look last_look;
};

/* These come just before and just after the command's first process is started. */
struct usage usage_prepare(void);
void usage_start(struct usage *usage, pid_t leader, rlim_t mark);

/*
 * Adds up the memory of the command's processes. Call it often: it rations its own cost, and gives
 * up in time for what the caller must do in `spare` milliseconds.
 */
void usage_sample(struct usage *usage, int64_t spare);

/* The first process has exited. */
void usage_stop_clock(struct usage *usage);

/* Ends the count, and gives its figures as fields of the command's answer. */
json_t *usage_finish(struct usage *usage);

/*
 * Acts as wait4, for a child that is known to have something to report, and charges the child's
 * command.
 */
pid_t usage_reap(pid_t pid, int *status);
