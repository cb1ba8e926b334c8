/*
 * Opens and mounts things by descriptor, in a tree that will become a cell's root. `root` is a
 * descriptor of that tree's top. The kernel resolves each path as if the tree were the root
 * already, so no link can lead out of it. Nothing here allocates memory.
 */
#pragma once

#include "control-plane/providers/local/user_namespace.h"

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_DEVICE, /* the only kind under which a device can be opened */
};

/* Gives a descriptor, or -1. */
int mounts_open_within(int root, const char *path, int flags);

/*
 * Opens with O_PATH, and first makes what is missing of the path. Its last part gets that type and
 * mode. It fails with EEXIST at a link that leads nowhere.
 */
int mounts_make_within(int root, const char *path, mode_t mode);

/*
 * Gives a descriptor of a copy of the source, with the mounts beneath it, or -1. No setuid bit
 * counts in it. Unless `id_map` is -1, it is a user namespace, and each owner appears as the id to
 * which that namespace maps it.
 */
int mounts_copy(const char *source, enum access access, int id_map);

/* Files are made and opened as that user from now on. Gives the one before. */
struct id_pair mounts_act_as(struct id_pair ids);
struct id_pair mounts_act_as_ourselves(void);

/* As mounts_copy, for a source that only we can reach, while we make files as the cell's user. */
int mounts_copy_as_ourselves(const char *source, enum access access);

/* Puts a copy at the open target, or moves a mount there whose top is open. */
RESULT mounts_attach(int mount, int target);

/* Shows the source read-only at the open target. */
RESULT mounts_bind_read_only(const char *source, int target, int id_map);

/* Makes the mount whose top is open read-only, and leaves the mounts beneath it as they are. */
RESULT mounts_seal(int mount);
