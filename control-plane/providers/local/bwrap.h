/*
 * Starts a cell's sandbox: bubblewrap in the cell's cgroups and mounts, with the launcher in it.
 * startup.c calls it for real cells, and trial.c for trial ones. Every argument and descriptor that
 * the two get is chosen here, and none is a credential.
 */
#pragma once

#include "control-plane/providers/local/programs.h"

/*
 * bubblewrap writes to *report, and closes it, once it has made the process that will be PID 1.
 * *output gets its standard error and the launcher's.
 */
RESULT bwrap_start(const struct cell_setup *setup, struct process *bwrap, int *report, int *output);

/*
 * Returns a number that bubblewrap has written in the cell's folder, or -1. bubblewrap writes the
 * pid before that process can run, and writes an exit code only for a launcher that it did start.
 */
#define STATUS_PID "\"child-pid\":"
#define STATUS_EXIT_CODE "\"exit-code\":"
int64_t bwrap_status(const char *folder, const char *label);
