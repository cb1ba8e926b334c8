/*
 * Makes, syncs, compares and removes folders on this machine, for the control plane and the command
 * line. A removal never leaves the folder that it was given.
 */
#pragma once

#include <sys/stat.h>

#include "shared/util/buffer.h"
#include "shared/util/result.h"

/* Makes the folder and any parents that are missing. */
RESULT tree_make(const char *path);

/* A new name is durable only once the folder that holds it has been synced. */
RESULT tree_sync(const char *folder);
RESULT tree_sync_parent(const char *path);

/* Replaces the file durably with one that only its owner can read. A crash leaves old or new. */
RESULT tree_save(const char *path, struct span bytes);

/* TMPDIR, or /tmp if that is not set. */
const char *tree_temporary_parent(void);

/* Makes a private folder under TMPDIR. */
RESULT tree_make_temporary(char **folder, struct problem *problem);

/* Removes the folder, if there is one, and all in it. Follows no symlink and enters no mount. */
RESULT tree_remove(const char *path);

/* Whether the path, which need not exist yet, is the folder or lies beneath it by any name. */
bool tree_holds(const char *folder, const char *path);

/* A path and the folders above it, for one who asks the same as tree_holds about many folders. */
struct lineage {
    struct stat *members;
    size_t count;
};

struct lineage lineage_of(const char *path);
bool lineage_has(const struct lineage *lineage, const struct stat *folder);
void lineage_drop(struct lineage *lineage);
