/* Backup and restore of a state folder's database. docs/backup.md gives the reasons. */
#pragma once

#include "control-plane/config/config.h"
#include "control-plane/store/copies.h"

/* In place of a path: standard output for a backup, and standard input for a restore. */
#define BACKUP_STREAM "-"

/* The control plane may be running. Never overwrites a file. */
RESULT backup_take(const char *state_dir, const char *path, struct problem *problem);

struct restoration {
    size_t cells_ended;
    enum salvage salvage;
    char *kept_in; /* the folder of the replaced database, or NULL if there was none */
};

void restoration_drop(struct restoration *restoration);

/* The control plane must be stopped. The path may also name a plain copy of a database. */
RESULT backup_restore(const struct config *config, const char *path,
                      struct restoration *restoration, struct problem *problem);
