/*
 * Starts one of a cell's programs. The program outlives the control plane, and inherits none of its
 * environment, descriptors or signal settings. It is recorded in the cell's folder before it runs,
 * so a later control plane can always find it.
 */
#pragma once

#include "control-plane/providers/local/process.h"

#define SPAWN_FDS_MAX 16

struct spawn {
    const char *folder; /* the cell's, and the program's working folder */
    const char *name;   /* of the record that is written there before the program can run */
    const char *program;
    const char *const *argv;
    int fds[SPAWN_FDS_MAX]; /* each becomes the descriptor of its index */
    int fd_count;
    uid_t user;      /* the user and group to become, or 0 to stay as we are */
    uid_t real_user; /* with user: the real uid, which lets it signal that user's processes */

    /*
     * If set, this runs in the child before it changes user. The child borrows our memory while
     * the calling thread waits, so this must allocate nothing. If it may hang, or needs memory
     * of its own, set needs_fork.
     */
    result (*prepare)(const void *argument);
    const void *argument;
    bool needs_fork;
};

/* A child that fails before its program runs says why on its standard error, and exits. */
RESULT spawn_process(const struct spawn *spawn, struct process *process);
