/*
 * Reads what /proc says about a process of the cell, for both the launcher and the watcher.
 * Evaluation code chooses the names that appear there, and a process may exit at any moment, so
 * every function here can come back with nothing.
 */
#pragma once

#include <sys/types.h>

#include "shared/util/base.h"

struct proc_stat {
    char state; /* R if it wants a processor */
    pid_t parent;
    pid_t session;
    bool has_execed; /* since it was forked */
    int64_t cpu_us;  /* its own, and that of the children that it has waited for */
    int nice;
    int64_t mapped_bytes;
    int64_t resident_bytes; /* pages that it shares count in full */
};

/* The text of a small file such as "status", which the caller frees. NULL if it cannot be read. */
char *proc_read(pid_t pid, const char *name);

/*
 * The text of a small file of the kernel's that is open, or "". It lasts until the next call. Only
 * the first read of a descriptor takes any memory, so later ones are safe in a cell that is full.
 */
const char *proc_read_again(int fd);

/* The number that follows the label in the text, or -1. The text may be NULL. */
int64_t proc_number_after(const char *text, const char *label);

/* The processor time that the calling thread has used, in microseconds. */
int64_t proc_own_cpu_us(void);

/* From the text of a file "stat", which may be NULL. */
bool proc_parse_stat(const char *line, struct proc_stat *stat);
bool proc_stat(pid_t pid, struct proc_stat *stat);

/* 0 if it has gone. */
int64_t proc_resident_bytes(pid_t pid);

/* One process's part of the memory that several hold. */
struct proc_share {
    pid_t pid;
    int64_t bytes;
    int64_t resident_before;
};

/*
 * Sets each `bytes` with `measure`, which divides a page among the processes that share it, so that
 * their sum is never too high. Processes are read in turn, and a page that one gives up afterwards
 * would count again in the others, so what each has lost by the end is taken off. Returns false,
 * with no use in `bytes`, if clock_boot reaches `give_up_at` first.
 */
bool proc_measure_shares(struct proc_share *shares, size_t count, int64_t give_up_at,
                         int64_t (*measure)(pid_t pid, const void *context), const void *context);
