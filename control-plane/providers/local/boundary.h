/* Reads a cell's boundary back from outside, through /proc. ERR_DENIED means that it is broken. */
#pragma once

#include "control-plane/providers/local/process.h"

/* What holds from the moment that bubblewrap has made the process: its namespaces and its user. */
RESULT boundary_check_namespaces(const struct process *init, bool has_network);

/* What the launcher has done to itself by the time of its handshake. */
RESULT boundary_check_privileges(const struct process *init);
