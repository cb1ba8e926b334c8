/* Where `batch` writes its results: standard output, or a file that it never overwrites. */
#pragma once

#include "control-plane/cli/batch/tasks.h"

struct results {
    const char *path; /* NULL for standard output */
    int fd;
    bool is_ours;       /* the file did not exist before */
    size_t resumed;     /* tasks that have a result from an earlier run */
    size_t unproven;    /* those of them whose cell was not proven gone */
    struct buffer kept; /* a byte for each line of the file: whether it stays */
    bool needs_rewrite;
};

/*
 * Opens and locks the file, which must be empty unless it is resumed. Resuming marks each task that
 * has a result. Nothing in the file changes yet. Call results_close even if it fails.
 */
RESULT results_open(struct results *results, const char *path, bool resume, struct tasks *tasks,
                    struct problem *problem);

/* Drops a torn last line, and the errors of tasks that are to run again. The change is atomic. */
RESULT results_begin(struct results *results, struct problem *problem);

RESULT results_write(const struct results *results, const json_t *entry, struct problem *problem);

/* Makes the file durable. One that was made here, and never begun, is removed. */
RESULT results_close(struct results *results, struct problem *problem);
