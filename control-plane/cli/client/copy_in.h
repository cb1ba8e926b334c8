/* Copies files and folders from this machine into a cell. */
#pragma once

#include <sys/types.h>

#include "control-plane/cli/client/remote.h"

struct copy_item {
    char *local;
    char *remote;
    mode_t mode;
    char *target; /* of a symlink */
};

/* Files, symlinks and empty folders, listed before any cell is claimed. All zero is empty. */
struct copy_plan {
    struct copy_item *items;
    size_t count;
    size_t capacity;
};

/* Adds LOCAL[:REMOTE]. A symlink inside a folder is copied as one, never followed. */
RESULT copy_plan_add(struct copy_plan *plan, const char *specification, struct problem *problem);
void copy_plan_drop(struct copy_plan *plan);

RESULT copy_plan_send(const struct copy_plan *plan, const struct remote *remote,
                      struct problem *problem);

/* Writes one file in the cell. */
RESULT copy_bytes_in(const struct remote *remote, const char *path, struct span content,
                     struct problem *problem);
