/*
 * The outer namespace is a mount namespace around bubblewrap, in which we put the cell's file
 * system together. bwrap.c has bubblewrap's process enter it just before the exec.
 *
 * bubblewrap runs as an unprivileged user, so it cannot open what lies under a private folder of
 * root's. It also cannot cap a tmpfs's inodes, let several folders share one tmpfs, or add a file
 * to a folder of the host's. All of that can be done here. None of these mounts is ever visible on
 * the host.
 *
 * When we are not root there is an outer user namespace too, which caps the cell's use of inotify.
 */
#pragma once

#include <sys/types.h>

#include "control-plane/providers/local/layout.h"

/* The mounts go here. Every host has it, every user can enter it and bubblewrap ignores it. */
#define OUTER_ROOT "/sys"
/* The mounts are made here and then moved, so that they hide no source while they are made. */
#define OUTER_DRAFT "mounts"
/* There lies the cell's root and, if it has an image, a folder that stays empty. */
#define OUTER_TREE "/tree"
#define OUTER_EMPTY "/empty"

/* What this host allows in it. A policy may keep user namespaces for bubblewrap alone. */
struct outer_rights {
    bool can_mount;
    bool can_overlay;
    int64_t inotify_instances; /* a cell's quota; both are 0 if it cannot be set */
    int64_t inotify_watches;
};

/* Finds out what this host allows, by trying it in a child. */
struct outer_rights outer_probe(bool is_root);

/* Gives the right to mount, until the next exec. The process must have memory of its own. */
RESULT outer_enter_as_ordinary_user(const struct outer_rights *rights);
RESULT outer_cap_inotify(const struct outer_rights *rights);

/* The mounts are made between these two, in a new child whose working folder is the cell's. */
RESULT outer_begin(void);
RESULT outer_finish(void);

/* Mounts the host's /usr/bin, with `python` added, on a new folder. */
RESULT outer_mount_programs(const char *path);

/* Makes the folder too. With no space, the tmpfs has the kernel's own limits. */
RESULT outer_mount_tmpfs(const char *path, const struct space *space);
